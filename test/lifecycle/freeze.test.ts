import { readdirSync } from "node:fs";
import { daily, exportFile, model, monthly, pipeline, table } from "daybook";
import { expect, test } from "vitest";
import { dayOf, errorsOf } from "../support/mirroring.ts";
import { brief, daySource, days, onEveryWarehouse, sandbox, values } from "../support/sandbox.ts";

const orders = daySource({ placed: "date", amount: "integer" }, { optionalOn: "any" });
const SUM = "select cast(sum(amount) as integer) as total from {{ interval_rows('orders', by='placed') }}";
const TOTALS = "select total from close where total is not null order by _interval_start";
const FIRST = { step: "close", from: "2024-01-01", to: "2024-01-01" };

/** 1 January has 100 and is sealed. A late 7 for it then lands with 5 January. */
async function closed(engine = "duckdb", sql = SUM) {
  const box = await sandbox(engine);
  const open = (day, options = {}, others = {}, own = {}) =>
    box.open({ orders, close: model({ sql, freeze: "P2D", ...options }), ...others }, { now: dayOf(day), ...own });
  box.write(days("placed,amount", { 1: ["2024-01-01,100"] }));
  const first = await open(4);
  expect((await first.run()).notes).toEqual(['Sealed "close" for 2024-01-01.']);
  await first.close();
  box.write(days("placed,amount", { 5: ["2024-01-01,7", "2024-01-05,1"] }));
  return { box, open };
}

onEveryWarehouse("freeze", (engine) => {
  test("a late row leaves a sealed interval as it is, is counted, and comes in with reopen", async () => {
    const { open } = await closed(engine);
    const daybook = await open(6);
    const drift = expect.stringContaining('"close" is sealed, and for 2024-01-01 it would now differ by 1 row');
    expect((await daybook.run()).notes).toContainEqual(drift);
    expect(await values(daybook, TOTALS)).toEqual([[100], [1]]);
    const status = await daybook.status({ step: "close" });
    expect(status.warnings).toEqual([drift]);
    expect(status.intervals.map(({ sealed }) => sealed?.differs)).toEqual([1, 0, 0, undefined, undefined]);
    expect(await daybook.audit()).toMatchObject({ ok: true, notes: [drift] });
    expect((await daybook.backfill({ ...FIRST, force: true })).work).toEqual([]);

    expect(brief((await daybook.reopen(FIRST)).work)).toEqual(["close 01-01 done"]);
    expect(await values(daybook, TOTALS)).toEqual([[107], [1]]);
    const after = await daybook.status({ step: "close" });
    expect([after.warnings, after.intervals[0].sealed]).toEqual([[], { differs: 0 }]);
  });

  test("a rebuild and an edit keep the sealed rows, with every type exact", async () => {
    const more = `sum(amount) as wide, 0.1::double precision / 3 as third, date '2024-01-02' as d, timestamptz '2024-01-01 10:00:00.000123Z' as at, ' a"b,' as text, '' as empty, interval '1 month 2 days' as span, array['x y', null, 'NULL'] as list,`;
    const sql = SUM.replace("select", `select ${more}`);
    const { open } = await closed(engine, sql);
    const row =
      'select wide, third, d, "at", text, empty, span, list, total from close order by _interval_start limit 1';
    let daybook = await open(6);
    const before = await daybook.query(row);
    expect(errorsOf(await daybook.run({ rebuild: "close" }))).toEqual([]);
    expect(await daybook.query(row)).toEqual(before);
    await daybook.close();
    daybook = await open(6, { sql: sql.replace("cast(sum(amount)", "1 as added, cast(2 * sum(amount)") });
    expect(errorsOf(await daybook.run({ applyChanges: true }))).toEqual([]);
    expect(await daybook.query(row)).toEqual(before);
    expect(await values(daybook, "select total, added from close where total > 0 order by 1")).toEqual([
      [2, 1],
      [100, null],
    ]);
    expect((await daybook.plan()).work).toEqual([]);
  });
});

test("a fresh warehouse has the sealed rows, even with their input gone", async () => {
  const { box, open } = await closed();
  box.remove("warehouse.duckdb");
  box.remove("in/2024-01-01.csv");
  const daybook = await open(6, {}, { all: table({ sql: "select sum(total) as n from {{ ref('close') }}" }) });
  expect(errorsOf(await daybook.run())).toEqual([]);
  expect(await values(daybook, 'select n from "all"')).toEqual([[101]]);
});

test.each(["lifecycle.json", "sealed.rows"])("with %s gone, a rebuild fails and says so", async (name) => {
  const { box, open } = await closed();
  box.remove("warehouse.duckdb");
  box.remove(`.daybook/extracts/p/${name}`);
  const faults = await (await open(6)).run().then(errorsOf, ({ message }) => [message]);
  expect(faults[0]).toMatch(/is gone or out of date/);
});

test("a run and audit fail once the whole record is gone", async () => {
  const { box, open } = await closed();
  box.remove(".daybook");
  const daybook = await open(6);
  await expect(daybook.run()).rejects.toMatchObject({ code: "broken_record" });
  expect((await daybook.audit()).problems[0].message).toMatch(/lifecycle.json, which has the record/);
});

test("a renamed column fails, and is not NULL in the closed month", async () => {
  const { open } = await closed();
  const daybook = await open(6, { sql: SUM.replace("as total", "as revenue") });
  expect(errorsOf(await daybook.run({ applyChanges: true }))[0]).toMatch(/sealed with the column "total"/);
  expect(await values(daybook, TOTALS)).toEqual([[100]]);
});

