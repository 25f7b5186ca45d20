import { Cron } from "croner";
import { cronInterval, cronTrigger, daily, every, hourly, monthly, weekly } from "daybook";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { asText } from "../../src/project/template/escape.ts";
import { Template } from "../../src/project/template/template.ts";
import { parseCron } from "../../src/time/cron.ts";
import { Grid } from "../../src/time/grid.ts";
import { formatInstant } from "../../src/time/interval.ts";
import { parseMoment, resolveRange } from "../../src/time/range.ts";
import { zoneNamed } from "../../src/time/zone.ts";
import { hasShared, sharedJson } from "../support/shared.ts";

function first(timetable, start, count) {
  const grid = new Grid(timetable, parseMoment(start));
  return Array.from({ length: count }, (_, index) => Object.values(grid.at(index)).map(formatInstant));
}

describe.skipIf(!hasShared)("Airflow's own answers", () => {
  test.each(sharedJson("data/timetables/intervals.json"))(
    "$id",
    ({ kind, expression, delta, timezone, start, intervals }) => {
      const make = { cron: cronInterval, delta: every, "cron-trigger": cronTrigger }[kind];
      expect(first(make(expression ?? delta, { timezone }), start, intervals.length)).toEqual(intervals);
    },
  );

  test.each(sharedJson("data/timetables/templates.json"))("templates: $id", ({ interval, rendered }) => {
    const scope = {
      interval: { startMs: Date.parse(interval[0]), endMs: Date.parse(interval[1]) },
      zone: zoneNamed("UTC"),
      vars: {},
    };
    const actual = Object.keys(rendered).map((source) => [source, asText(new Template(source).render(scope))]);
    expect(Object.fromEntries(actual)).toEqual(rendered);
  });
});

test("intervals tile time in any zone, and a cron's ticks do not depend on the start", () => {
  const expressions = ["0 * * * *", "0 0 * * *", "30 2 * * *", "*/20 0-3 * * *", "0 */6 * * *", "15 1 * * 0"];
  const timetables = [
    ...expressions.map((each) => (options) => cronInterval(each, options)),
    ...["P1D", "PT7H", "P1M", "P1DT1H"].map((each) => (options) => every(each, options)),
  ];
  // Most clock changes fall in the last week of March, or from late October.
  const starts = fc.tuple(
    fc.integer({ min: 1985, max: 2035 }),
    fc.constantFrom([2, 6], [2, 24], [3, 1], [8, 28], [9, 22], [10, 1]),
    fc.nat(86_400),
  );
  const property = fc.property(
    fc.constantFrom(...Intl.supportedValuesOf("timeZone")),
    fc.constantFrom(...timetables),
    starts,
    (timezone, make, [year, [month, day], second]) => {
      const timetable = make({ timezone });
      const start = new Date(Date.UTC(year, month, day, 0, 0, second)).toISOString();
      const intervals = first(timetable, start, 180);
      expect(Date.parse(intervals[0][0])).toBeGreaterThanOrEqual(Date.parse(start));
      expect(intervals.every(([from, to], at) => from < to && (at === 0 || from === intervals[at - 1][1]))).toBe(true);
      if (timetable.kind === "cron") expect(first(timetable, intervals[90][0], 90)).toEqual(intervals.slice(90));
    },
  );
  fc.assert(property, { seed: 2024, numRuns: 300 });
});

test.each([
  [hourly(), "2024-01-01T00:30:00Z", "2024-01-01T01:00:00Z", "2024-01-01T02:00:00Z"],
  [daily({ timezone: "Asia/Tokyo" }), "2024-03-01", "2024-02-29T15:00:00Z", "2024-03-01T15:00:00Z"],
  [daily({ timezone: "America/Sao_Paulo" }), "2018-11-04", "2018-11-04T03:00:00Z", "2018-11-05T02:00:00Z"],
  [every("P1D", { timezone: "America/Sao_Paulo" }), "2018-11-04", "2018-11-04T03:00:00Z", "2018-11-05T02:00:00Z"],
  [weekly(), "2024-01-03", "2024-01-08T00:00:00Z", "2024-01-15T00:00:00Z"],
  [monthly(), "2024-01-15", "2024-02-01T00:00:00Z", "2024-03-01T00:00:00Z"],
])("the first interval of %j from %s", (timetable, start, ...bounds) => {
  expect(first(timetable, start, 1)).toEqual([bounds]);
});

test.each(["0 0 * *", "61 * * * *", "0 0 31 2 *", "0 0 13 * FRI#2", "@often"])(
  "the cron expression %s is refused",
  (expression) => {
    expect(() => first(cronInterval(expression), "2024-01-01", 1)).toThrow(/not a usable cron expression/);
  },
);

test("a range takes whole days in the zone, and timestamps as instants", () => {
  const range = (from, to) => Object.values(resolveRange({ from, to }, zoneNamed("Europe/Berlin"))).map(formatInstant);
  expect(range("2024-03-31", "2024-03-31")).toEqual(["2024-03-30T23:00:00Z", "2024-03-31T22:00:00Z"]);
  expect(range("2024-01-01T01:00", "2024-01-01T04:00:00-02:00")).toEqual([
    "2024-01-01T00:00:00Z",
    "2024-01-01T06:00:00Z",
  ]);
  expect(() => range("2024-01-02", "2024-01-01")).toThrow(/range is empty/);
  expect(() => range("2024-02-30", "2024-03-01")).toThrow(/not a date/);
});

test.each(["*/5 * * * *", "7,50 9-17/2 * * 1-5", "30 2 13 * 5", "0 0 L 2,3 *", "15 */6 * * 1#2", "59 23 29 2 *"])(
  "%s has the ticks that its library finds one by one",
  (expression) => {
    const [ours, theirs] = [parseCron(expression), new Cron(expression, { utcOffset: 0, sloppyRanges: true })];
    const expected = theirs.nextRuns(400, new Date("2023-12-30T11:11:11Z")).map((date) => date.getTime());
    const found = [Date.parse("2023-12-30T11:11:11Z")];
    for (const _ of expected) found.push(ours.after(found.at(-1)));
    expect([found.slice(1), expected.length > 100]).toEqual([expected, true]);
  },
);
