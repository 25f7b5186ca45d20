// The planner is pure, so each case is a ledger, some files and a clock, with no warehouse.
import { daily, files, hourly, http, model, pipeline, shell, table } from "daybook";
import { expect, test } from "vitest";
import { projectFrom } from "../../src/api/open.ts";
import { Ledger } from "../../src/ledger/ledger.ts";
import { Planner } from "../../src/plan/planner.ts";
import { Selection } from "../../src/plan/selection.ts";
import { heldWork, runnableWork } from "../../src/plan/work.ts";
import { changeOfIntervals } from "../../src/reads/marks.ts";
import { ALL_TIME } from "../../src/time/interval.ts";

const NOW = "2024-01-04T00:05:00Z";
const raw = (options) => files({ path: "{{ ds }}.csv", columns: { at: "timestamp" }, ...options });
const from = (rows, options) => model({ sql: `select 1 as n from {{ ${rows} }}`, ...options });
const CAUSE = { step: "raw", kind: "rows", added: 1, removed: 0, startMs: 0, endMs: 1 };

/**
 * `days` has a letter for each of a step's intervals. d: done. s: done and marked. o: done by another definition.
 * c: done, and its file has changed. g: done, and its file is gone. f: failed. k: skipped. K: skipped, and a file came.
 * r: running. x: its runner died. p: not run, with a file. -: not run, with no file.
 */
async function plannerFor(steps, days, { now = NOW, rebuilds = [], ...options } = {}) {
  const spec = pipeline({ name: "p", timetable: daily(), start: "2024-01-01", steps, ...options });
  const [compiled] = (await projectFrom(spec, {})).pipelines;
  const ledger = new Ledger();
  const inputs = new Map();
  for (const step of compiled.steps.values()) {
    const letters = [...(days[step.name] ?? "")];
    const found = new Map();
    if (step.reading) inputs.set(step.id, found);
    for (const [index, letter] of letters.entries()) {
      const interval = step.grain === "whole" ? ALL_TIME : step.grid.at(index);
      const file = { name: "f", stamp: "1", hash: "a" };
      const now = letter === "c" ? { ...file, stamp: "2", hash: "b" } : file;
      found.set(interval.startMs, { sought: "f", files: "-gk".includes(letter) ? [] : [now] });
      const built = { definition: letter === "o" ? "other" : step.definition, rows: 1, files: [file] };
      const state = { f: "failed", k: "skipped", K: "skipped", r: "running", x: "running" }[letter] ?? "done";
      if ("p-".includes(letter)) continue;
      const extra = { s: { causes: [CAUSE] }, r: { owner: "alive" }, x: { owner: "gone" } }[letter];
      ledger.put(step.id, { ...interval, state, attempts: 1, atMs: 0, ...(state === "done" && { built }), ...extra });
      if (state === "done") ledger.records.set(step.id, { shape: {}, columns: [], subscriptions: {} });
    }
  }
  const ids = rebuilds.map((name) => [compiled.steps.get(name).id, "its key changed"]);
  const snapshot = {
    pipeline: compiled,
    ledger,
    inputs,
    rebuilds: new Map(ids),
    earlier: new Map(),
    goneOwners: new Set(["gone"]),
  };
  return { planner: new Planner({ ...snapshot, nowMs: Date.parse(now) }), step: (name) => compiled.steps.get(name) };
}

const api = (options) => http({ url: "http://127.0.0.1/{{ ds }}", columns: { n: "integer" }, ...options });
const past = model({ dependsOnPast: true, sql: "select 1 as n from {{ interval_rows('raw') }}" });