test("another timetable is refused until the seals are given up", async () => {
  const { open } = await closed();
  const daybook = await open(6, { timetable: daily({ timezone: "Asia/Tokyo" }) });
  await expect(daybook.run({ applyChanges: true })).rejects.toMatchObject({ code: "sealed" });
  await daybook.reopen({ step: "close", from: "2023-12-01", to: "2024-01-31" });
  expect(errorsOf(await daybook.run({ applyChanges: true }))).toEqual([]);
  expect(await values(daybook, TOTALS)).toEqual([[107], [1]]);
});

test("seals follow a rename, and go with a drop", async () => {
  const { box } = await closed();
  const run = async (steps, action = (daybook) => daybook.run()) => {
    const daybook = await box.open({ orders, ...steps }, { now: dayOf(6) });
    await action(daybook);
    return daybook;
  };
  await (await run({ books: model({ sql: SUM, was: "close" }) })).close();
  box.remove("warehouse.duckdb");
  const renamed = await run({ books: model({ sql: SUM }) });
  expect(await values(renamed, "select max(total) from books")).toEqual([[100]]);
  await renamed.close();
  await (await run({}, (daybook) => daybook.drop({ step: "books", copies: true }))).close();
  expect(readdirSync(box.path(".daybook/extracts/p/sealed.rows"))).toEqual([]);
  expect(await values(await run({ books: model({ sql: SUM }) }), "select max(total) from books")).toEqual([[107]]);
});

test("a frozen step under a new name is refused until it says whether it is the same", async () => {
  const { box } = await closed();
  const open = (options) =>
    box.open({ orders, books: model({ sql: SUM, freeze: "P2D", ...options }) }, { now: dayOf(6) });
  await expect((await open()).run()).rejects.toMatchObject({
    code: "sealed",
    hint: expect.stringContaining('was: "close"'),
  });
  const other = await open({ silence: ["renamed"] });
  await other.run();
  expect(await values(other, "select max(total) from books")).toEqual([[107]]);
});

test("it waits for an input that has failed, and for an edit to be applied", async () => {
  const box = await sandbox();
  const open = (day, sql = SUM) => box.open({ orders, close: model({ sql, freeze: "P2D" }) }, { now: dayOf(day) });
  box.write(days("placed,amount", { 1: ["2024-01-01,100"], 3: ["2024-01-01,seven"] }));
  expect((await (await open(4)).run()).notes).toContain(
    '"close" is not sealed yet for 2024-01-01, as "orders" is failed for 2024-01-03.',
  );
  box.write(days("placed,amount", { 3: ["2024-01-01,7"] }));
  const edited = await open(4, `${SUM} where amount > 0`);
  await edited.run();
  expect((await edited.status()).intervals.filter(({ sealed }) => sealed)).toEqual([]);
  expect((await edited.plan({ applyChanges: true })).work[0].reason).toMatch(/outdated/);
  expect((await edited.run({ applyChanges: true })).notes).toContain('Sealed "close" for 2024-01-01.');
  expect(await values(edited, TOTALS)).toEqual([[107]]);
});

test("an environment keeps the seals, and needs their record", async () => {
  const { box, open } = await closed();
  await (await open(6)).run();
  const edit = { sql: SUM.replace("sum(amount)", "2 * sum(amount)") };
  const overlay = await open(6, edit, {}, { env: "dev" });
  expect(errorsOf(await overlay.run())).toEqual([]);
  expect(await values(overlay, TOTALS)).toEqual([[100], [2]]);
  box.remove(".daybook");
  await expect(overlay.run()).rejects.toMatchObject({ code: "broken_record" });
});

test("a month of another pipeline closes, and its export is not written again", async () => {
  const box = await sandbox();
  box.write({
    "in/2024-01-31.csv": "placed,amount\n2024-01-31,100\n",
    "in/2024-02-10.csv": "placed,amount\n2024-01-31,7\n",
  });
  const steps = {
    close: model({ sql: SUM.replace("'orders'", "'shop.orders'"), freeze: "P3D" }),
    report: exportFile({ path: "out/{{ ds }}.csv", sql: "select * from {{ interval_rows('close') }}" }),
  };
  const both = [
    pipeline({ name: "shop", timetable: daily(), start: "2024-01-01", steps: { orders } }),
    pipeline({ name: "finance", timetable: monthly(), start: "2024-01-01", steps }),
  ];
  for (const now of ["2024-02-05", "2024-02-11"])
    expect(errorsOf(await (await box.openSource(both, { dir: box.dir, now })).run())).toEqual([]);
  expect(box.read("out/2024-01-01.csv")).toBe("total\n100\n");
});

test("it cannot go with a key, and reopen needs a seal", async () => {
  const { open } = await closed();
  await expect(open(6, { key: "total" })).rejects.toThrow(/`freeze` cannot go with `key`/);
  await expect((await open(6)).reopen({ ...FIRST, from: "2024-01-03", to: "2024-01-03" })).rejects.toMatchObject({
    code: "nothing_to_reopen",
  });
});

test("reopen goes by an edit that no run has seen", async () => {
  const { open } = await closed();
  const daybook = await open(6, { sql: SUM.replace("sum(amount)", "2 * sum(amount)") });
  expect((await daybook.reopen(FIRST)).notes.join()).toMatch(/Sealed "close" for 2024-01-01/);
  expect((await values(daybook, TOTALS))[0]).toEqual([214]);
});
