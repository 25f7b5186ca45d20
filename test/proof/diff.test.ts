import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { exportFile, model, source, table, view } from "daybook";
import { expect, test } from "vitest";
import { until } from "../support/processes.mjs";
import { COUNTED, pipelineFile } from "../support/projects.ts";
import { daySource, days, longTest, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";
import { serving } from "../support/serving.ts";

const FILES = days("id,v", { 1: ["1,10", "2,20"], 2: ["3,30", "4,40", "5,50"], 3: ["6,1"] });
const steps = (select = "id, v from {{ interval_rows('raw') }}") => ({
  raw: daySource({ id: "integer", v: "integer" }),
  kept: model({ sql: `select ${select}`, key: "id" }),
  days: model({ sql: "select sum(v)::integer as v from {{ interval_rows('kept') }}" }),
  most: table({ sql: "select max(id) as id from {{ ref('kept') }}" }),
  beyond: view({ sql: "select id from {{ ref('most') }}" }),
  out: exportFile({ sql: "select * from {{ interval_rows('days') }}", path: "out/{{ ds }}.csv" }),
});
const EDIT = "id, case when v >= 30 then 2 * v else v end as v, 1 as one from {{ interval_rows('raw') }} where id <> 2";
const counts = ({ steps: all }) =>
  all.map(({ step, added, removed, changed }) => `${step} +${added} -${removed} ~${changed}`);

onEachWarehouse("diff", (engine) => {
  async function loaded() {
    const box = await sandbox(engine);
    box.write(FILES);
    await (await box.open(steps())).run();
    return box;
  }

  test("it counts what an edit would do, stops where rows come out the same, and writes nothing", async () => {
    const box = await loaded();
    const edited = await box.open(steps(EDIT));
    const report = await edited.diff();
    expect(counts(report)).toEqual(["kept +0 -1 ~3", "days +2 -2 ~0", "most +0 -0 ~0"]);
    expect(report.steps[0]).toMatchObject({
      columns: { added: ["one"], dropped: [], retyped: [], changed: ["v"] },
      totals: [
        { column: "id", before: 21, after: 19 },
        { column: "v", before: 151, after: 251 },
        { column: "one", before: 0, after: 5 },
      ],
      intervals: [
        { start: "2024-01-02T00:00:00Z", rows: 3 },
        { start: "2024-01-01T00:00:00Z", rows: 1 },
      ],
      samples: [
        { kind: "removed", row: { id: 2, v: 20 } },
        { kind: "changed", row: { id: 3, v: 60 }, before: { id: 3, v: 30 } },
        { kind: "changed" },
      ],
    });
    expect(counts(await edited.diff({ from: "2024-01-01", to: "2024-01-01" }))[0]).toBe("kept +0 -1 ~0");
    expect([await values(edited, "select sum(v)::integer from kept"), box.read("out/2024-01-02.csv")]).toEqual([
      [[151]],
      "v\n120\n",
    ]);
    expect(
      await values(edited, "select schema_name from information_schema.schemata where schema_name like '%scratch%'"),
    ).toEqual([]);
  });

  test("it fails only if the new work does", async () => {
    const box = await loaded();
    const failing = await (
      await box.open(steps("id, (v || 'x')::integer as v from {{ interval_rows('raw') }}"))
    ).diff();
    expect(failing).toMatchObject({ ok: false, steps: [{ step: "kept", error: expect.stringContaining("10x") }] });
  });

  test("--against compares with another schema's tables", async () => {
    const box = await loaded();
    await box.byHand(
      "create schema dbt; create table dbt.kept as select v, id from kept; create view dbt.beyond as select 6 as id",
    );
    const same = await (await box.open(steps())).diff({ against: ["absent", "dbt"] });
    expect([same.ok, counts(same), same.notes[0]]).toEqual([
      false,
      ["kept +0 -0 ~0", "beyond +0 -0 ~0"],
      expect.stringContaining('"raw", "days", "most"'),
    ]);
    const named = await box.open(steps());
    expect((await named.diff({ against: "dbt", step: ["kept", "beyond"] })).ok).toBe(true);
    expect((await named.diff({ against: ["main", "public"], step: "kept" })).ok).toBe(false);
    await box.byHand("update dbt.kept set v = 0 where id = 1; delete from dbt.kept where id = 2");
    const daybook = await box.open(steps());
    const differing = await daybook.diff({ against: "dbt" });
    expect([differing.ok, counts(differing)[0], (await daybook.diff({ against: "absent" })).ok]).toEqual([
      false,
      "kept +1 -0 ~1",
      false,
    ]);
  });
});

longTest("it reads a table that is no step's, and says which intervals it could not build", async () => {
  const box = await sandbox();
  box.write(FILES);
  await (await box.open(steps())).run();
  await box.byHand("create table wanted as select 1 as id");
  const joined = await box.open(steps("id, v from {{ interval_rows('raw') }} join wanted using (id)"));
  expect(counts(await joined.diff())[0]).toBe("kept +0 -5 ~0");
  const asked = source({ read: () => [], columns: { id: "integer", v: "integer" } });
  const repointed = await box.open({ ...steps("id, v from {{ interval_rows('asked') }}"), asked });
  expect((await repointed.diff()).steps).toMatchObject([{ step: "kept", removed: 0, unbuilt: 3 }]);
});

longTest("on the command line it works while serve runs, and leaves nothing after Ctrl-C or a kill", async () => {
  const box = await sandbox();
  const withSql = (sql) => pipelineFile(COUNTED.replace("count(*)", sql));
  box.write({
    ...FILES,
    "pipeline.ts": withSql("count(*)"),
    "next.ts": withSql("10 * count(*)"),
    "slow.ts": withSql("(select count(*) from range(1e13::bigint) r (i) where i % 7 = 9)"),
  });
  await (await serving(box)).summary(({ states }) => states.done === 6);
  mkdirSync(box.path("tmp"));
  const env = { TMPDIR: box.path("tmp") };
  const scratch = () =>
    readdirSync(box.path("tmp"), { recursive: true }).filter((name) => name.includes("daybook-scratch"));
  for (const signal of ["SIGINT", "SIGKILL"]) {
    const { child, done } = box.start(["diff", "--file", "slow.ts"], { env });
    await until(() => scratch().some((name) => name.endsWith(".duckdb")));
    child.kill(signal);
    await done;
    if (signal === "SIGINT") expect(scratch()).toEqual([]);
  }
  const { code, stdout } = await box.start(["diff", "--file", "next.ts"], { env }).done;
  expect([code, scratch(), existsSync(box.path(".daybook"))]).toEqual([0, [], false]);
  expect(stdout).toContain(
    "n: 3 added, 3 removed, 0 changed\n\n    columns changed: n\n    sum of n: 6 -> 60 (+900.0%)",
  );
});
