import { exportFile, files, mirror, model, table, view } from "daybook";
import { describe, expect, inject, test } from "vitest";
import { errorsOf, mirroring } from "../support/mirroring.ts";
import { daySource, days, onEachWarehouse, sandbox, values, visibleIn } from "../support/sandbox.ts";
import { zipOf } from "../support/zip.ts";

const COLUMNS = { id: "integer", v: "text", day: "date" };
const dump = (day, ...rows) => ({
  [`in/2024-01-0${day}.csv`]: `id,v,day\n${rows.map((row) => `${row},2024-01-0${day}\n`).join("")}`,
});
const snapshotOf = (from, rest = {}) => model({ sql: `select id, v from ${from}`, key: "id", snapshot: true, ...rest });
const rowsOf = (step, by = "") => `{{ interval_rows('${step}'${by && `, by='${by}'`}) }} r`;

/** Ways from the source to the model, each with a filter. */
const ROUTES = {
  "its own SQL": { t: snapshotOf(`${rowsOf("landed")} where v <> 'off'`) },
  "by a column": { t: snapshotOf(`${rowsOf("landed", "day")} where v <> 'off'`) },
  "a staging model": {
    staged: model({ sql: `select * from ${rowsOf("landed")} where v <> 'off'` }),
    t: snapshotOf(rowsOf("staged")),
  },
  "one that goes by a column": {
    staged: model({ sql: `select * from ${rowsOf("landed", "day")} where v <> 'off'` }),
    t: snapshotOf(rowsOf("staged")),
  },
  "one that also looks back": {
    staged: model({
      sql: `select * from ${rowsOf("landed")} where v <> 'off' and id in (select id from {{ interval_rows('landed', lookback='P1D') }} b)`,
    }),
    t: snapshotOf(rowsOf("staged")),
  },
  "a keyed one": {
    staged: model({ sql: `select * from ${rowsOf("landed")} where v <> 'off'`, key: ["id", "day"] }),
    t: snapshotOf(rowsOf("staged")),
  },
};

async function ran(engine, inputs, steps, { source = {}, flags = {} } = {}) {
  const box = await sandbox(engine);
  box.write(inputs);
  const daybook = await box.open({ landed: daySource(COLUMNS, source), ...steps }, { now: "2024-01-03" });
  const errors = errorsOf(await daybook.run(flags)).join("\n");
  return { box, daybook, errors, ids: (await values(daybook, "select id from t order by 1")).flat() };
}

onEachWarehouse("a dump", (engine) => {
  describe.each(Object.entries(ROUTES))("that is read through %s", (_, steps) => {
    test("and filtered to nothing leaves no rows", async () => {
      expect(await ran(engine, { ...dump(1, "1,on"), ...dump(2, "1,off") }, steps)).toMatchObject({
        errors: "",
        ids: [],
      });
    });

    test("fails with a rejected row", async () => {
      const { errors, ids } = await ran(engine, { ...dump(1, "1,on", "2,on"), ...dump(2, "1,on", "two,on") }, steps, {
        source: { badRows: "reject" },
      });
      expect([errors, ids]).toEqual([expect.stringContaining("partial-snapshot"), [1, 2]]);
    });

    test("fails beside another, but may come in parts", async () => {
      const second = (row) => ({ "in/2024-01-02.b.csv": `id,v,day\n${row},2024-01-02\n` });
      const [inputs, source] = [{ ...dump(1, "1,on"), ...dump(2, "1,on", "2,on") }, { path: "in/{{ ds }}*.csv" }];
      expect((await ran(engine, { ...inputs, ...second("1,on") }, steps, { source })).errors).toContain("two-dumps");
      expect(await ran(engine, { ...inputs, ...second("3,on") }, steps, { source })).toMatchObject({
        errors: "",
        ids: [1, 2, 3],
      });
    });
  });

  test("that a staging model empties fails, where a column says which day's it is", async () => {
    const steps = { ...ROUTES["a staging model"], t: snapshotOf(rowsOf("staged", "day")) };
    expect((await ran(engine, { ...dump(1, "1,on"), ...dump(2, "1,off") }, steps)).errors).toContain(
      "partial-snapshot",
    );
  });

  test("that lacks most keys waits for --allow-loss", async () => {
    const all = Array.from({ length: 30 }, (_, id) => `${id},on`);
    const { daybook, errors, ids } = await ran(
      engine,
      { ...dump(1, ...all), ...dump(2, "1,on") },
      ROUTES["its own SQL"],
    );
    expect([errors, ids.length]).toEqual([expect.stringContaining("--allow-loss"), 30]);
    expect([(await daybook.run({ allowLoss: true })).ok, await values(daybook, "select id from t")]).toEqual([
      true,
      [[1]],
    ]);
  });

  test("of two sources fails when one has no rows", async () => {
    const us = daySource(COLUMNS, { path: "us/{{ ds }}.csv", optionalOn: "any" });
    const inputs = { ...dump(1, "1,on"), ...dump(2, "1,on"), "us/2024-01-01.csv": "id,v,day\n9,on,2024-01-01\n" };
    const t = snapshotOf(`(select * from ${rowsOf("landed")} union all select * from ${rowsOf("us")}) b`);
    const { errors, ids } = await ran(engine, inputs, { us, t });
    expect([errors, ids]).toEqual([expect.stringContaining('"us" has none'), [1, 9]]);
  });

  test("that repeats the one before stores no row again", async () => {
    const { box } = await ran(
      engine,
      { ...dump(1, "1,a", "2,a", "3,a"), ...dump(2, "1,a", "2,a", "3,b") },
      ROUTES["its own SQL"],
    );
    const [{ name }] = await box.byHand(
      "select table_name as name from information_schema.columns where table_schema = '_daybook' and column_name = 'v'",
    );
    const stored = await box.byHand(`select id, v from _daybook."${name}" where id is not null order by 1, 2`);
    expect(stored.map(Object.values).join(" ")).toBe("1,a 2,a 3,a 3,b");
  });
});

