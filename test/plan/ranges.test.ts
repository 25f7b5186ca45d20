import { cronInterval, cronTrigger, daily, every, files, hourly, model, monthly, source, task } from "daybook";
import { expect, test } from "vitest";
import { brief, daySource, days, longTest, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const HOUR = 3_600_000;

/** A row for each real hour of the interval. */
const hours = (options) =>
  source({
    columns: { t: "timestamp" },
    time: "t",
    *read({ start, end }) {
      for (let ms = +start; ms < +end; ms += HOUR) yield { t: new Date(ms) };
    },
    ...options,
  });

onEachWarehouse("time and ranges", (engine) => {
  test('"@daily" gives whole days, not instants', async () => {
    const box = await sandbox(engine);
    box.write(days("t", { 1: ["2024-01-01 12:00"], 2: ["2024-01-02 12:00"] }));
    const daybook = await box.open(
      { a: daySource({ t: "timestamp" }, { time: "t" }) },
      { timetable: "@daily", now: "2024-01-03T00:05Z" },
    );
    expect((await daybook.run()).work).toMatchObject([
      { start: "2024-01-01T00:00:00Z", end: "2024-01-02T00:00:00Z", rows: 1, state: "done", error: null },
      { start: "2024-01-02T00:00:00Z", end: "2024-01-03T00:00:00Z", rows: 1, state: "done", error: null },
    ]);
  });

  test("a backfill names an interval as the scheduler does, and takes those that start inside its range", async () => {
    const box = await sandbox(engine);
    const daybook = await box.open({ a: hours() }, { timetable: every("PT3H"), now: "2024-01-01T09:00Z" });
    const backfill = (from, to) => daybook.backfill({ from: `2024-01-01T${from}`, to: `2024-01-01T${to}` });
    await backfill("00:00", "03:00");
    await backfill("06:00", "09:00");
    expect(brief((await daybook.plan()).work)).toEqual(["a 01-01T03:00 pending"]);
    expect(brief((await backfill("03:00", "06:00")).work)).toEqual(["a 01-01T03:00 done"]);
    await expect(backfill("01:00", "02:00")).rejects.toThrow(
      /No interval.*nearest start at 2024-01-01T00:00Z and 2024-01-01T03:00Z/,
    );
  });

  test("01:00 to 04:00 is three hours, and the range is told", async () => {
    const daybook = await (await sandbox(engine)).open({ a: hours() }, { timetable: hourly() });
    const report = await daybook.backfill({ from: "2024-01-01T01:00", to: "2024-01-01T04:00" });
    expect(brief(report.work)).toEqual(["a 01-01T01:00 done", "a 01-01T02:00 done", "a 01-01T03:00 done"]);
    expect(report.notes[0]).toContain("[2024-01-01T01:00:00Z, 2024-01-01T04:00:00Z)");
  });

  test("a run at noon moves nothing, an outage loses nothing, and a clock that jumps back undoes nothing", async () => {
    let now = "2024-01-02T00:00Z";
    const daybook = await (await sandbox(engine)).open({ a: hours() }, { now: () => new Date(now) });
    const runAt = async (time) => {
      now = time;
      return (await daybook.run()).work.map(({ start, rows }) => `${start.slice(8, 10)}:${rows}`);
    };
    expect(await runAt("2024-01-02T00:00Z")).toEqual(["01:24"]);
    expect(await runAt("2024-01-02T12:00Z")).toEqual([]);
    expect(await runAt("2024-01-03T12:00Z")).toEqual(["02:24"]);
    expect(await runAt("2024-01-01T12:00Z")).toEqual([]);
    expect(await runAt("2024-01-07T00:00Z")).toEqual(["03:24", "04:24", "05:24", "06:24"]);
    expect(await values(daybook, "select count(*), count(distinct t) from a")).toEqual([[144, 144]]);
  });

  longTest("a clock change neither stops the schedule nor repeats an hour", async () => {
    let nowMs = Date.parse("2023-03-11T05:00Z");
    const timetable = cronInterval("0 */2 * * *", { timezone: "America/Toronto" });
    const daybook = await (await sandbox(engine)).open(
      { a: hours() },
      { timetable, start: "2023-03-11", end: "2023-03-13", now: () => new Date(nowMs) },
    );
    for (; nowMs <= Date.parse("2023-03-14T05:00Z"); nowMs += 600_000) await daybook.run();
    expect(await values(daybook, "select count(*), count(distinct t) from a")).toEqual([[71, 71]]);
  });

  test("hours roll into days and months across a repeated hour", async () => {
    const zone = { timezone: "America/New_York" };
    const daybook = await (await sandbox(engine)).open(
      {
        h: hours(),
        d: model({
          timetable: daily(zone),
          sql: "select t::date as day, count(*) as n from {{ interval_rows('h') }} group by 1",
        }),
        m: model({ timetable: monthly(zone), sql: "select sum(n) as n from {{ interval_rows('d') }}" }),
      },
      { timetable: hourly(zone), start: "2024-11-01", end: "2024-11-04", now: "2024-12-02" },
    );
    await daybook.run({ order: "random", seed: 3 });
    expect((await daybook.status({ step: "h", from: "2024-11-03", to: "2024-11-03" })).intervals).toHaveLength(25);
    expect(await values(daybook, "select day, n from d order by 1")).toEqual([
      ["2024-11-01", 24],
      ["2024-11-02", 24],
      ["2024-11-03", 25],
      ["2024-11-04", 24],
    ]);
    expect(await values(daybook, "select n from m")).toEqual([[97]]);
  });

  test("a step that starts later has the earlier rows in its opening interval", async () => {
    const daybook = await (await sandbox(engine)).open({
      h: hours(),
      d: model({ start: "2024-01-03", sql: "select count(*) as n from {{ interval_rows('h') }}" }),
    });
    await daybook.run();
    expect(await values(daybook, "select _interval_start, n from d order by 1")).toEqual([
      ["0001-01-01T00:00:00Z", 48],
      ["2024-01-03T00:00:00Z", 24],
    ]);
  });

  test.each(["oldest", "newest"])("a backfill, %s first, does not run the future", async (order) => {
    const daybook = await (await sandbox(engine)).open({ a: hours() }, { now: "2024-01-05T12:00Z" });
    const report = await daybook.backfill({ from: "2024-01-03", to: "2024-01-08", order });
    expect(brief(report.work).sort()).toEqual(["a 01-03 done", "a 01-04 done"]);
    expect(report.ranges).toMatchObject([{ due: 2, notDue: 4 }]);
  });

  test("a retry a week later has its own bounds, and `delay` holds an interval back", async () => {
    const box = await sandbox(engine);
    const seen = [];
    const steps = (fails) => ({
      a: task({
        run: ({ ds, end }) =>
          fails && ds === "2024-01-02" ? Promise.reject(new Error("no")) : seen.push(`${ds} ${end.toISOString()}`),
      }),
    });
    expect(brief((await (await box.open(steps(true), { delay: "PT1H" })).run()).work)).toEqual([
      "a 01-01 done",
      "a 01-02 failed",
    ]);
    await (await box.open(steps(false), { now: "2024-01-09", end: "2024-01-02" })).run();
    expect(seen.at(-1)).toBe("2024-01-02 2024-01-03T00:00:00.000Z");
  });

  test("cronTrigger runs a task at its instants", async () => {
    const daybook = await (await sandbox(engine)).open(
      { a: task({ run: () => {} }) },
      { timetable: cronTrigger("0 6 * * *"), now: "2024-01-02T06:00Z" },
    );
    expect((await daybook.run()).work.map(({ start, end }) => [start, end])).toEqual([
      ["2024-01-01T06:00:00Z", "2024-01-01T06:00:00Z"],
      ["2024-01-02T06:00:00Z", "2024-01-02T06:00:00Z"],
    ]);
  });

  test("a model with `time` that returns other days' rows fails, with the count and a sample", async () => {
    const daybook = await (await sandbox(engine)).open({
      h: hours(),
      m: model({ time: "t", sql: "select * from {{ interval_rows('h', lookback='P2D') }}" }),
    });
    const report = await daybook.run();
    expect(brief(report.work).slice(3)).toEqual(["m 01-01 done", "m 01-02 failed", "m 01-03 failed"]);
    expect(report.work[5].error).toMatch(/^48 rows have a "t" outside \[2024-01-03T00:00:00Z.*\(t=2024-01-0/);
  });

  test("a missing file fails at once, the others go on, and it loads when it lands, even if it was skipped", async () => {
    const box = await sandbox(engine);
    box.write(days("id", { 1: [1], 3: [3] }));
    const daybook = await box.open({
      a: daySource({ id: "integer" }, { retries: 5, retryDelay: "PT1H" }),
      n: model({ sql: "select count(*) as n from {{ interval_rows('a') }}" }),
    });
    const report = await daybook.run();
    expect([report.ok, ...brief(report.work).filter((line) => !line.endsWith("done"))]).toEqual([
      false,
      "a 01-02 missing",
      "n 01-02 blocked",
    ]);
    await daybook.skip({ step: "a", from: "2024-01-01", to: "2024-01-03", reason: "never sent" });
    expect(brief((await daybook.run()).work)).toEqual(["n 01-02 done"]);
    box.write(days("id", { 2: [2, 22] }));
    expect(brief((await daybook.run()).work)).toEqual(["a 01-02 done", "n 01-02 done"]);
    expect(await values(daybook, "select n from n order by _interval_start")).toEqual([[1], [2], [1]]);
  });

  test("within its grace, or before its marker, an interval only waits", async () => {
    const box = await sandbox(engine);
    box.write({ "2024-01-01/a.csv": "id\n1\n", "2024-01-01/_SUCCESS": "", "2024-01-02/a.csv": "id\n2\n" });
    const steps = {
      a: files({ path: "{{ ds }}/*", marker: "_SUCCESS", grace: "P2D", columns: { id: "integer" } }),
      b: model({ sql: "select * from {{ interval_rows('a') }}" }),
    };
    const report = await (await box.open(steps)).run();
    expect([report.ok, ...brief(report.work)]).toEqual([
      true,
      "a 01-01 done",
      "a 01-02 waiting",
      "a 01-03 waiting",
      "b 01-01 done",
      "b 01-02 waiting",
      "b 01-03 waiting",
    ]);
    const later = await (await box.open(steps, { now: "2024-01-05T01:00Z", end: "2024-01-02" })).run();
    expect(later.work[0]).toMatchObject({ state: "missing", error: "the marker 2024-01-02/_SUCCESS does not exist" });
  });
});
