import { lossesIn } from "../../accounts/losses.ts";
import { rowsInTable } from "../../accounts/rows.ts";
import { groupBy, sum } from "../../collections.ts";
import { SETTLED, type State } from "../../plan/own-state.ts";
import type { Cell } from "../../plan/planner.ts";
import { isWhole, type Step } from "../../project/step.ts";
import { writtenName } from "../../reads/registry.ts";
import { describeCheck, standingChecks } from "../../run/checks/standing.ts";
import { warningsOfInputs } from "../../run/report/gone-files.ts";
import { retentionWarning, statusOf } from "../../run/report/status.ts";
import { OPENING } from "../../time/grid.ts";
import { DAY_MS, formatInstant, type Interval } from "../../time/interval.ts";
import type { PipelineLoop } from "../schedule/pipeline-loop.ts";
import type { Calendar, PipelineSummary, RowsByDay, StateCounts } from "./shapes.ts";

const BY_URGENCY: readonly State[] = [
  "failed",
  "missing",
  "blocked",
  "running",
  "stale",
  "waiting",
  "pending",
  "outdated",
  "skipped",
  "done",
];
const TROUBLES_SHOWN = 5;

function countStates(cells: readonly Cell[]): StateCounts {
  const counts: StateCounts = {};
  for (const { state } of cells) counts[state] = (counts[state] ?? 0) + 1;
  return counts;
}

/** Days go by number, since formatting a date for each of five years of hours is slow. */
function byDay(step: Step, cells: readonly Cell[]): [string, Cell[]][] {
  const dated = cells.filter(({ index }) => index !== OPENING);
  const days = groupBy(dated, ({ interval }) => Math.floor(step.grid.zone.wallMs(interval.startMs) / DAY_MS));
  return [...days].map(([day, own]) => [formatInstant(day * DAY_MS).slice(0, 10), own]);
}

/** The end of the unbroken run of settled intervals that all steps have. A coarser step that is not due holds nothing back. */
function completeThroughMs(all: readonly [Step, Cell[]][]): number | undefined {
  const dated = all
    .filter(([step]) => !isWhole(step))
    .map(([, cells]) => cells.filter(({ index }) => index !== OPENING));
  const gaps = dated.flatMap((cells) => cells.find(({ state }) => !SETTLED.includes(state))?.interval.startMs ?? []);
  const ends = dated.flatMap((cells) => cells.at(-1)?.interval.endMs ?? []);
  const throughMs = Math.min(...gaps, Math.max(...ends));
  return dated.some((cells) => (cells[0]?.interval.startMs ?? throughMs) < throughMs) ? throughMs : undefined;
}

const summaries = new WeakMap<object, Omit<PipelineSummary, "paused" | "problem" | "revision">>();

export function summaryOf(loop: PipelineLoop): PipelineSummary {
  const planner = loop.view();
  const summary = summaries.get(planner) ?? summarise(loop);
  summaries.set(planner, summary);
  return { ...summary, paused: loop.isPaused, problem: loop.problem ?? null, revision: loop.revision };
}

function summarise(loop: PipelineLoop): Omit<PipelineSummary, "paused" | "problem" | "revision"> {
  const { pipeline, store } = loop.deployment;
  const all = [...pipeline.steps.values()].map((step): [Step, Cell[]] => [step, loop.view().shownCellsOf(step)]);
  const cells = all.flatMap(([, own]) => own);
  const losses = lossesIn(store.ledger);
  const checks = standingChecks(store.ledger, pipeline.steps.values());
  const instant = (ms: number | undefined): string | null => (ms === undefined ? null : formatInstant(ms));
  return {
    name: pipeline.name,
    timetable: pipeline.grid.timetable.expression,
    timezone: pipeline.grid.zone.name,
    completeThrough: instant(completeThroughMs(all)),
    owed: cells.filter(({ state }) => !SETTLED.includes(state)).length,
    nextDue: instant(loop.nextDueMs),
    states: countStates(cells),
    lost: sum(losses, ({ lost }) => lost),
    warnings: [
      ...all.flatMap(([step, own]) => [
        ...retentionWarning(loop.snapshot, step, own),
        ...warningsOfInputs(loop.snapshot, step),
      ]),
      ...checks.filter(({ check }) => check.isWarning).map(describeCheck),
    ],
    failingChecks: checks.filter(({ check }) => !check.isWarning).map(describeCheck),
    steps: all.map(([step, own]) => ({
      name: step.name,
      kind: step.kind,
      description: step.options.description ?? null,
      isWhole: isWhole(step),
      timezone: step.grid.zone.name,
      reads: [...new Set(step.reads.filter((read) => !read.isOwnPast).map(writtenName))],
      states: countStates(own),
      rows: sum(own, ({ entry }) => entry?.built?.rows ?? 0),
      lost: sum(losses, (loss) => (loss.step === step.name ? loss.lost : 0)),
    })),
    troubles: cells
      .filter(({ state }) => state === "failed" || state === "missing")
      .slice(0, TROUBLES_SHOWN)
      .map((cell) => statusOf(loop.snapshot, cell)),
  };
}

export function calendarOf(loop: PipelineLoop): Calendar {
  return {
    steps: [...loop.deployment.pipeline.steps.values()].map((step) => {
      const cells = loop.view().shownCellsOf(step);
      const days = byDay(step, cells).map(([day, own]) => ({
        day,
        state: BY_URGENCY.find((state) => own.some((cell) => cell.state === state)) ?? "done",
        intervals: own.length,
        start: formatInstant((own[0] as Cell).interval.startMs),
      }));
      return { name: step.name, opening: cells[0]?.index === OPENING ? cells[0].state : null, days };
    }),
  };
}

/** The rows that a source's files held, against those that are in its table now. */
export async function rowsByDay(loop: PipelineLoop, step: Step, range: Interval): Promise<RowsByDay> {
  const { warehouse, store } = loop.deployment;
  const inTable = await warehouse.use({ write: false }, async (connection) =>
    rowsInTable(connection, await store.refresh(connection), step, range),
  );
  const days = byDay(step, loop.view().shownCellsOf(step, range)).map(([day, own]) => {
    const rejected = sum(own, ({ entry }) => entry?.built?.rejected ?? 0);
    const arrived = sum(own, ({ entry }) => entry?.built?.rows ?? 0) + rejected;
    return { day, arrived, loaded: sum(own, ({ interval }) => inTable.get(interval.startMs) ?? 0), rejected };
  });
  return { days };
}
