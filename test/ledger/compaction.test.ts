import { renameSync } from "node:fs";
import { model, task } from "daybook";
import { expect, test } from "vitest";
import { brief, daySource, longTest, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const DAYS = 200;
const day = (index) => new Date(Date.UTC(2024, 0, 1 + index)).toISOString().slice(0, 10);
const now = day(DAYS);
const steps = (factor = 1) => ({
  raw: daySource({ n: "integer" }),
  week: model({ sql: `select ${factor} * sum(n)::integer as n from {{ interval_rows('raw', lookback='P2D') }}` }),
});

onEachWarehouse("a long history, whose entries are packed", (engine) => {
  async function loaded() {
    const box = await sandbox(engine);
    box.write(Object.fromEntries(Array.from({ length: DAYS }, (_, at) => [`in/${day(at)}.csv`, `n\n${at}\n`])));
    const daybook = await box.open(steps(), { now });
    expect((await daybook.run()).work).toHaveLength(2 * DAYS);
    return { box, daybook };
  }
  const storedRows = (daybook) => values(daybook, "select state, count(*)::integer from _daybook.intervals group by 1");

  test("it is stored in a few rows, and every command sees each interval", async () => {
    const { box, daybook } = await loaded();
    expect(await storedRows(daybook)).toEqual([["packed", 2]]);
    const next = await box.open(steps(), { now });
    expect((await next.run()).work).toEqual([]);
    const { intervals } = await next.status();
    expect(intervals.filter(({ state, rows }) => state === "done" && rows === 1)).toHaveLength(2 * DAYS);
    expect((await next.audit()).steps).toMatchObject([{ arrived: DAYS, loaded: DAYS, unverifiable: 0 }]);
    const again = await next.backfill({ from: day(0), to: day(DAYS - 1), force: true, step: "raw" });
    expect([again.ok, again.work.length]).toEqual([true, DAYS]);
  });

  test("a corrected file deep inside it reopens just its readers, for a process that was already open too", async () => {
    const { box, daybook } = await loaded();
    box.write({ [`in/${day(40)}.csv`]: "n\n1000\n" });
    const other = await box.open(steps(), { now });
    expect(brief((await other.run({ step: "raw", follow: false })).work)).toEqual(["raw 02-10 done"]);
    expect(brief((await daybook.run()).work)).toEqual(["week 02-10 done", "week 02-11 done", "week 02-12 done"]);
    expect(await values(daybook, "select n from week where n > 1000 order by 1")).toEqual([[1077], [1080], [1083]]);
    expect((await other.plan()).work).toEqual([]);
    expect(await storedRows(other)).toEqual([["packed", 2]]);
  });

  test("an edit makes all of it outdated, and a rebuild replaces all of it", async () => {
    const { box } = await loaded();
    const edited = await box.open(steps(2), { now });
    expect((await edited.plan()).work.filter(({ state }) => state === "outdated")).toHaveLength(DAYS);
    expect((await edited.run({ rebuild: "week" })).ok).toBe(true);
    expect(await values(edited, "select count(*)::integer, max(n) from week")).toEqual([[DAYS, 2 * (197 + 198 + 199)]]);
    expect((await edited.plan()).work).toEqual([]);
  });

  test("a file that moves to a new interval is not loaded twice unnoticed", async () => {
    const { box } = await loaded();
    renameSync(box.path(`in/${day(40)}.csv`), box.path(`in/${day(DAYS)}.csv`));
    const { work } = await (await box.open(steps(), { now: day(DAYS + 1) })).run();
    expect(brief(work.filter(({ state }) => state === "failed"))).toEqual(["raw 02-10 failed"]);
  });

  longTest("a reader of all versions is reopened by a change that is later than any of its intervals", async () => {
    const { box } = await loaded();
    box.write({ [`in/${day(DAYS + 2)}.csv`]: "n\n-1\n" });
    const all = {
      ...steps(),
      kept: model({ sql: "select * from {{ interval_rows('raw') }}", key: "n" }),
      seen: model({ sql: "select count(*)::integer as n from {{ versions('kept') }}", silence: ["no-interval"] }),
    };
    const allow = ["whole-table-read"];
    await (await box.open(all, { now, allow })).run();
    const later = await box.open(all, { now: day(DAYS + 3), allow });
    await later.backfill({ from: day(DAYS + 2), to: day(DAYS + 2), step: ["raw", "kept"] });
    expect(await values(later, "select distinct n from seen")).toEqual([[DAYS + 1]]);
  });

  test("tasks that have run are not run again", async () => {
    const box = await sandbox(engine);
    let runs = 0;
    const tasks = { t: task({ run: () => void runs++ }) };
    for (const days of [70, 71]) await (await box.open(tasks, { now: day(days) })).run();
    expect(runs).toBe(71);
  });
});