// biome-ignore format: one case a line
test.each([
  ["a source, by its files", { m: raw() }, { m: "dp-" }, "done pending missing"],
  ["a changed file is stale, and a gone one is not", { m: raw() }, { m: "cgf" }, "stale done failed"],
  ["a skip holds until a file lands", { m: raw() }, { m: "kKd" }, "skipped pending done"],
  ["a claim holds only while its owner lives", { m: shell({ command: "true" }) }, { m: "rxd" }, "running pending done"],
  ["`grace` makes a late file wait", { m: raw({ grace: "PT1H" }) }, { m: "d--" }, "done missing waiting"],
  ["an origin is asked until `retention`", { m: api({ retention: "P2D" }) }, { m: "---" }, "missing missing pending"],
  ["an edit outdates a model", { raw: raw(), m: from("interval_rows('raw')") }, { raw: "ddd", m: "ods" }, "outdated done stale"],
  ["but not a forward-only one", { raw: raw(), m: from("interval_rows('raw')", { onChange: "forward-only" }) }, { raw: "ddd", m: "ood" }, "done done done"],
  ["interval_rows waits for its own day", { raw: raw(), m: from("interval_rows('raw')") }, { raw: "d-f" }, "pending blocked blocked"],
  ["a skipped day lets it go on", { raw: raw(), m: from("interval_rows('raw')") }, { raw: "dkd" }, "pending pending pending"],
  ["a lookback waits for the day before too", { raw: raw(), m: from("interval_rows('raw', lookback='P1D')") }, { raw: "-dd" }, "blocked blocked pending"],
  ["by= waits for the overlapping day", { raw: raw(), m: from("interval_rows('raw', by='at')") }, { raw: "d-d" }, "pending blocked pending"],
  ["rows_as_of waits for every earlier day", { raw: raw(), m: from("rows_as_of('raw')") }, { raw: "d-d" }, "pending blocked blocked"],
  ["dependsOnPast waits for its own past", { raw: raw(), m: past }, { raw: "ddd", m: "df" }, "done failed blocked"],
  ["dependsOn waits for a running day", { s: shell({ command: "true" }), m: shell({ command: "true", dependsOn: ["s"] }) }, { s: "drf" }, "pending waiting blocked"],
  ["a table sums up what is there", { raw: raw(), m: table({ sql: "from {{ ref('raw') }}" }) }, { raw: "d-f" }, "pending"],
  ["but waits until there is something", { raw: raw(), m: table({ sql: "from {{ ref('raw') }}" }) }, { raw: "---" }, "waiting"],
  ["a day waits for all its hours", { raw: raw({ path: "{{ ts }}.csv", timetable: hourly() }), m: from("interval_rows('raw')") }, { raw: `${"d".repeat(47)}-${"d".repeat(24)}` }, "pending blocked pending"],
  ["`delay` holds back the newest", { m: raw() }, { m: "ppp" }, "pending pending", { delay: "PT1H" }],
  ["`end` ends it", { m: raw() }, { m: "ppp" }, "pending", { end: "2024-01-01" }],
  ["a rebuild outdates what was built", { m: raw() }, { m: "dkp" }, "outdated skipped pending", { rebuilds: ["m"] }],
])("states: %s", async (_, steps, days, states, options) => {
  const { planner, step } = await plannerFor(steps, days, options);
  expect(planner.shownCellsOf(step("m")).map(({ state }) => state).join(" ")).toBe(states);
});

const SECOND = { startMs: Date.parse("2024-01-02"), endMs: Date.parse("2024-01-03") };

test.each([
  ["what is owed, oldest first", "fcp", {}, [0, 1, 2]],
  ["newest first", "pdp", { order: "newest" }, [2, 0]],
  ["a range", "ppp", { range: SECOND }, [1]],
  ["--force, within its range", "ddd", { range: SECOND, force: true }, [1]],
  ["not what is outdated", "oop", {}, [2]],
  ["--apply-changes", "odp", { applyChanges: true }, [0, 2]],
  ["not a missing or skipped day, even with --force", "-kd", { force: true }, [2]],
  ["another step", "ppp", { steps: ["other"] }, []],
])("work: %s", async (_, days, request, indexes) => {
  const { planner, step } = await plannerFor({ m: raw() }, { m: days });
  const work = runnableWork(planner, new Selection({ range: ALL_TIME, ...request }), step("m"), () => false);
  expect(work.map(({ index }) => index)).toEqual(indexes);
});

test("work that needs what the command leaves out is held, with the reason", async () => {
  const { planner, step } = await plannerFor({ raw: raw(), m: from("interval_rows('raw')") }, { raw: "dp-" });
  const held = heldWork(planner, new Selection({ range: ALL_TIME, steps: ["m"] }), step("m"), () => false);
  expect(held.map(([, { reason }]) => reason)).toEqual([
    'it needs "raw" for 2 Jan, which has not run, and is not part of this command',
    'it needs "raw" for 3 Jan, which is missing',
  ]);
});

test.each([
  ["interval_rows('raw')", [1]],
  ["interval_rows('raw', lookback='P1D')", [1, 2]],
  ["interval_rows('raw', by='at')", [0]],
  ["rows_as_of('raw')", [1, 2, 3]],
])("a row of 1 January that comes on the 2nd reopens, for %s, %j", async (rows, indexes) => {
  const { step } = await plannerFor({ raw: raw(), m: from(rows) }, {});
  const { id, grid, reads } = step("m");
  const change = changeOfIntervals([{ ...CAUSE, ...SECOND }], () => grid.at(0));
  const marks = await reads[0].reopens(change, {
    id,
    canOpen: true,
    intervals: () => [0, 1, 2, 3].map((at) => grid.at(at)),
  });
  expect(marks.map(({ startMs }) => grid.indexOf(startMs))).toEqual(indexes);
});
