// Every read is known: across pipelines, by a table's own name, and of tables that another tool loads.
import { daily, exportFile, external, model, monthly, pipeline, shell, table } from "daybook";
import { runStep } from "daybook/testing";
import { expect, test } from "vitest";
import { brief, daySource, days, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const named = (name, steps, options) => pipeline({ name, timetable: daily(), start: "2024-01-30", steps, ...options });
const shop = named("shop", { sales: daySource({ v: "integer" }) });
const finance = (sql) => named("finance", { close: model({ sql }) }, { timetable: monthly(), start: "2024-01-01" });
const BY_NAME = finance("select sum(v) as total from {{ interval_rows('shop.sales') }}");
const openAll = (box, pipelines, options) => box.openSource(pipelines, { dir: box.dir, now: "2024-02-01", ...options });
const one = async (daybook, sql) => (await values(daybook, sql))[0][0];

onEachWarehouse("reads across pipelines", (engine) => {
  test("wait, go stale, and catch up when they were left out", async () => {
    const box = await sandbox(engine);
    box.write(days("v", { 30: [100] }));
    const both = await openAll(box, [BY_NAME, shop]);
    expect((await both.run()).work.at(-1)).toMatchObject({
      step: "close",
      state: "blocked",
      error: 'it needs "shop.sales" for 31 Jan, which is missing',
    });
    box.write(days("v", { 31: [50] }));
    expect([(await both.run()).ok, await one(both, "select total from close")]).toEqual([true, 150]);

    box.write(days("v", { 31: [60] }));
    const reader = await openAll(box, [BY_NAME, shop], { pipeline: "finance" });
    expect((await reader.run()).work).toEqual([]);
    // The reader is not even in this file.
    await (await openAll(box, [shop])).run();
    expect((await reader.status()).intervals).toMatchObject([
      { state: "stale", reason: expect.stringContaining('"shop.sales" for 31 Jan') },
    ]);
    expect([brief((await reader.run()).work), await one(both, "select total from close")]).toEqual([
      ["close 01-01 done"],
      160,
    ]);

    box.write(days("v", { 31: [70] }));
    await both.backfill({ from: "2024-01-31", to: "2024-01-31" });
    expect(await one(both, "select total from close")).toBe(170);
    const verified = await both.verify({ from: "2024-01-01", to: "2024-01-31", scenario: ["newest-first"] });
    expect([verified.ok, verified.scenarios.map(({ steps }) => steps[0].step)]).toEqual([true, ["close", "sales"]]);
  });

  test("SQL that names the other's table is followed as a whole", async () => {
    const box = await sandbox(engine);
    box.write(days("v", { 30: [100] }));
    const daybook = await openAll(box, [finance("select sum(v) as total from sales where '{{ ds }}' <> ''"), shop]);
    await daybook.run();
    box.write(days("v", { 31: [50] }));
    await daybook.run();
    expect(await one(daybook, "select total from close")).toBe(150);
  });

  test("an external table's readers are redone when it changes, and it is never written", async () => {
    const box = await sandbox(engine);
    const steps = {
      rates: external({ table: "raw.rates" }),
      m: model({ sql: "select '{{ ds }}' as d, rate from {{ ref('rates') }}" }),
    };
    const open = () => box.open(steps, { now: "2024-01-02" });
    expect(brief((await (await open()).run()).work)).toEqual(["rates - missing", "m 01-01 blocked"]);
    await box.byHand("create schema raw; create table raw.rates as select 2 as rate");
    expect(brief((await (await open()).run()).work)).toEqual(["rates - done", "m 01-01 done"]);
    expect((await (await open()).run()).work).toEqual([]);
    await box.byHand("update raw.rates set rate = 3");
    const daybook = await open();
    expect(brief((await daybook.plan()).work)).toEqual(["rates - stale", "m 01-01 stale"]);
    expect([(await daybook.run({ rebuild: "rates" })).ok, await one(daybook, "select rate from m")]).toEqual([true, 3]);
    const verified = await daybook.verify({ from: "2024-01-01", to: "2024-01-01", scenario: ["twice"] });
    expect([verified.ok, (await daybook.audit()).ok, await daybook.query("select * from raw.rates")]).toEqual([
      true,
      true,
      [{ rate: 3 }],
    ]);
  });
});

test("two pipelines may read each other, and only a cycle of steps is refused", async () => {
  const box = await sandbox();
  const from = (name) => model({ sql: `select v + 1 as v from {{ interval_rows('${name}') }}` });
  box.write(days("v", { 30: [1], 31: [10] }));
  const other = named("b", { two: from("a.first") });
  const daybook = await openAll(box, [named("a", { first: daySource({ v: "integer" }), three: from("b.two") }), other]);
  expect([(await daybook.run()).ok, await one(daybook, "select sum(v) from three")]).toEqual([true, 15]);
  await expect(openAll(box, [named("a", { first: from("b.two") }), other])).rejects.toThrow("first -> b.two -> first");
  await expect(openAll(box, [named("a", { first: from("shop.sale") }), shop])).rejects.toMatchObject({
    hint: 'Did you mean "shop.sales"?',
  });
});

test("runStep takes rows for another pipeline's step, and for an external table", async () => {
  const reader = named("r", {
    rates: external({ table: "raw.rates" }),
    m: model({ sql: "select v * rate as v from {{ interval_rows('shop.sales') }}, {{ ref('rates') }}" }),
  });
  const rows = { "shop.sales": [{ v: 2 }], rates: [{ rate: 3 }] };
  expect(await runStep([reader, shop], "m", { pipeline: "r", interval: "2024-01-30", rows })).toEqual([{ v: 6 }]);
});

test("a run names a table that it built over a gap, and `complete` holds it back", async () => {
  const steps = (complete) => ({
    a: daySource({ v: "integer" }),
    s: model({
      sql: "select * from {{ interval_rows('a') }}",
      checks: { big: "select * from {{ this }} where v > 50" },
    }),
    middle: table({ sql: "select * from {{ ref('s') }}" }),
    total: table({ sql: "select sum(v) as v from {{ ref('middle') }}", complete }),
    out: exportFile({ sql: "select * from {{ ref('total') }}", path: "out/{{ ds }}.csv" }),
  });
  const [partial, whole] = [await sandbox(), await sandbox()];
  for (const box of [partial, whole]) box.write(days("v", { 1: [100], 2: [5] }));
  const { notes } = await (await partial.open(steps(false), { now: "2024-01-03" })).run();
  expect(notes.at(-1)).toMatch(/"total" was built without "s" for 2024-01-01 \(failed\), and "out" exported it/);
  const daybook = await whole.open(steps(true), { now: "2024-01-03" });
  expect(brief((await daybook.run()).work).slice(-3)).toEqual([
    "total - blocked",
    "out 01-01 blocked",
    "out 01-02 blocked",
  ]);
  whole.write(days("v", { 1: [10] }));
  expect([(await daybook.run()).ok, whole.read("out/2024-01-02.csv")]).toEqual([true, "v\n15\n"]);
});

test("audit notices an export that was overwritten, which another warehouse may not do", async () => {
  const box = await sandbox();
  const steps = {
    m: model({ sql: "select 10 * {{ var('k') }} as v, '{{ ds }}' as d" }),
    out: exportFile({ sql: "select v from {{ interval_rows('m') }}", path: "{{ ds }}.csv" }),
    sent: shell({ command: "echo {{ var('k') }} >> sent" }),
  };
  const open = (k, name) =>
    box.openSource(named("p", steps, { vars: { k } }), { dir: box.dir, now: "2024-01-31", warehouse: box.path(name) });
  const [production, development] = [await open(1, "production.duckdb"), await open(999, "development.duckdb")];
  await production.run();
  expect(brief((await development.run({ sideEffects: false })).work)).toEqual(["m 01-30 done"]);
  expect([box.read("2024-01-30.csv"), box.read("sent"), (await production.audit()).ok]).toEqual([
    "v\n10\n",
    "1\n",
    true,
  ]);
  await expect(development.run()).rejects.toMatchObject({ code: "not_owner" });
  box.write({ "2024-01-30.csv": "v\n9990\n" });
  const again = "`daybook backfill --step out --from 2024-01-30 --to 2024-01-30 --force`";
  expect(await production.audit()).toMatchObject({
    ok: false,
    problems: [{ message: `2024-01-30.csv was changed after "out" wrote it. To write it again: ${again}.` }],
  });
  box.remove("2024-01-30.csv");
  expect(await production.audit()).toMatchObject({ ok: true, notes: [expect.stringContaining("was deleted")] });
  await production.backfill({ step: "out", from: "2024-01-30", to: "2024-01-30", force: true });
  expect([box.read("2024-01-30.csv"), (await production.audit()).notes]).toEqual(["v\n10\n", []]);
});

test("plan says why it could not try a write out, and still gives its estimate", async () => {
  const box = await sandbox();
  const daybook = await box.open(
    {
      raw: daySource({ v: "text", t: "date" }),
      typed: model({ sql: "select cast(v as integer) as v, t from {{ interval_rows('raw') }}" }),
      by_day: model({ sql: "select sum(v) as v from {{ interval_rows('typed', by='t') }}" }),
    },
    { now: "2024-01-02" },
  );
  box.write(days("v,t", { 1: ["1,2024-01-01"] }));
  await daybook.run();
  box.write(days("v,t", { 1: ["many,2024-01-01"] }));
  const { work, warnings } = await daybook.plan();
  expect([work.length, warnings]).toEqual([3, [expect.stringMatching(/"typed" fails: .*'many'/)]]);
});

test("what reads an external table in mid-load is redone, and a new column alone writes no export again", async () => {
  const box = await sandbox();
  const steps = {
    rates: external({ table: "raw.rates" }),
    m: model({ sql: "select '{{ ds }}' as d, (select max(rate) from {{ ref('rates') }}) as rate" }),
    out: exportFile({ sql: "select rate from {{ ref('rates') }}", path: "{{ ds }}.csv" }),
  };
  const run = async (change, options) => {
    await box.byHand(change);
    return brief((await (await box.open(steps, { now: "2024-01-02" })).run(options)).work);
  };
  await (await box.open(steps)).run({ step: "rates" });
  await run("create schema raw; create table raw.rates as select 2 as rate", { step: "rates" });
  expect(await run("delete from raw.rates", { step: ["m", "out"] })).toEqual(["m 01-01 done", "out 01-01 done"]);
  expect(await run("insert into raw.rates values (2)")).toEqual(["m 01-01 done", "out 01-01 done"]);
  expect([await box.byHand("select rate from m"), box.read("2024-01-01.csv")]).toEqual([[{ rate: 2 }], "rate\n2\n"]);
  expect(await run("alter table raw.rates add column more integer")).toEqual(["rates - done", "m 01-01 done"]);
});

test("SQL that named a table before it was known for a step's is redone once it is", async () => {
  const box = await sandbox();
  const reader = finance("select sum(v) as total from sales where '{{ ds }}' <> ''");
  box.write(days("v", { 30: [100] }));
  for (const each of [shop, reader]) await (await openAll(box, [each])).run();
  box.write(days("v", { 31: [50] }));
  const both = await openAll(box, [shop, reader]);
  expect([(await both.run()).ok, await one(both, "select total from close")]).toEqual([true, 150]);
});

onEachWarehouse("verify", (engine) => {
  test("builds a model of the other pipeline that reads its own steps by their bare names", async () => {
    const box = await sandbox(engine);
    box.write(days("v", { 30: [100], 31: [50] }));
    const from = (step) => model({ sql: `select v from {{ interval_rows('${step}') }}` });
    const pipelines = [named("a", { s: daySource({ v: "integer" }), m: from("s") }), named("b", { r: from("a.m") })];
    const daybook = await openAll(box, pipelines, { pipeline: "b" });
    const { ok, rowsCompared } = await daybook.verify({ from: "2024-01-30", to: "2024-01-31", scenario: ["twice"] });
    expect([ok, rowsCompared]).toEqual([true, 2]);
  });

  test("builds the pipeline that is read, though it has a step of the same name", async () => {
    const box = await sandbox(engine);
    box.write(days("v", { 30: [100], 31: [50] }));
    const reader = named(
      "finance",
      { sales: model({ sql: "select * from {{ interval_rows('shop.sales') }}" }) },
      { schema: "finance" },
    );
    const daybook = await openAll(box, [shop, reader], { pipeline: "finance" });
    expect(await daybook.verify({ from: "2024-01-30", to: "2024-01-31", scenario: ["twice"] })).toMatchObject({
      ok: true,
      rowsCompared: 2,
    });
  });
});