describe.skipIf(!inject("postgres"))("the days before a mirror's first read", () => {
  test.each(["orders", "staged"])("fail in rows_as_of('%s'), until it is given history", async (from) => {
    const { box, url } = await mirroring(
      "duckdb",
      "create table orders (id int primary key); insert into orders values (1)",
    );
    const by = (history) => ({
      orders: mirror({ url, table: "orders", history }),
      staged: view({ sql: "select id from {{ ref('orders') }} o" }),
      t: model({ sql: `select count(*) as n from {{ rows_as_of('${from}') }} r` }),
    });
    expect(errorsOf(await (await box.open(by(false))).run())[0]).toContain("history: true");
    const daybook = await box.open(by(true));
    expect((await daybook.run({ applyChanges: true })).ok).toBe(true);
    expect((await values(daybook, "select n from t")).slice(-3)).toEqual([[1], [1], [1]]);
  });
});

test.each([
  [false, ["2024-01-03.csv"]],
  [true, []],
])("with history: %s, the first run's arrivals reach the exports %j", async (history, filled) => {
  const box = await sandbox();
  box.write({ "drop/a.csv": "id\n1\n" });
  const landed = files({ path: "drop/*.csv", byArrival: true, history, columns: { id: "integer" } });
  await (
    await box.open({ landed, out: exportFile({ sql: `select id from ${rowsOf("landed")}`, path: "out/{{ ds }}.csv" }) })
  ).run();
  expect(visibleIn(box.path("out")).filter((name) => box.read(`out/${name}`) === "id\n1\n")).toEqual(filled);
});

test("with `opening: false`, rows from before the start serve only a lookback", async () => {
  const box = await sandbox();
  box.write(days("id,v,day", { 1: ["1,a,2023-12-31", "2,a,2024-01-01"] }));
  const sql = "select '{{ ds }}' as ds, count(*) as n from {{ interval_rows('landed', by='day', lookback='P1D') }} r";
  const daybook = await box.open(
    { landed: daySource(COLUMNS), t: model({ sql, opening: false }) },
    { now: "2024-01-02" },
  );
  expect([(await daybook.run()).ok, await values(daybook, "select ds, n from t")]).toEqual([true, [["2024-01-01", 2]]]);
});

