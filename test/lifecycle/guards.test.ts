// What keeps a seal or an expiry from destroying what was meant to stay.

import { daily, files, model, pipeline, table } from "daybook";
import { expect, test } from "vitest";
import { dayOf, errorsOf } from "../support/mirroring.ts";
import { daySource, days, sandbox, values } from "../support/sandbox.ts";

const COLUMNS = { id: "integer", v: "integer" };
const SUM = "select sum(v)::integer as t from {{ interval_rows('e') }}";
const SUMS = "select t from s order by _interval_start";
const summed = (source = {}, reader = {}) => ({ e: daySource(COLUMNS, source), s: model({ sql: SUM, ...reader }) });

async function withDays() {
  const box = await sandbox();
  box.write(days("id,v", { 1: ["1,10"], 2: ["2,20"], 3: ["3,30"], 4: ["4,40"] }));
  const run = async (steps, options = {}, opening = {}) => {
    const daybook = await box.openSource(pipeline({ name: "p", timetable: daily(), start: "2024-01-01", steps }), {
      dir: box.dir,
      now: dayOf(4),
      ...opening,
    });
    return { daybook, report: await daybook.run(options) };
  };
  return { box, run };
}

test("a developer's trial of `expire` does not reach a warehouse that has the rows", async () => {
  const { box, run } = await withDays();
  const { daybook } = await run(summed());
  await run(summed({ expire: "P1D" }, { sql: `${SUM} where v < 0` }), {}, { warehouse: box.path("dev.duckdb") });
  await expect(daybook.run()).rejects.toMatchObject({ code: "not_owner" });
  expect(await values(daybook, SUMS)).toEqual([[10], [20], [30]]);
});

test("nor do seals that were made with other vars", async () => {
  const { box, run } = await withDays();
  const steps = {
    ...summed({}, { freeze: "P1D" }),
    e: files({ path: "{{ var('dir', 'in') }}/{{ ds }}.csv", columns: COLUMNS }),
  };
  await run(steps);
  await expect(run(steps, {}, { warehouse: box.path("us.duckdb"), vars: { dir: "us" } })).rejects.toMatchObject({
    code: "not_owner",
  });
});

test("a record that was begun elsewhere is not followed", async () => {
  const { box, run } = await withDays();
  const { daybook } = await run(summed({}, { freeze: "P1D" }));
  const name = ".daybook/extracts/p/lifecycle.json";
  box.write({ [name]: JSON.stringify({ ...JSON.parse(box.read(name)), id: "another", number: 99 }) });
  await expect(daybook.run()).rejects.toMatchObject({ code: "broken_record" });
});

test("what `freeze` sealed over retained rows is not reopened once they are gone", async () => {
  const { run } = await withDays();
  await run(summed({ expire: "P2D" }, { freeze: "P1D", overRetained: true }), {}, { now: dayOf(3) });
  const { daybook } = await run(
    summed({ expire: "P2D" }, { freeze: "P1D", overRetained: true }),
    {},
    { now: dayOf(5) },
  );
  await expect(daybook.reopen({ step: "s", from: dayOf(1), to: dayOf(1) })).rejects.toMatchObject({ code: "sealed" });
  expect([(await daybook.status()).warnings, await values(daybook, SUMS)]).toEqual([[], [[10], [20], [30], [40]]]);
});

test("rows outlast their `expire` until a reader's `freeze` has passed", async () => {
  const { daybook } = await (await withDays()).run(summed({ expire: "P1D" }, { freeze: "P2D" }));
  expect(await values(daybook, "select id from e order by 1")).toEqual([[2], [3]]);
});

test("`drop` keeps sealed rows unless it is told not to", async () => {
  const { run } = await withDays();
  await run(summed({}, { freeze: "P1D" }));
  const { daybook } = await run({ e: daySource(COLUMNS) });
  await expect(daybook.drop({ step: "s" })).rejects.toMatchObject({ code: "sealed" });
  expect((await daybook.drop({ step: "s", copies: true })).step).toBe("s");
});

test("a column that is put back has its sealed values again", async () => {
  const { run } = await withDays();
  const having = (list) => summed({}, { sql: `select ${list} from {{ interval_rows('e') }}`, freeze: "P1D" });
  await run(having("id, v"));
  await run(having("id"), { applyChanges: true });
  const { daybook, report } = await run(having("id, v"), { applyChanges: true });
  expect([errorsOf(report), await values(daybook, "select v from s order by id")]).toEqual([[], [[10], [20], [30]]]);
});

test("nothing is sealed over a table that lacks a day", async () => {
  const { box, run } = await withDays();
  const steps = {
    e: daySource(COLUMNS),
    total: table({ sql: "select sum(v)::integer as t from {{ ref('e') }}" }),
    s: model({ sql: "select t from {{ ref('total') }}", freeze: "P1D", silence: ["no-interval"] }),
  };
  box.remove("in/2024-01-02.csv");
  await run(steps);
  box.write(days("id,v", { 2: ["2,20"] }));
  expect(await values((await run(steps)).daybook, SUMS)).toEqual([[60], [60], [60]]);
});

test("`overRetained` does not empty the intervals that a model summed in time", async () => {
  const { run } = await withDays();
  await run({ e: daySource(COLUMNS, { expire: "P1D" }) }, {}, { now: dayOf(3) });
  const steps = summed({ expire: "P1D" }, { overRetained: true });
  await run(steps, {}, { now: dayOf(3) });
  const { daybook } = await run(steps, {}, { now: dayOf(5) });
  expect(await values(daybook, SUMS)).toEqual([[null], [20], [30], [40]]);
});

test("what was sealed over a table of retained rows is not reopened either", async () => {
  const { run } = await withDays();
  const steps = {
    e: daySource(COLUMNS, { expire: "P2D" }),
    kept: table({ sql: "select * from {{ ref('e') }}", overRetained: true }),
    s: model({
      sql: "select count(*)::integer as t from {{ ref('kept') }}",
      freeze: "P1D",
      overRetained: true,
      silence: ["no-interval"],
    }),
  };
  await run(steps, {}, { now: dayOf(3) });
  const { daybook } = await run(steps, {}, { now: dayOf(5) });
  await expect(daybook.reopen({ step: "s", from: dayOf(1), to: dayOf(1) })).rejects.toMatchObject({ code: "sealed" });
});

test("a snapshot's old dumps expire without closing the readers of its current rows", async () => {
  const { box, run } = await withDays();
  const steps = {
    e: daySource(COLUMNS),
    d: model({ sql: "select * from {{ interval_rows('e') }}", key: "id", snapshot: true, expire: "P1D" }),
    s: table({ sql: "select sum(v)::integer as t from {{ ref('d') }}" }),
  };
  box.write(days("id,v", { 1: ["1,10", "2,20"], 2: ["1,10", "2,20"], 3: ["1,10", "2,25"] }));
  const { daybook, report } = await run(steps);
  expect([
    report.work.filter(({ state }) => state === "expired").length,
    await values(daybook, "select t from s"),
  ]).toEqual([2, [[35]]]);
});

test("nothing expires beneath a retained table until a frozen reader of that is sealed", async () => {
  const { daybook } = await (await withDays()).run({
    e: daySource(COLUMNS, { expire: "P1D" }),
    kept: table({ sql: "select * from {{ ref('e') }}", overRetained: true }),
    s: model({
      sql: "select count(*)::integer as t from {{ ref('kept') }}",
      freeze: "P2D",
      overRetained: true,
      silence: ["no-interval"],
    }),
  });
  expect(await values(daybook, "select id from e order by 1")).toEqual([[2], [3]]);
});
