// What goes wrong around a lake is told clearly, and loses nothing.
import { renameSync, rmSync, truncateSync } from "node:fs";
import { mirror, model, table, view } from "daybook";
import { describe, expect, inject, onTestFinished, test } from "vitest";
import { filesIn } from "../../support/lake.ts";
import { findProgram, newDatabase, sql, startS3 } from "../../support/processes.mjs";
import { pipelineFile } from "../../support/projects.ts";
import { ageGarbage } from "../../support/pyiceberg.mjs";
import { daySource, days, httpServer, IS_FULL_RUN, sandbox } from "../../support/sandbox.ts";

const FILE = pipelineFile(
  `a: files({ path: "in/{{ ds }}.csv", columns: { v: "integer" } })`,
  `timetable: daily(), start: "2024-01-01", end: "2024-01-02"`,
);

async function project(engine = "lake") {
  const box = await sandbox(engine);
  box.write({ "pipeline.ts": FILE, ...days("v", { 1: [1], 2: [2] }) });
  const run = (...flags) => box.start(["run", ...flags], { env: { DAYBOOK_LAKE: "" } }).done;
  const total = async () =>
    (await box.start(["query", "select sum(v) as v from a", "--json"], { env: { DAYBOOK_LAKE: "" } }).done).json;
  return { box, run, total };
}
const NOWHERE = "postgres:///none?host=/no-such-folder";
const told = (code, text) => ({ code, stderr: expect.stringMatching(text) });

