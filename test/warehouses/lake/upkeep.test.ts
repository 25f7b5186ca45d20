import { existsSync, readFileSync } from "node:fs";
import { model, table } from "daybook";
import { describe, expect, inject, onTestFinished, test } from "vitest";
import { filesIn, openLake } from "../../support/lake.ts";
import { findProgram, sql } from "../../support/processes.mjs";
import { ageGarbage, pyiceberg, referencedFiles } from "../../support/pyiceberg.mjs";
import { daySource, days, longTest, sandbox, values } from "../../support/sandbox.ts";

const STEPS = {
  a: daySource({ k: "integer", v: "integer" }),
  kept: model({ sql: "select * from {{ interval_rows('a') }}", key: "k" }),
};
const parquetIn = (box, table) =>
  filesIn(box.lake).filter((path) => path.includes(`/${table}-`) && path.endsWith(".parquet"));

async function metadataOf(box, table) {
  const [{ at }] = await sql(
    box.warehouse,
    `select metadata_location as at from iceberg_tables where table_name = '${table}'`,
  );
  return { at, ...JSON.parse(readFileSync(new URL(at), "utf8")) };
}

async function loaded(count) {
  const box = await sandbox("lake");
  const rows = Array.from({ length: count }, (_, at) => [at + 1, [`${at},1`, `${at + 1},2`]]);
  box.write(days("k,v", Object.fromEntries(rows)));
  const daybook = await box.open(STEPS, { now: `2024-01-${String(count + 1).padStart(2, "0")}` });
  await daybook.run({ batch: 1 });
  return { box, daybook };
}

describe.skipIf(!inject("postgres"))("a lake's upkeep", () => {
  test("compacts small files at once, and removes the old ones only after an hour", async () => {
    const { box, daybook } = await loaded(16);
    await daybook.run();
    expect(parquetIn(box, "a")).toHaveLength(17);
    await ageGarbage(box.warehouse);
    await daybook.run();
    expect([
      parquetIn(box, "a").length,
      parquetIn(box, "kept").length,
      (await metadataOf(box, "kept")).snapshots.length,
    ]).toEqual([1, 1, 1]);
    expect([await values(daybook, "select count(*), sum(v) from kept"), (await daybook.audit()).ok]).toEqual([
      [[17, 18]],
      true,
    ]);
  });

  test("spares the files of a table that another engine has put back", async () => {
    const { box, daybook } = await loaded(1);
    const { at } = await metadataOf(box, "a");
    box.write(days("k,v", { 1: ["7,7"] }));
    await daybook.run();
    await sql(box.warehouse, `update iceberg_tables set metadata_location = '${at}' where table_name = 'a'`);
    await ageGarbage(box.warehouse);
    await daybook.run();
    expect(await values(daybook, "select k from a order by 1")).toEqual([[0], [1]]);
  });

  test("a table that never had a row can be rebuilt with another nested type", async () => {
    const box = await sandbox("lake");
    await (await box.open({ t: table({ sql: "select [1] as s where false" }) })).run();
    const edited = await box.open({ t: table({ sql: "select ['a'] as s" }) });
    await edited.run({ applyChanges: true });
    expect(await values(edited, "from t")).toEqual([[["a"]]]);
  });

  test("removes what a dead writer had begun, and leaves a live one's", async () => {
    const { box, daybook } = await loaded(1);
    const alive = await openLake(box);
    onTestFinished(() => alive.close());
    await alive.place();
    for (const writer of ["12345", alive.owner]) {
      box.write({ [`.lake/x/data/${writer}.parquet`]: "" });
      await sql(
        box.warehouse,
        `insert into _daybook_lake.files values ('file://${box.lake}/x/data/${writer}.parquet', '${writer}', now())`,
      );
    }
    for (const _ of [1, 2]) await daybook.run().then(() => ageGarbage(box.warehouse));
    expect(["12345", alive.owner].map((writer) => existsSync(`${box.lake}/x/data/${writer}.parquet`))).toEqual([
      false,
      true,
    ]);
  });
});

describe.skipIf(!inject("postgres") || !findProgram("pyiceberg"))("by pyiceberg's reading of a lake", () => {
  longTest("no file is left over after a rebuild, a preview, an environment and a drop", async () => {
    const { box } = await loaded(3);
    const edited = { ...STEPS, kept: model({ sql: "select k, v + 1 as v from {{ interval_rows('a') }}", key: "k" }) };
    await (await box.open(edited, { env: "pr" })).run();
    const daybook = await box.open(edited);
    await daybook.diff();
    expect((await daybook.verify({ from: "2024-01-01", to: "2024-01-02" })).ok).toBe(true);
    await daybook.run({ applyChanges: true });
    await daybook.env({ drop: "pr" });
    for (const _ of [1, 2]) await ageGarbage(box.warehouse).then(() => daybook.run());
    const left = filesIn(box.lake).filter((path) => !path.endsWith("daybook-lake.json"));
    expect(left.map((path) => `file://${path}`)).toEqual(await referencedFiles(box.warehouse));
    expect(await pyiceberg(box.warehouse, "print(json.dumps(sorted(catalog.list_namespaces())))")).toEqual([
      ["_daybook"],
      ["main"],
    ]);
    expect(await values(daybook, "select sum(v) from kept")).toEqual([[9]]);
  });

  longTest("a tagged snapshot keeps its files, through a move and a rebuild with other columns", async () => {
    const { box, daybook } = await loaded(1);
    const table = 't = catalog.load_table("main.a")\n';
    await pyiceberg(
      box.warehouse,
      `${table}t.manage_snapshots().create_tag(t.current_snapshot().snapshot_id, "audit").commit()\nprint(1)`,
    );
    box.write(days("k,v", { 1: ["7,7"] }));
    await daybook.close();
    const edited = await box.open(
      { ...STEPS, a: daySource({ v: "text", k: "bigint" }) },
      { now: "2024-01-02", schema: "mart" },
    );
    for (const _ of [1, 2]) await edited.run({ applyChanges: true }).then(() => ageGarbage(box.warehouse));
    const scan =
      'print([t.scan(snapshot_id=t.refs()[name].snapshot_id).to_arrow()["k"].to_pylist() for name in ("audit", "main")])';
    expect(await pyiceberg(box.warehouse, table.replace("main.", "mart.") + scan)).toEqual([[0, 1], [7]]);
  });
});
