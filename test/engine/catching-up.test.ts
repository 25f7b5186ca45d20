import { renameSync, utimesSync } from "node:fs";
import { exportFile, files, model, table } from "daybook";
import { expect, test } from "vitest";
import { brief, daySource, days, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const HEADER = "id,t";
const raw = daySource({ id: "integer", t: "timestamp" });
const byDay = model({ sql: "select t::date as day, count(*) as n from {{ interval_rows('raw', by='t') }} group by 1" });

onEachWarehouse("catching up", (engine) => {
  async function caughtUp(steps, extra = {}) {
    const box = await sandbox(engine);
    box.write({
      ...days(HEADER, { 1: ["1,2024-01-01 10:00"], 2: ["2,2024-01-02 10:00"], 3: ["3,2024-01-03 10:00"] }),
      ...extra,
    });
    const daybook = await box.open(steps);
    expect((await daybook.run()).ok).toBe(true);
    return { box, daybook, redone: async (options) => brief((await daybook.run(options)).work) };
  }

  test("a replaced file is redone, and what read it, for that day only", async () => {
    const { box, daybook, redone } = await caughtUp({
      raw,
      b: model({ sql: "select id from {{ interval_rows('raw') }}" }),
      out: exportFile({ sql: "select * from {{ interval_rows('b') }}", path: "out/{{ ds }}.csv" }),
      total: table({ sql: "select sum(id) as total from {{ ref('b') }}" }),
    });
    box.write(days(HEADER, { 2: ["7,2024-01-02 10:00"] }));
    const { work } = await daybook.plan();
    expect(brief(work)).toEqual(["raw 01-02 stale", "b 01-02 stale", "out 01-02 stale", "total - stale"]);
    expect(work[0].reason).toBe("the file in/2024-01-02.csv changed");
    expect(await redone()).toEqual(["raw 01-02 done", "b 01-02 done", "out 01-02 done", "total - done"]);
    expect([box.read("out/2024-01-02.csv"), await values(daybook, "select * from total")]).toEqual(["id\n7\n", [[11]]]);

    utimesSync(box.path("in/2024-01-01.csv"), 1, 1);
    expect(await redone()).toEqual([]);
    box.write(days(HEADER, { 3: ["3,2024-01-03 11:00"] }));
    expect(await redone()).toEqual(["raw 01-03 done", "b 01-03 done"]);
    expect(
      brief((await daybook.backfill({ from: "2024-01-01", to: "2024-01-01", step: "raw", force: true })).work),
    ).toEqual(["raw 01-01 done"]);
  });

  test("a late row reopens its own day, as plan says beforehand without writing", async () => {
    const { box, daybook, redone } = await caughtUp({ raw, byDay });
    box.write(days(HEADER, { 3: ["3,2024-01-03 10:00", "4,2024-01-01 09:00", "5,2024-01-01 08:00"] }));
    expect((await daybook.plan()).work.slice(1)).toMatchObject([
      { step: "byDay", start: "2024-01-01T00:00:00Z", reason: "2 rows arrived late, in the file of 3 Jan" },
    ]);
    expect(await values(daybook, "select count(*) from raw")).toEqual([[3]]);
    expect(await redone()).toEqual(["raw 01-03 done", "byDay 01-01 done"]);
    expect((await daybook.audit()).lateness).toMatchObject([{ column: "t", median: 0, worst: 40 * 3600 }]);
  });

  test("a row that moves reopens both places, even outside the range and before the start", async () => {
    const { box, daybook } = await caughtUp({ raw, byDay });
    box.write(days(HEADER, { 2: ["2,2019-05-05 10:00", "9,2024-02-01 00:00"] }));
    const report = await daybook.backfill({ from: "2024-01-02", to: "2024-01-02" });
    expect(brief(report.work)).toEqual(["raw 01-02 done", "byDay - done", "byDay 01-02 done"]);
    expect(report.notes.at(-1)).toMatch(/1 row has "t" at or after 2024-01-04T00:00Z/);
    expect(await values(daybook, 'select day, n from "byDay" order by 1')).toEqual([
      ["2019-05-05", 1],
      ["2024-01-01", 1],
      ["2024-01-03", 1],
    ]);
  });

  test("a NULL in a `by` column fails until it is mended", async () => {
    const { box, daybook } = await caughtUp({ raw, byDay });
    box.write(days(HEADER, { 2: ["2,"] }));
    expect((await daybook.run()).work.find(({ error }) => error).error).toMatch(
      /"t" is NULL; the first came with 2024-01-02/,
    );
    expect((await daybook.run()).ok).toBe(false);
    box.write(days(HEADER, { 2: ["2,2024-01-02"] }));
    expect((await daybook.run()).ok).toBe(true);
  });

  test("a step that was out of the file while its input changed is stale when it comes back", async () => {
    const { box, redone } = await caughtUp({ raw, byDay });
    box.write(days(HEADER, { 2: ["2,2024-01-02 10:00", "6,2024-01-01 10:00"] }));
    await (await box.open({ raw })).run();
    expect(await redone()).toEqual(["byDay 01-01 done"]);
  });

  test("a running total goes in order, and a change redoes what follows", async () => {
    const sql =
      "select sum(id) {% if is_incremental() %} + (select max(total) from {{ this }}) {% endif %} as total from {{ interval_rows('raw') }}";
    const { box, daybook } = await caughtUp({ raw, r: model({ sql, dependsOnPast: true }) });
    box.write(days(HEADER, { 2: ["20,"] }));
    expect(brief((await daybook.backfill({ from: "2024-01-02", to: "2024-01-02", order: "newest" })).work)).toEqual([
      "raw 01-02 done",
      "r 01-02 done",
      "r 01-03 done",
    ]);
    expect(await values(daybook, "select total from r order by 1")).toEqual([[1], [21], [24]]);
  });

  test("loaded rows are never given up unasked", async () => {
    const { box, daybook, redone } = await caughtUp({
      raw,
      k: model({ sql: "select * from {{ interval_rows('raw') }}", key: "id", accountsFor: "raw" }),
    });
    box.remove("in/2024-01-01.csv");
    expect(await redone({ allowLoss: true })).toEqual([]);
    expect(await daybook.audit()).toMatchObject({
      ok: true,
      steps: [
        { arrived: 2, unverifiable: 1, unexpected: 0 },
        { arrived: 2, unverifiable: 1, unexpected: 0 },
      ],
    });
    expect((await daybook.backfill({ from: "2024-01-01", to: "2024-01-01", force: true })).work[0].error).toMatch(
      /is gone.*--allow-loss/,
    );
    expect(await redone()).toEqual([]);

    box.write(days(HEADER, { 2: [] }));
    expect(await redone()).toEqual(["raw 01-02 failed"]);
    expect(await values(daybook, "select count(*) from k")).toEqual([[3]]);
    await daybook.run({ allowLoss: true });
    expect(await values(daybook, "select id from k order by 1")).toEqual([[1], [3]]);
  });

  test("a file that appears is added, but one that takes another's place needs --allow-loss", async () => {
    const { box, daybook, redone } = await caughtUp({
      raw: files({ path: "in/{{ ds }}*.csv", columns: { id: "integer" } }),
    });
    box.write({ "in/2024-01-02 (1).csv": "id\n8\n" });
    expect(await redone()).toEqual(["raw 01-02 done"]);
    box.remove("in/2024-01-02.csv");
    box.write({ "in/2024-01-02 (1).csv": "id\n9\n" });
    expect(await redone()).toEqual(["raw 01-02 failed"]);
    await daybook.run({ allowLoss: true });
    expect(await values(daybook, "select id from raw order by 1")).toEqual([[1], [3], [9]]);
  });

  test.each([
    ["update raw set id = 5 where id = 2", /changed by hand, in: 2024-01-02/],
    ["delete from raw where id = 2", /changed by hand, in: 2024-01-02/],
    ["drop table raw", /dropped by hand/],
  ])("audit notices `%s`, and its advice mends it", async (statement, message) => {
    const { box } = await caughtUp({ raw });
    await box.byHand(statement);
    const daybook = await box.open({ raw });
    const report = await daybook.audit();
    expect(report.problems[0].message).toMatch(message);
    expect([
      report.ok,
      report.steps[0].lost > 0,
      report.problems[0].message.includes("daybook run --rebuild raw"),
    ]).toEqual([false, true, true]);
    expect((await daybook.run({ rebuild: "raw" })).ok).toBe(true);
    expect(await daybook.audit()).toMatchObject({ ok: true, steps: [{ loaded: 3 }] });
  });

  test("a table that Daybook did not make is never written to", async () => {
    const { box } = await caughtUp({ raw });
    await box.byHand("create table mine as select 1 as id");
    const daybook = await box.open({ raw, mine: model({ sql: "select id from {{ interval_rows('raw') }}" }) });
    await expect(daybook.run()).rejects.toMatchObject({ code: "foreign_table", exitCode: 2 });
    await expect(daybook.query("delete from mine")).rejects.toMatchObject({ exitCode: 2 });
    expect(await values(daybook, "select * from mine")).toEqual([[1]]);
  });

  test("a file moved to another day fails loudly until its old rows are given up", async () => {
    const { box, daybook, redone } = await caughtUp(
      { raw: files({ path: "in/{{ ds }}*.csv", columns: { id: "integer" } }) },
      { "in/2024-01-02b.csv": "id\n8\n" },
    );
    renameSync(box.path("in/2024-01-02b.csv"), box.path("in/2024-01-03b.csv"));
    expect(await redone()).toEqual(["raw 01-02 failed", "raw 01-03 done"]);
    expect(await redone()).toEqual(["raw 01-02 failed"]);
    await daybook.run({ allowLoss: true });
    expect(await values(daybook, "select id from raw order by 1")).toEqual([[1], [2], [3], [8]]);
  });

  test("a model cannot be skipped, as it would never take its late rows", async () => {
    const { daybook } = await caughtUp({ raw, byDay });
    await expect(daybook.skip({ step: "byDay", from: "2024-01-01", to: "2024-01-03", reason: "x" })).rejects.toThrow(
      /no input of its own/,
    );
  });
});
