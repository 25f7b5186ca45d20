import { cpSync } from "node:fs";
import { files, hourly, model, table } from "daybook";
import { describe, expect, test } from "vitest";
import { brief, longTest, onEveryWarehouse, sandbox, values } from "../support/sandbox.ts";
import { hasShared, shared, sharedJson } from "../support/shared.ts";

const NOW = "2026-10-20";
const SEPTEMBER = { from: "2026-09-01", to: "2026-09-30" };
const EVENTS = sharedJson("data/saas-events/expected.json");
const file = (name) => shared(`pipelines/${name}.ts`);

/** A copy of the study's files in which one day's has not landed yet. */
function withoutDay(box, day) {
  cpSync(shared("data/saas-events"), box.path("data"), { recursive: true, filter: (path) => !path.includes(day) });
  return () =>
    cpSync(shared(`data/saas-events/landing/received_date=${day}`), box.path(`data/landing/received_date=${day}`), {
      recursive: true,
    });
}

describe.skipIf(!hasShared)("outside data with known answers", () => {
  onEveryWarehouse("sessions over the study's events", (engine) => {
    const sessions = (from, user) => `with gaps as (
        select ${user} as u, event_at, event_at - lag(event_at) over (partition by ${user} order by event_at) as silence from ${from} e
      ), numbered as (
        select *, count(*) filter (where silence >= interval '30 minutes') over (partition by u order by event_at) as session from gaps
      ) select u as user_id, min(event_at) as began, count(*) as events from numbered group by u, session`;

    longTest("equal the same SQL over the whole table, in any order and with a file landing last", async () => {
      const box = await sandbox(engine);
      const land = withoutDay(box, "2026-09-10");
      const steps = {
        landed: files({ path: "data/landing/received_date={{ ds }}/*.parquet", history: "data/history.parquet" }),
        events: model({
          sql: "select * from {{ interval_rows('landed') }}",
          key: "event_id",
          keep: { lowest: "received_at" },
        }),
        sessions: table({ per: "user_id", sql: sessions("{{ rows_per('events') }}", "user_id") }),
      };
      const daybook = await box.open(steps, { start: SEPTEMBER.from, end: SEPTEMBER.to, now: NOW });
      for (const [from, to] of [
        [21, 30],
        [1, 4],
        [15, 15],
        [5, 14],
        [16, 20],
      ]) {
        const day = (date) => `2026-09-${String(date).padStart(2, "0")}`;
        await daybook.backfill({ from: day(from), to: day(to), order: "random", seed: from, batch: 3 });
      }
      land();
      expect((await daybook.run()).work.at(-1).reason).toMatch(/^[\d,]+ values are due/);
      const whole = `select * from (${sessions("events", "user_id")}) w`;
      const counts = [
        `${whole} except all select * from sessions`,
        `select * from sessions except all ${whole}`,
        whole,
      ];
      const [[lacking, extra, all]] = await values(
        daybook,
        `select ${counts.map((each, at) => `(select count(*) from (${each}) c) as n${at}`)}`,
      );
      expect([lacking, extra, all > 700_000, (await daybook.audit()).ok]).toEqual([0, 0, true, true]);
    });
  });

  onEveryWarehouse("the shared pipelines", (engine) => {
    longTest.each(["in_order", "late_file", "backwards", "default_cron"])(
      "the study, %s, on the command line",
      async (name) => {
        const box = await sandbox(engine);
        const land = name === "late_file" ? withoutDay(box, "2026-09-10") : undefined;
        const common = [
          "--file",
          file("study"),
          "--now",
          NOW,
          "--json",
          "--pipeline",
          name === "default_cron" ? "saas_daily_default_cron" : "saas_daily",
          ...(land ? ["--var", `data=${box.path("data")}`] : []),
        ];
        const backfill = (from, to, ...rest) => box.cli("backfill", "--from", from, "--to", to, ...common, ...rest);
        if (land) {
          expect(brief((await backfill("2026-09-01", "2026-09-12")).json.work)).toContain("landed 09-10 missing");
          land();
        }
        const last = await (name === "default_cron"
          ? backfill("2026-09-02", "2026-10-01")
          : backfill(SEPTEMBER.from, SEPTEMBER.to, "--order", name === "backwards" ? "newest" : "oldest"));
        expect([last.code, last.json.work.every(({ state }) => state === "done")]).toEqual([1, true]);
        expect(last.stderr).toMatch(/events_by_event_time lost [\d,]+ of .* which arrived in: 2026-09-\d\d \(\d/);

        const { json } = await box.cli("audit", "--from", SEPTEMBER.from, "--to", SEPTEMBER.to, ...common);
        const expected = Object.entries(EVENTS.scenarios[name]).map(([step, { missing, outside_window }]) => ({
          step,
          arrived: 89_508,
          lost: missing,
          unexpected: outside_window,
        }));
        expect(json.steps.slice(1)).toMatchObject(expected);
      },
      900_000,
    );

    test("quakes.ts, newest first, names its missing hour", async () => {
      const daybook = await (await sandbox(engine)).openSource(file("quakes"));
      const report = await daybook.run({ order: "newest" });
      expect(report.work.filter(({ state }) => state === "missing").map(({ start }) => start)).toEqual([
        "2024-01-01T00:00:00Z",
      ]);
      expect(await values(daybook, "select count(*), cast(sum(mag) as decimal(9,2)) from quakes")).toEqual([
        [1599, 2734.3],
      ]);
    });

    longTest(
      "late-events.ts is right on all 42 days, and a file that lands last redoes only its rows' days",
      async () => {
        const box = await sandbox(engine);
        const land = withoutDay(box, "2026-09-20");
        const daybook = await box.openSource(file("late-events"), { now: NOW, vars: { data: box.path("data") } });
        await daybook.run({ order: "random", seed: 5, batch: 4 });
        land();
        const redone = (await daybook.run()).work
          .filter(({ step }) => step === "daily_events")
          .map(({ start }) => start.slice(0, 10));
        const touched = await values(
          daybook,
          "select distinct cast(event_at as date) from events where _interval_start = '2026-09-20T00:00:00Z' order by 1",
        );
        expect([redone, redone.length < 12]).toEqual([touched.flat(), true]);
        expect(
          Object.fromEntries(await values(daybook, "select day, n from daily_events where day >= '2026-08-20'")),
        ).toEqual(EVENTS.distinct_events_by_event_day);
        expect(await values(daybook, "select sum(n) from monthly_events")).toEqual([[905_819]]);
        expect((await daybook.plan()).work).toEqual([]);
      },
      900_000,
    );

    test("daily-reports.ts loads 75 files with three headers", async () => {
      const daybook = await (await sandbox(engine)).openSource(file("daily-reports"));
      expect((await daybook.run()).work).toHaveLength(75);
      expect(
        await values(daybook, "select count(*), sum(confirmed), sum(deaths), min(last_update) from reports"),
      ).toEqual([[53_987, 16_116_568, 726_519, "2020-01-22T17:00:00Z"]]);
    });
  });

  longTest("events.ts is the same in every column, in any order and twice", async () => {
    const prints = [];
    for (const way of [
      { batch: 1 },
      { order: "newest", batch: 1 },
      { order: "random", seed: 1, batch: 3 },
      { force: true },
    ]) {
      const daybook = await (await sandbox()).openSource(file("events"), { now: NOW });
      for (let times = way.force ? 2 : 1; times > 0; times--)
        expect((await daybook.backfill({ ...SEPTEMBER, ...way })).ok).toBe(true);
      prints.push(...(await values(daybook, "select count(*), bit_xor(md5_number(e::varchar)) from events e")));
    }
    expect(prints).toEqual(Array(4).fill([905_819, prints[0][1]]));
  });

  test("the JSON feed gives its 2,303 events", async () => {
    const time = (from) => ({ type: "timestamp", from, formats: "epoch_ms" });
    const columns = {
      url: { type: "text", from: "properties.url" },
      updated: time("properties.updated"),
      depth: { type: "double", from: "geometry.coordinates.2" },
    };
    const feed = files({
      path: shared("data/usgs-quakes-json/files/{{ data_interval_start | strftime('%Y-%m-%dT%H') }}.json"),
      rowsPath: "features",
      columns,
    });
    const quakes = model({
      sql: "select * from {{ interval_rows('feed') }}",
      key: "url",
      keep: { highest: "updated" },
    });
    const daybook = await (await sandbox()).open(
      { feed, quakes },
      { timetable: hourly(), start: "2025-05-05", end: "2025-05-18", now: NOW },
    );
    await daybook.run();
    expect(await values(daybook, "select count(*), round(sum(depth), 4) from quakes")).toEqual([[2303, 49_724.2698]]);
  });

  longTest("verify convicts both of the study's high-water marks, and clears its interval table", async () => {
    const daybook = await (await sandbox()).openSource(file("study"), { now: NOW, pipeline: "saas_daily" });
    const report = await daybook.verify({ from: "2026-09-01", to: "2026-09-03", scenario: ["newest-first"] });
    expect(report.scenarios[0].steps.map(({ ok, replay }) => [ok, replay?.length])).toEqual([
      [true, undefined],
      [false, 1],
      [false, 2],
      [true, undefined],
    ]);
  });

  longTest.each([
    ["events", "2026-09-01", "2026-09-03"],
    ["late-events", "2026-09-01", "2026-09-03"],
    ["quakes", "2023-12-30T00:00", "2023-12-30T06:00"],
    ["daily-reports", "2020-03-20", "2020-03-23"],
  ])("verify passes %s.ts", async (name, from, to) => {
    const report = await (await (await sandbox()).openSource(file(name), { now: NOW })).verify({ from, to });
    expect([report.ok, report.scenarios.length]).toEqual([true, 7]);
  });

  longTest.each([
    ["jhu-daily-reports/files/*.csv", 53_987, 0],
    ["usgs-quakes-csv/files/*.csv", 29_381, 1],
    ["usgs-quakes-json/files/*.json", 2356, 0],
    ["saas-events/landing/*/*.parquet", EVENTS.totals?.deliveries - EVENTS.totals?.history_deliveries, 0],
  ])("init --from %s writes a pipeline that loads every row", async (glob, rows, code) => {
    const box = await sandbox();
    expect((await box.cli("init", "--from", shared(`data/${glob}`), "--now", "2027-01-01")).code).toBe(0);
    const { json, code: exit } = await box.cli("run", "--json", "--now", "2027-01-01");
    expect([exit, json.audit.steps[0].loaded]).toEqual([code, rows]);
  });
});