test("audit counts a file that never loaded, beside one that is gone", async () => {
  const { box, daybook } = await ran(
    "duckdb",
    { ...dump(1, "1,on"), ...dump(2, "2,on") },
    { t: table({ sql: "select id from {{ ref('landed') }}" }) },
    { source: { path: "in/{{ ds }}*.csv" } },
  );
  box.remove("in/2024-01-02.csv");
  expect((await daybook.audit()).ok).toBe(true);
  box.write({ "in/2024-01-02.late.csv": "id,v,day\n3,on,2024-01-02\n" });
  expect(await daybook.audit()).toMatchObject({ ok: false, steps: [{ lost: 1 }] });
});

test("audit calls a key deleted only if its last row deletes it", async () => {
  const t = model({
    sql: `select id, v from ${rowsOf("landed")} where v <> 'odd'`,
    key: "id",
    deletedWhen: "v = 'off'",
    accountsFor: "landed",
  });
  const { daybook } = await ran("duckdb", { ...dump(1, "1,off", "2,off"), ...dump(2, "1,odd") }, { t });
  expect((await daybook.audit()).steps.at(-1)).toMatchObject({ lost: 1, deleted: 1 });
});

test("a table as it stood is a dump, even filtered to nothing", async () => {
  const steps = { all: snapshotOf(rowsOf("landed")), t: snapshotOf("{{ rows_as_of('all') }} r where v <> 'off'") };
  expect(await ran("duckdb", { ...dump(1, "1,on"), ...dump(2, "1,off") }, steps)).toMatchObject({
    errors: "",
    ids: [],
  });
});

test.each([
  ["1,on", expect.stringContaining("the 2 parts of in/2024-01-01.zip")],
  ["3,on", ""],
])("an archive may hold a dump's parts, and not two dumps: %s", async (row, errors) => {
  const text = (...rows) => Object.values(dump(1, ...rows))[0];
  const inputs = { "in/2024-01-01.zip": zipOf({ "am.csv": text("1,on", "2,on"), "pm.csv": text(row) }) };
  const source = { path: "in/{{ ds }}.zip", optionalOn: "any" };
  const box = await sandbox();
  box.write(inputs);
  const daybook = await box.open({ landed: daySource(COLUMNS, source), t: snapshotOf(rowsOf("landed")) });
  expect(errorsOf(await daybook.run()).join()).toEqual(errors);
});

describe.each([
  ["view", view],
  ["table", table],
])("a dump that is read by a column through a %s", (_, kind) => {
  const steps = {
    staged: kind({ sql: "select * from {{ ref('landed') }} l where v <> 'off'" }),
    t: snapshotOf(rowsOf("staged", "day")),
  };

  test("loads, and fails if that leaves nothing of it", async () => {
    const first = dump(1, "1,on", "2,on");
    expect(await ran("duckdb", { ...first, ...dump(2, "1,off", "2,on") }, steps)).toMatchObject({
      errors: "",
      ids: [2],
    });
    expect((await ran("duckdb", { ...first, ...dump(2, "1,off") }, steps)).errors).toContain('"staged" left nothing');
  });
});

test("a dump fails if a correction only adds a rejected row, or a late file has only that", async () => {
  const [first, source] = [dump(1, "1,on", "2,on"), { badRows: "reject" }];
  const { box, daybook } = await ran(
    "duckdb",
    { ...first, ...dump(2, "1,on") },
    { t: snapshotOf(rowsOf("landed")) },
    { source },
  );
  box.write(dump(2, "1,on", "x,on"));
  expect(errorsOf(await daybook.run())).toEqual([expect.stringContaining("rejected 1 row")]);
  const late = await ran(
    "duckdb",
    { ...first, ...dump(2, "x,on") },
    { t: snapshotOf(rowsOf("landed", "day")) },
    { source },
  );
  expect(late.errors).toContain("rejected 1 row");
});

test("a table that joins a dump to another source, and leaves nothing of it, fails its snapshot", async () => {
  const steps = {
    names: files({ path: "names/{{ ds }}.csv", columns: { id: "integer" }, optionalOn: "any" }),
    staged: table({
      sql: "select l.* from {{ ref('landed') }} l left join {{ ref('names') }} n using (id) where v <> 'off'",
    }),
    t: snapshotOf(rowsOf("staged", "day")),
  };
  const inputs = { ...dump(1, "1,on"), ...dump(2, "1,off"), "names/2024-01-01.csv": "id\n1\n" };
  expect((await ran("duckdb", inputs, steps)).errors).toContain('"staged" left nothing');
});
