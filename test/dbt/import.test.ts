import { existsSync, readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { duck, longTest, onEachWarehouse } from "../support/sandbox.ts";
import { ferry, made } from "./project.ts";

const init = (box, ...more) => box.cli("init", "new", "--from-dbt", "ferry", ...more);
const inNew = (box, ...args) => box.cli(...args, "--file", "new/pipeline.ts", "--adopt", "--json");
const AGAINST = ["diff", "--against", "main,main_loads,main_marts"];

const contentsOf = (dir) =>
  readdirSync(dir, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => [name, readFileSync(`${parentPath}/${name}`, "utf8")]);

/** The warehouse as `dbt build` left it. */
const build = (box, engine) => box.byHand(box.read("ferry/raw.sql") + made(`${engine}/tables.sql`));

onEachWarehouse("an imported dbt project", (engine) => {
  longTest("builds what dbt built, as the commands that it prints prove", async () => {
    const box = await ferry({ engine });
    await build(box, engine);
    const before = contentsOf(box.path("ferry"));
    const commands = (await init(box)).stdout.match(/^ {2}node .*/gm);
    const printed = await box.start([], { command: ["sh", "-ec", ["cd new", ...commands].join("\n")] }).done;
    expect([printed.code, commands.length, contentsOf(box.path("ferry"))]).toEqual([0, 4, before]);
    expect(printed.stdout.match(/^differing\s+\d+/gm).map((text) => text.split(/\s+/)[1])).toEqual(["0", "0"]);
    expect(
      printed.stdout
        .match(/^\w+(?=: the same rows)/gm)
        .sort()
        .join(" "),
    ).toBe(
      `appended ${engine === "duckdb" ? "busiest " : ""}by_arrival by_clock by_event_time by_interval by_lookback by_query current_fares fares routes ships stg_bookings takings`,
    );
    // dbt gives these three warnings, with these counts.
    expect(
      [...printed.stdout.matchAll(/"(\w+)" of "stg_bookings" warns. It returned (\d)/g)].map((m) => m.slice(1)),
    ).toEqual([
      ["status_accepted_values", "1"],
      ["seats_at_most_warns", "2"],
      ["none_held", "1"],
    ]);
    expect((await inNew(box, "check", "--strict")).json).toMatchObject({ ok: true, findings: [] });
  });

  longTest("follows its sources, and its tests can fail", async () => {
    const box = await ferry({ engine });
    await build(box, engine);
    await init(box);
    await inNew(box, "run");
    await box.byHand(`insert into web.bookings values (1, '999', 3, 'paid', '2024-01-01 09:00', '2024-01-01 06:00');
      insert into kiosk.bookings values (103, '012', 1, 'paid', '2024-01-02 09:00', '2024-01-02 06:00')`);
    const { code, json } = await inNew(box, "run");
    expect([
      code,
      JSON.stringify(json)
        .match(/\w+(?=\\" of \\"\w+\\" (failed|fails))/g)
        .sort(),
    ]).toEqual([1, ["id_unique", "route_relationships", "route_unique", "seats_at_most"]]);
    const diff = await inNew(box, ...AGAINST);
    expect([diff.code, diff.json.steps.find(({ step }) => step === "by_arrival")]).toMatchObject([
      1,
      { added: 2, removed: 0 },
    ]);
  });
});

longTest("its tables become incremental once Daybook loads their sources, as init says", async () => {
  const box = await ferry();
  await build(box, "duckdb");
  expect((await init(box)).stdout).toContain("they become incremental with no other edit");
  const columns = {
    id: "integer",
    seats: "integer",
    route: "text",
    status: "text",
    sails_at: "timestamp",
    received_at: "timestamp",
  };
  const own = (_, name) =>
    `files({ path: "${name}/{{ ds }}.csv", optionalOn: "any", columns: ${JSON.stringify(columns)},`;
  const header = "id,route,seats,status,sails_at,received_at";
  const file = (...ids) =>
    [header, ...ids.map((id) => `${id},007,1,paid,2024-01-0${id} 08:00,2024-01-01 07:00`)].join("\n");
  box.write({
    "new/pipeline.ts": box
      .read("new/pipeline.ts")
      .replace("import {", "import { files,")
      .replace(/start: "[^"]*"/, 'start: "2024-01-01"')
      .replace(/external\(\{\s*table: [^\n,}]*(web|kiosk)[^\n,}]*,?/g, own),
    "new/web/2024-01-01.csv": file(1, 2, 3),
    "new/kiosk/2024-01-01.csv": file(4, 5),
  });
  await inNew(box, "run", "--now", "2024-01-02");
  box.write({ "new/web/2024-01-02.csv": file(6) });
  const { work } = (await inNew(box, "run", "--now", "2024-01-03")).json;
  const counts = Object.fromEntries(work.map(({ step, rows, redone }) => [step, [rows, redone]]));
  expect(counts).toMatchObject({ by_arrival: [6, 1], by_event_time: [6, 1], takings: [6, 1] });
});

test("init lists what it left out and what it renamed, and keeps folders and descriptions", async () => {
  const box = await ferry();
  const { leftOut, renamed, written } = (await init(box, "--json")).json;
  expect(leftOut.map(({ name }) => name).sort()).toEqual([
    "fare_history",
    "fct_takings (post-hook)",
    "ferry-on-run-end-0",
    "never_refreshed",
    "old_bookings",
    "seat_counts",
  ]);
  expect(Object.fromEntries(renamed.map(({ name, step }) => [name, step]))).toEqual({
    "2024_notices": "t_2024_notices",
    fct_takings: "takings",
    "harbour.routes": "harbour_routes",
    "kiosk.bookings": "kiosk_bookings",
    "web.bookings": "web_bookings",
  });
  expect(written).toContain("models/marts/fct_takings.sql");
  expect(box.read("new/models/staging/paid.sql")).toBe(
    "select * from {{ ref('stg_bookings') }} where status = 'paid'\n",
  );
  expect(box.read("new/pipeline.ts")).toContain('description: "Bookings from the website."');
});

test("a seed's row of empty fields is a row of NULLs, as in dbt", async () => {
  const box = await ferry();
  await build(box, "duckdb");
  box.write({ "ferry/seeds/ships.csv": `${box.read("ferry/seeds/ships.csv")},,,,,,\n`.replaceAll("\n", "\r\n") });
  await box.byHand("insert into main.ships (id) values (null)");
  await init(box);
  await inNew(box, "run", "--step", "ships");
  expect((await inNew(box, ...AGAINST, "--step", "ships")).json.steps).toMatchObject([{ added: 0, removed: 0 }]);
});

/** The project with other SQL for its model `by_arrival`, which then has no inputs that dbt knows of. */
const withSql = (engine, compiled_code) =>
  ferry({
    engine,
    edit({ nodes }) {
      const config = { materialized: "table" };
      Object.assign(nodes["model.ferry.by_arrival"], {
        compiled_code,
        raw_code: compiled_code,
        config,
        depends_on: { nodes: [] },
        extra_ctes: [],
      });
    },
  });

onEachWarehouse("a model that names a table outright", (engine) => {
  longTest.each([
    "select count(*) as n from web . extra where id > 1",
    "select count(*) as n from (select 1) x, web.extra e where e.id > 1",
    "with loose as (select * from loose where id > 1) select count(*) as n from loose",
  ])("follows it: %s", async (select) => {
    const box = await withSql(engine, select);
    await build(box, engine);
    await box.byHand(
      "create table web.extra as select * from (values (1), (2)) v (id); create table loose as select * from web.extra",
    );
    await init(box);
    await inNew(box, "run");
    await box.byHand("insert into web.extra values (3); insert into loose values (3)");
    await inNew(box, "run");
    expect(await box.byHand("select n::int as n from daybook.by_arrival")).toEqual([{ n: 2 }]);
  });

  test("and a seed's times with offsets are in UTC, in any reader's zone", async () => {
    const withoutTests = ({ nodes }) => {
      for (const id of Object.keys(nodes)) if (id.startsWith("test.")) delete nodes[id];
    };
    const box = await ferry({ engine, edit: withoutTests });
    await build(box, engine);
    box.write({ "ferry/seeds/ships.csv": "id,seen\n1,2026-01-02 03:04:05+02:00\n2,2026-01-02 03:04:05\n" });
    await init(box);
    await inNew(box, "run", "--step", "ships_file", "--step", "ships");
    expect(await box.byHand("select seen::text as seen from daybook.ships order by id")).toEqual([
      { seen: "2026-01-02 01:04:05" },
      { seen: "2026-01-02 03:04:05" },
    ]);
  });
});

longTest("a large project gets a file for each folder", async () => {
  const box = await ferry({
    edit({ nodes }) {
      for (let n = 0; n < 12; n++) {
        const [name, unique_id] = [`copy_${n}`, `model.ferry.copy_${n}`];
        const original_file_path = `models/many copies/${name}.sql`;
        nodes[unique_id] = { ...nodes["model.ferry.current_fares"], name, alias: name, unique_id, original_file_path };
      }
    },
  });
  await build(box, "duckdb");
  expect((await init(box, "--json")).json.written).toContain("models/many copies/steps.ts");
  expect([(await inNew(box, "run")).code, (await inNew(box, ...AGAINST, "--step", "takings")).code]).toEqual([0, 0]);
  expect(await box.byHand("select count(*)::int as n from daybook.copy_11")).toEqual([{ n: 2 }]);
});

longTest("views that name their DuckDB file's database, as dbt's do, can be read", async () => {
  const box = await ferry();
  const path = box.path("ferry/ferry.duckdb");
  await duck(
    `${box.read("ferry/raw.sql")}${made("duckdb/tables.sql")}; alter table main.stg_bookings rename to kept;
     create view main.stg_bookings as select * from "ferry"."main"."kept"`,
    path,
  );
  expect((await init(box)).stdout).toContain("run --adopt --warehouse ../ferry/ferry.duckdb");
  await inNew(box, "run", "--warehouse", path);
  const { json } = await inNew(box, ...AGAINST, "--step", "stg_bookings", "--warehouse", path);
  expect(json).toMatchObject({ ok: true, steps: [{ step: "stg_bookings", added: 0, removed: 0 }] });
});

test("a test keeps the meaning that dbt gives it", async () => {
  const box = await ferry({
    edit({ nodes, macros }) {
      const testOf = (name) => Object.values(nodes).find((node) => node.name.startsWith(name));
      const relationship = testOf("relationships");
      relationship.attached_node = null;
      relationship.test_metadata.kwargs.model = "{{ get_where_subquery(source('web', 'bookings')) }}";
      relationship.depends_on.nodes = ["source.ferry.web.bookings", "seed.ferry.fares"];
      const accepted = testOf("accepted_values");
      accepted.test_metadata.kwargs.values = [true];
      accepted.compiled_code = "select 1 where 'True' is null";
      macros.own = { name: "default__test_not_null", package_name: "ferry", macro_sql: "" };
      testOf("source_not_null").compiled_code = "select 'its own' where false";
      nodes["model.ferry.routes"].compiled_code = "select now() as built_at";
    },
  });
  expect((await init(box, "--json")).json.notes).toEqual([
    expect.stringMatching(/^busiest: .*its target/),
    expect.stringMatching(/^routes: The SQL reads the clock/),
  ]);
  expect(box.read("new/pipeline.ts")).toMatch(/"web.bookings",[^)]*references\("route", "fares", "route"\)/);
  expect(box.read("new/tests/stg_bookings/status_accepted_values.sql")).toContain("'True'");
  expect(box.read("new/tests/web_bookings/id_not_null.sql")).toContain("its own");
});

longTest("diff says which of two tables of one name it took", async () => {
  const box = await ferry();
  await build(box, "duckdb");
  await box.byHand("create table main.takings as select * from main_marts.takings");
  await init(box);
  await inNew(box, "run");
  expect((await inNew(box, ...AGAINST)).json.notes[0]).toContain("with main.takings, and not with main_marts.takings");
});

const PLAIN_RESULTS = { "ferry/target/run_results.json": '{ "metadata": { "invocation_id": "a" }, "args": {} }' };
const withInlineIf = ({ nodes }) =>
  Object.assign(nodes["model.ferry.by_clock"], {
    raw_code: "{% set days = 2 if is_incremental() else 3650 %} select * from e where t >= current_date - {{ days }}",
    compiled_code: "select * from e where t >= current_date - 2",
  });
const MANIFEST = "ferry/target/manifest.json";
const withMetadata = (fields) => ({ edit: ({ metadata }) => Object.assign(metadata, fields) });

test.each([
  ["absent", {}, "no_manifest", (box) => box.remove(MANIFEST)],
  ["cut short", {}, "bad_manifest", (box) => box.write({ [MANIFEST]: box.read(MANIFEST).slice(0, 999) })],
  ["only parsed", { after: "parse" }, "not_compiled"],
  ["compiled without --full-refresh", { after: "compile" }, "not_compiled"],
  ["partial by an inline if", { edit: withInlineIf }, "not_compiled"],
  [
    "recorded as a plain compile",
    withMetadata({ invocation_id: "a" }),
    "not_compiled",
    (box) => box.write(PLAIN_RESULTS),
  ],
  ...["sample", "empty"].map((flag) => [
    `compiled with --${flag}`,
    withMetadata({ invocation_id: "a" }),
    "not_compiled",
    (box) =>
      box.write({
        "ferry/target/run_results.json": JSON.stringify({
          metadata: { invocation_id: "a" },
          args: { full_refresh: true, [flag]: true },
        }),
      }),
  ]),
  ["of another version", withMetadata({ dbt_schema_version: "manifest/v9.json" }), "bad_manifest"],
  ["for another warehouse", withMetadata({ adapter_type: "snowflake" }), "bad_adapter"],
  ["for a seed with an unnamed column", {}, "bad_file", (box) => box.write({ "ferry/seeds/ships.csv": "id,\n1,\n" })],
  ["ahead of its seeds", {}, "bad_file", (box) => box.remove("ferry/seeds/ships.csv")],
])("a manifest that is %s gets the command that mends it", async (_, options, error, spoil = () => {}) => {
  const box = await ferry(options);
  spoil(box);
  const { code, json } = await init(box, "--json");
  expect([code, json.error.code, existsSync(box.path("new"))]).toEqual([2, error, false]);
  expect(json.error.hint).toContain("`dbt compile --full-refresh`");
});

test("init overwrites nothing, and writes nothing among dbt's files", async () => {
  const box = await ferry();
  box.write({ "new/models/staging/paid.sql": "mine" });
  const before = contentsOf(box.dir);
  for (const dir of ["new", "ferry", "ferry/models/new"]) {
    const { code, json } = await box.cli("init", dir, "--from-dbt", "ferry", "--json");
    expect([code, json.error.code]).toEqual([2, "exists"]);
  }
  expect(contentsOf(box.dir)).toEqual(before);
});
