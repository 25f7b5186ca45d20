// An environment says so where its rows, or their difference from the warehouse's, are not the edit's alone.
import { exportFile, external, files, model, source, table, view } from "daybook";
import { expect, inject, test } from "vitest";
import { daySource, days, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const steps = (v = "v", more = {}, options = {}) => ({
  raw: daySource({ id: "integer", v: "integer" }),
  m: model({ sql: `select id, ${v} as v from {{ interval_rows('raw') }} r`, ...options }),
  t: table({ sql: "select sum(v)::integer as v from {{ ref('m') }} m" }),
  ...more,
});
const IN_DEV = { env: "dev" };

async function production(engine, all = steps(), options = {}) {
  const box = await sandbox(engine);
  box.write(days("id,v", { 1: ["1,10"], 2: ["2,20"], 3: ["3,30"] }));
  expect((await (await box.open(all, options)).run()).ok).toBe(true);
  return box;
}

onEachWarehouse("an environment", (engine) => {
  test("refuses a query of what has been edited since its last run", async () => {
    const box = await production(engine);
    await (await box.open(steps(), IN_DEV)).run();
    const dev = await box.open(steps("2 * v"), IN_DEV);
    await expect(values(dev, "select v from t")).rejects.toThrow("has yet to build it");
    expect(await values(dev, "select count(*)::integer from raw")).toEqual([[3]]);
  });

  test("refuses a query of a reader whose input has been edited again", async () => {
    const box = await production(engine);
    await (await box.open(steps("2 * v"), IN_DEV)).run();
    const dev = await box.open(steps("3 * v"), IN_DEV);
    await expect(values(dev, "select v from t")).rejects.toThrow("has yet to build it");
    await dev.run();
    expect(await values(dev, "select v from t")).toEqual([[180]]);
  });

  test("refuses a query of a reader whose lookup file has been edited again", async () => {
    const box = await sandbox(engine);
    const all = {
      r: table({ path: "r.csv", columns: { v: "integer" } }),
      t: table({ sql: "select v from {{ ref('r') }} r" }),
    };
    box.write({ "r.csv": "v\n2\n" });
    await (await box.open(all)).run();
    box.write({ "r.csv": "v\n30\n" });
    const dev = await box.open(all, IN_DEV);
    await dev.run();
    expect(await values(dev, "select v from t")).toEqual([[30]]);
    box.write({ "r.csv": "v\n500\n" });
    await expect(values(dev, "select v from t")).rejects.toThrow("has yet to build it");
  });

  test("refuses an external view of an edited table, and takes any other", async () => {
    const box = await production(engine);
    await box.byHand("create view of_m as select * from m; create view of_raw as select * from raw");
    const inPlace = (name) => ({ e: external({ table: name, dependsOn: ["m"] }) });
    await (await box.open(steps("v", inPlace("of_m")))).run();
    await expect((await box.open(steps("2 * v", inPlace("of_m")), IN_DEV)).run()).rejects.toThrow(
      'is a view of the table of "m"',
    );
    await (await box.open(steps("v", inPlace("of_raw")))).run({ applyChanges: true });
    expect((await (await box.open(steps("2 * v", inPlace("of_raw")), IN_DEV)).run()).ok).toBe(true);
  });

  test("leaves alone an alias and a column that are spelt as a table of its own", async () => {
    const by = (factor) => ({
      t: table({ schema: "a", sql: `select ${factor} as t` }),
      u: table({ sql: "select a.t from {{ ref('t') }} a" }),
    });
    const dev = await (await production(engine, by(1))).open(by(2), IN_DEV);
    await dev.run();
    expect(await values(dev, "select t from u")).toEqual([[2]]);
  });
});

test("a diff of a range does not judge a table over all intervals", async () => {
  const dev = await (await production("duckdb")).open(steps("v + 0"), IN_DEV);
  const range = { from: "2024-01-02", to: "2024-01-02" };
  await dev.backfill(range);
  const { steps: judged, notes } = await dev.diff(range);
  expect([judged.map(({ step }) => step), notes]).toEqual([["m"], [expect.stringContaining('"t" was not judged')]]);
});

test("a diff says that the warehouse has yet to load a day", async () => {
  const box = await production("duckdb", steps(), { now: "2024-01-03" });
  const dev = await box.open(steps("v", { raw: daySource({ id: "integer", v: "bigint" }) }), IN_DEV);
  await dev.run();
  expect((await dev.diff()).notes).toEqual([expect.stringContaining('The warehouse is itself behind for "raw"')]);
});

test("a diff fails where the run lost keys", async () => {
  const box = await production("duckdb", steps("v", {}, { key: "id" }));
  const sql = "select id, v from {{ interval_rows('raw') }} where id <> 2";
  const dev = await box.open(steps("v", {}, { key: "id", accountsFor: "raw", sql }), IN_DEV);
  expect([(await dev.run()).ok, (await dev.diff()).ok]).toEqual([false, false]);
});

test("a diff names a source that an edit reaches by way of an export", async () => {
  const path = "out/{{ ds }}.csv";
  const more = {
    out: exportFile({ path, sql: "select id, v from {{ interval_rows('m') }}" }),
    back: files({ path, dependsOn: ["out"], columns: { id: "integer", v: "integer" } }),
  };
  const box = await production("duckdb", steps("v", more));
  expect((await (await box.open(steps("2 * v", more))).diff()).notes).toEqual([
    expect.stringContaining('"back" waits for'),
  ]);
});

test("a diff names a table's file that is gone", async () => {
  const box = await sandbox();
  box.write({ "seeds/a.csv": "id\n1\n", "seeds/b.csv": "id\n2\n" });
  const daybook = await box.open({ seed: table({ path: "seeds/*.csv", columns: { id: "integer" } }) });
  await daybook.run();
  box.remove("seeds/b.csv");
  expect((await daybook.diff()).notes).toEqual([expect.stringContaining("no longer loads seeds/b.csv")]);
});

test("a diff sees through an excluded view, and leaves out an excluded table", async () => {
  const more = {
    shown: view({ sql: "select v from {{ ref('m') }}" }),
    top: table({ sql: "select max(v) as v from {{ ref('shown') }}" }),
  };
  const daybook = await (await production("duckdb", steps("v", more))).open(steps("v + 1", more));
  const { steps: judged } = await daybook.diff({ exclude: ["shown", "t"] });
  expect(judged.map(({ step, added }) => `${step} ${added}`)).toEqual(["m 3", "shown 3", "top 1"]);
});

test("a revert of a forward-only step whose history was redone is an edit", async () => {
  const by = (v) => steps(v, {}, { onChange: "forward-only" });
  const box = await production("duckdb", by("v"));
  await (await box.open(by("2 * v"))).backfill({ step: "m", from: "2024-01-01", to: "2024-01-03", force: true });
  const dev = await box.open(by("v"), IN_DEV);
  await dev.run();
  expect(await values(dev, "select v from t")).toEqual([[60]]);
});

test("a diff names an edit of the days that may have no file", async () => {
  const raw = daySource({ id: "integer", v: "integer" }, { optionalOn: ["sun"] });
  const daybook = await (await production("duckdb")).open(steps("v", { raw }));
  expect((await daybook.diff()).notes).toEqual([expect.stringContaining("`optionalOn`")]);
});

test.each([{}, IN_DEV])("a diff does not call a new table that is waiting the same: %j", async (where) => {
  const raw = daySource({ id: "integer", v: "integer" }, { grace: "P9D" });
  const later = { now: "2024-01-06" };
  const box = await production("duckdb", steps("v", { raw }), later);
  const whole = table({ complete: true, sql: "select id from {{ ref('raw') }}" });
  const daybook = await box.open(steps("v", { raw, whole }), { ...later, ...where });
  if (where.env) await daybook.run();
  expect((await daybook.diff()).steps).toMatchObject([{ step: "whole", unbuilt: 1 }]);
});

test("a diff of one step shows its readers, in an environment or not, unless they are excluded", async () => {
  const box = await production("duckdb");
  const dev = await box.open(steps("2 * v"), IN_DEV);
  await dev.run();
  for (const daybook of [dev, await box.open(steps("2 * v"))]) {
    const shown = async (filter) => (await daybook.diff(filter)).steps.map(({ step }) => step);
    expect([await shown({ step: "m" }), await shown({ step: "m", exclude: "t" })]).toEqual([["m", "t"], ["m"]]);
  }
});

test("a diff names columns that move, grants that change and a function that is edited", async () => {
  const all = (list, select, read) => ({
    s: source({ columns: { v: "integer" }, read }),
    t: table({ sql: `select ${list} from (select 1 as a, 2 as b, 3 as c) r`, grants: { select } }),
  });
  const before = all("a, b, c", ["bi"], () => [{ v: 1 }]);
  const box = await production("duckdb", before);
  expect(await (await box.open(before)).diff()).toEqual({ ok: true, steps: [], notes: [] });
  const {
    steps: [diff],
    notes,
  } = await (await box.open(all("a, c, b", ["sales"], () => [{ v: 2 }]))).diff();
  expect([diff.columns.moved, notes]).toEqual([
    ["c", "b"],
    [
      expect.stringContaining('function of "s" is edited'),
      'The grants of "t" change: "sales" gains SELECT, "bi" loses SELECT.',
    ],
  ]);
});

test("why names the edit for which an environment built a table", async () => {
  const dev = await (await production("duckdb")).open(steps("2 * v"), IN_DEV);
  await dev.run();
  expect((await dev.why({ step: "t" })).writes.map(({ text }) => text)).toEqual(['1 row added, as "m" was edited']);
});

test("a diff says that a file is not the one that the warehouse loaded, and that an edit is forward-only", async () => {
  const forward = { onChange: "forward-only" };
  const box = await production("duckdb", steps("v", {}, forward));
  box.write(days("id,v", { 2: ["2,25"] }));
  const edited = steps("2 * v", { raw: daySource({ id: "integer", v: "integer" }, { nulls: ["NA"] }) }, forward);
  const dev = await box.open(edited, IN_DEV);
  await dev.run();
  const other = expect.stringContaining("has loaded another in/2024-01-02.csv");
  expect((await dev.diff()).notes).toEqual([other, expect.stringContaining('"m" is forward-only')]);
  expect((await (await box.open(edited)).diff()).notes).toContainEqual(other);
});

test.skipIf(!inject("postgres"))("an environment does not call a function that writes", async () => {
  const box = await production("postgres");
  await box.byHand(
    "create table seen (v int); create function noted(a int) returns int language sql as 'insert into public.seen values (a) returning v'",
  );
  const { work } = await (await box.open(steps("noted(v)"), IN_DEV)).run();
  expect([work[0].error, await box.byHand("select * from seen")]).toEqual([
    expect.stringContaining("writes to a table"),
    [],
  ]);
});

test("a diff names a table that is renamed, and one that moves", async () => {
  const box = await production("duckdb", { a: table({ sql: "select 1 as v" }), m: table({ sql: "select 2 as v" }) });
  const edited = { b: table({ sql: "select 1 as v", was: "a" }), m: table({ sql: "select 2 as v", schema: "x" }) };
  expect((await (await box.open(edited)).diff()).notes).toEqual([
    'The table "a" is renamed to "b".',
    'The table "m" moves to another schema.',
  ]);
});