test.each([
  [["--lake", "lake"], /the warehouse is a DuckDB file/],
  [["--warehouse", NOWHERE, "--lake", "gs://bucket/x"], /cannot be a lake's place/],
  [["--warehouse", NOWHERE, "--lake", "a#b"], /cannot be a lake's place/],
])("%j is refused before anything is opened", async (flags, text) => {
  expect(await (await project("duckdb")).run(...flags)).toMatchObject(told(2, text));
});

test.each([
  [{ t: model({ engine: "trino", key: "k", sql: "select 1 as k" }) }, /cannot go with `key`/],
  [{ t: table({ engine: "trino", per: "k", sql: "select 1 as k" }) }, /built whole/],
  [{ t: table({ engine: "trino", sql: "select * from hive.raw.orders" }) }, /names the table orders itself/],
  [
    { v: view({ sql: "select 1 as k" }), t: table({ engine: "trino", sql: "select * from {{ ref('v') }}" }) },
    /cannot see the view "v"/,
  ],
])("a step that Trino cannot run is refused (%#)", async (steps, text) => {
  await expect((await sandbox()).open(steps)).rejects.toThrow(text);
});

describe.skipIf(!inject("postgres"))("a lake", () => {
  test("is remembered, and its database takes no other", async () => {
    const { box, run, total } = await project();
    expect((await run("--lake", `${box.lake}/`)).code).toBe(0);
    expect(await run("--lake", "other")).toMatchObject(
      told(2, /is the catalog of the lake at .*\.lake, and not of .*other/),
    );
    box.write(days("v", { 2: [5] }));
    expect([(await run()).code, await total()]).toEqual([0, [{ v: 6 }]]);
  });

  test("does not choose between tables whose names differ only in case", async () => {
    const { box, run, total } = await project();
    await run("--lake", box.lake);
    await sql(
      box.warehouse,
      "insert into iceberg_tables select catalog_name, 'Main', 'A', previous_metadata_location from iceberg_tables",
    );
    expect((await total()).error.message).toMatch(/named main.a, but for letter case/);
  });

  test("keeps no read of a mirror that it cannot hold", async () => {
    const [box, origin] = [await sandbox("lake"), await sandbox("postgres")];
    await origin.byHand(
      "create table t (id integer primary key, until timestamptz); insert into t values (1, 'infinity')",
    );
    const daybook = await box.open({ m: mirror({ url: origin.warehouse, table: "t" }) }, { now: "2024-01-02" });
    expect((await daybook.run()).work).toMatchObject([
      { state: "failed", error: expect.stringContaining("Iceberg cannot hold") },
    ]);
    await origin.byHand("update t set until = null");
    expect([(await daybook.run()).ok, await daybook.query("select id, until from m")]).toEqual([
      true,
      [{ id: 1, until: null }],
    ]);
  });

  test("goes on when an environment has lost its files, and can drop that", async () => {
    const box = await sandbox("lake");
    const open = (v, env) => box.open({ t: table({ sql: `select ${v} as v` }) }, { env });
    await (await open(1)).run();
    const own = filesIn(box.lake);
    await (await open(2, "ann")).run();
    for (const path of filesIn(box.lake)) if (!own.includes(path)) rmSync(path);
    const daybook = await open(3);
    expect((await daybook.run({ applyChanges: true })).ok).toBe(true);
    await daybook.env({ drop: "ann" });
    expect([(await daybook.run()).notes, await daybook.query("from t")]).toEqual([[], [{ v: 3 }]]);
  });

  test("drops only an environment's own tables, whatever other namespaces are called", async () => {
    const box = await sandbox("lake");
    const raw = { schema: "sales__raw", sql: "select 7 as v" };
    const open = (v, env) =>
      box.open(
        {
          kept: table(raw),
          seen: view(raw),
          t: table({ sql: `select ${v} as v` }),
          w: view({ sql: `select ${v} as v` }),
        },
        { env },
      );
    const daybook = await open(1);
    await daybook.run();
    await (await open(2, "sales")).run();
    await daybook.env({ drop: "sales" });
    const left = await daybook.query(
      "select table_name from information_schema.tables where table_schema like 'sales%' order by 1",
    );
    expect([left, await daybook.query("from sales__raw.kept")]).toEqual([
      [{ table_name: "kept" }, { table_name: "seen" }],
      [{ v: 7 }],
    ]);
  });

  test("cannot be made of a PostgreSQL warehouse", async () => {
    const { run, total } = await project("postgres");
    await run();
    expect(await run("--lake", "lake")).toMatchObject(told(2, /cannot become a lake/));
    expect(await total()).toEqual([{ v: 3 }]);
  });

  test("is not written by another database, or by a copy of its own until that adopts it", async () => {
    const { box, run } = await project();
    await run("--lake", box.lake);
    const name = box.warehouse.split("/").at(-1);
    await sql(`${inject("postgres")}/postgres`, `create database ${name}_copy template ${name}`);
    box.write(days("v", { 2: [5] }));
    const before = filesIn(box.lake);
    for (const other of [await newDatabase(inject("postgres")), `${box.warehouse}_copy`])
      expect(await run("--warehouse", other, "--lake", box.lake)).toMatchObject(told(2, /belongs to .*, and not to/));
    expect((await run("--warehouse", await newDatabase(inject("postgres")), "--lake", box.lake, "--adopt")).code).toBe(
      2,
    );
    expect(filesIn(box.lake)).toEqual(before);
    expect([(await run("--warehouse", `${box.warehouse}_copy`, "--adopt")).code, (await run()).code]).toEqual([0, 2]);
  });

  test("whose folder is not mounted is not begun again there", async () => {
    const { box, run, total } = await project();
    await run("--lake", box.lake);
    renameSync(box.lake, box.path("away"));
    box.write(days("v", { 2: [5] }));
    expect(await run()).toMatchObject(told(2, /is not there: it has no daybook-lake.json/));
    renameSync(box.path("away"), box.lake);
    expect([(await run()).code, await total()]).toEqual([0, [{ v: 6 }]]);
  });

  test("whose catalog cannot be written says what to grant, and keeps its rows", async () => {
    const { box, run, total } = await project();
    const role = `loader_${process.pid}`;
    await sql(
      box.warehouse,
      `create role ${role} login; grant create on database ${box.warehouse.split("/").at(-1)} to ${role}; grant create on schema public to ${role}`,
    );
    const flags = ["--warehouse", box.warehouse.replace(/\/\/.*@/, `//${role}@`), "--lake", box.lake];
    await run(...flags);
    await sql(box.warehouse, `revoke update on iceberg_tables from ${role}`);
    box.write(days("v", { 2: [5] }));
    expect(await run(...flags)).toMatchObject(
      told(1, /permission denied for table iceberg_tables[\s\S]*the lake's catalog/),
    );
    expect(await total()).toEqual([{ v: 3 }]);
  });

  test.each([
    ["lost", rmSync],
    ["cut", (path) => truncateSync(path, 10)],
  ])("names a file of rows that is %s, and --rebuild mends it", async (_, harm) => {
    const { box, run, total } = await project();
    await run("--lake", box.lake);
    harm(filesIn(box.lake).find((path) => path.endsWith(".parquet")));
    expect((await total()).error).toMatchObject({ message: expect.stringMatching(/The lake has lost .*\.parquet/) });
    expect([(await run("--rebuild", "a")).code, await total()]).toEqual([0, [{ v: 3 }]]);
  });

  test("is not swept by a process of the database that it was adopted from", async () => {
    const { box } = await project();
    const steps = { a: daySource({ v: "integer" }) };
    const lasting = await box.open(steps, { end: "2024-01-02" });
    await lasting.run();
    box.write(days("v", { 2: [5] }));
    await lasting.run();
    box.write({ ".lake/daybook-lake.json": JSON.stringify({ database: { address: "the copy" } }) });
    await ageGarbage(box.warehouse);
    const before = filesIn(box.lake);
    await lasting.run().catch(() => undefined);
    expect(filesIn(box.lake)).toEqual(expect.arrayContaining(before));
  });

  test.each(["-m.avro", ".metadata.json"])(
    "that has lost a %s names it, and is mended as the hint says",
    async (ending) => {
      const { box, run, total } = await project();
      await run("--lake", box.lake);
      for (const path of filesIn(box.lake).filter((each) => each.endsWith(ending))) rmSync(path);
      const lost = new RegExp(`The lake has lost .*${ending}`);
      expect((await total()).error.message).toMatch(lost);
      const audited = await box.cli("audit");
      expect([audited.code, audited.stdout + audited.stderr]).toEqual([1, expect.stringMatching(lost)]);
      await sql(box.warehouse, "delete from iceberg_tables where table_name = 'a'");
      expect([(await run("--apply-changes")).code, await total()]).toEqual([0, [{ v: 3 }]]);
    },
  );

  test.each([
    ["'infinity'::date", /the DATE infinity, which Iceberg cannot hold/],
    ["[{'at': '-infinity'::timestamptz}]", /-infinity, which Iceberg cannot hold/],
    ["170141183460469231731687303715884105727", /the HUGEINT 1701\d+, which Iceberg cannot hold/],
    ["time '24:00:00'", /24:00:00, which Iceberg cannot hold/],
    ['1 as "Δ", 2 as "δ", 3', /Two columns are named "δ"/],
    ["union_value(a := 1)", /UNION.*which a lake cannot store/],
  ])("refuses %s", async (value, text) => {
    const daybook = await (await sandbox("lake")).open({ t: table({ sql: `select ${value} as x` }) });
    expect((await daybook.run()).work).toMatchObject([{ state: "failed", error: expect.stringMatching(text) }]);
  });

  test.each([
    ["is not named", undefined, /needs a lake and a cluster/],
    ["is down", (_, response) => void response.destroy(), /Trino at http:\S+ cannot be used/],
    ["is something else", () => "<html>", /its answer is not Trino's/],
  ])("whose Trino %s fails only the steps that need it", async (_, handle, text) => {
    const trino = handle && (await httpServer(handle)).url;
    const box = await sandbox("lake");
    const steps = `t: table({ engine: "trino", sql: "select 1 as v" }), u: table({ sql: "select 1 as v" })`;
    box.write({ "pipeline.ts": pipelineFile(steps) });
    const cli = (command) => box.start([command, "--json"], { env: { DAYBOOK_TRINO: trino } }).done;
    expect((await cli("run")).json.work).toMatchObject([
      { state: "failed", error: expect.stringMatching(text) },
      { state: "done" },
    ]);
    expect((await cli("check")).json.notes).toEqual([expect.stringMatching(text)]);
  });

  test.skipIf(!IS_FULL_RUN || !findProgram("weed"))("in a bucket that is not there is not recorded", async () => {
    const [{ box, run }, s3] = [await project(), await startS3()];
    onTestFinished(() => s3.stop());
    expect(await box.start(["run", "--lake", "s3://none/lake"], { env: s3.env }).done).toMatchObject(
      told(1, /s3:\/\/none\/lake cannot be used.*NoSuchBucket/),
    );
    expect((await run("--lake", box.lake)).code).toBe(0);
  });
});
