// A pipeline's problems as the page has them. Every view takes them from here, so none can look healthier than another.

import { cached, groupBy } from "../../collections.ts";
import { tableChecksDue } from "../../engine/checks/table-checks.ts";
import {
  type Problem,
  type ProblemKind,
  partialTablesIn,
  problemsIn,
  stuckRebuildsIn,
} from "../../engine/report/problems.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { State } from "../../plan/own-state.ts";
import type { Cell, Planner } from "../../plan/planner.ts";
import { stepNamed } from "../../project/graph.ts";
import { intervalHolding, isWhole, type Step } from "../../project/step.ts";
import type { PipelineLoop } from "../../runners/serve/pipeline-loop.ts";
import { ALL_TIME, boundsOf, formatInstant, type Interval, OPENING_MS, reachMs } from "../../time/interval.ts";
import { lastApplyOf } from "../jobs/record.ts";
import type { JobRequest, JobView, ProblemView } from "./shapes.ts";

const BY_URGENCY: readonly ProblemKind[] = [
  "lost",
  "damaged",
  "failed",
  "missing",
  "check",
  "rebuild",
  "upkeep",
  "blocked",
  "edit",
  "partial",
  "refetch",
  "rejected",
  "drift",
];

const STATES_BY_URGENCY: readonly State[] = [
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
  "expired",
];

export function mostUrgentState(states: Iterable<State>): State | undefined {
  const found = new Set(states);
  return STATES_BY_URGENCY.find((state) => found.has(state));
}

/** A step's cells as the page shows them, less those in compacted ranges that are known to be done. */
export function shownCellsOf(planner: Planner, step: Step): Cell[] {
  const all = planner.snapshot.rebuilds.has(step.id) ? planner.cellsOf(step) : planner.openCellsOf(step);
  return all.flatMap((cell) => (cell.isHidden && cell.state !== "failed" ? [] : planner.asShown(cell)));
}

/** The range of one interval, as an action takes it. The opening interval has none, and nor has a whole table. */
export function rangeOfAction(interval: Interval): Pick<JobRequest, "from" | "to"> {
  return interval.startMs === OPENING_MS
    ? {}
    : { from: formatInstant(interval.startMs), to: formatInstant(reachMs(interval)) };
}

/** The action that lets an interval give up its rows, if that is what its reason asks for. */
export function allowingLoss(step: Step, interval: Interval, reason: string): JobRequest | undefined {
  if (!reason.includes("--allow-loss") || /--rebuild \S+ --allow-loss/.test(reason)) return undefined;
  // Not a re-run, which would also apply an edit that is waiting.
  return { action: "backfill", step: step.name, ...rangeOfAction(interval), allowLoss: true };
}

/** A problem, with the start of its interval. That is absent for one of the step as a whole. */
export interface PlacedProblem {
  readonly startMs: number | undefined;
  readonly view: ProblemView;
}

function placed(step: Step, { kind, check, isWarning = false, reason, startMs }: Problem): PlacedProblem {
  const interval = intervalHolding(step, kind === "lost" ? Math.min(startMs, step.grid.limitMs - 1) : startMs);
  const isOfStep =
    !isWhole(step) && startMs === ALL_TIME.startMs && ["check", "damaged", "rebuild", "upkeep"].includes(kind);
  const start = isOfStep ? null : (boundsOf(interval).start ?? "opening");
  const action = kind === "failed" ? allowingLoss(step, interval, reason) : undefined;
  return {
    startMs: isOfStep ? undefined : interval.startMs,
    view: { kind, isWarning, check: check ?? null, count: 1, start, reason, action: action ?? null },
  };
}

/** The scheduler redoes an interval that failed under an edit by its earlier definition, and it then looks only outdated. */
function failedEditsIn(ledger: Ledger, cells: readonly Cell[]): Problem[] {
  const jobs = new Map<Step, JobView | undefined>();
  return cells.flatMap(({ step, state, interval }) => {
    const { troubles = [], error } =
      (state === "outdated" && cached(jobs, step, () => lastApplyOf(ledger, step.name))) || {};
    const reason = `it keeps its earlier definition, as applying the changes failed: ${error}`;
    return troubles.some((each) => each.step === step.name && each.start === boundsOf(interval).start)
      ? { step: step.name, startMs: interval.startMs, kind: "edit", isWarning: true, reason }
      : [];
  });
}

/** A check that was edited has no result, though it may have failed before. A scheduler that runs makes it at once. */
function unmadeChecksIn({ snapshot, isPaused, health }: PipelineLoop): Problem[] {
  const steps = isPaused || health.problem !== undefined ? [...snapshot.pipeline.steps.values()] : [];
  return steps.flatMap((step) =>
    tableChecksDue(snapshot, step, false).map(
      ({ name }): Problem => ({
        step: step.name,
        startMs: ALL_TIME.startMs,
        kind: "check",
        check: name,
        isWarning: true,
        reason: `"${name}" has not been made on the rows that are there now`,
      }),
    ),
  );
}

function find(loop: PipelineLoop): Map<string, PlacedProblem[]> {
  const { snapshot, upkeepFaults } = loop;
  const { pipeline } = loop.deployment;
  const cells = [...pipeline.steps.values()].flatMap((step) => shownCellsOf(loop.view(), step));
  const all = [
    ...problemsIn(snapshot, cells),
    ...partialTablesIn(snapshot, cells),
    ...failedEditsIn(snapshot.ledger, cells),
    ...unmadeChecksIn(loop),
  ].flatMap((problem) => {
    const step = pipeline.steps.get(problem.step);
    return step === undefined ? [] : { step: step.name, ...placed(step, problem) };
  });
  const whole = { startMs: ALL_TIME.startMs };
  for (const { step, error } of upkeepFaults)
    all.push({ step: step.name, ...placed(step, { ...whole, step: step.name, kind: "upkeep", reason: error }) });
  for (const { step, reason, lossWouldEndIt } of stuckRebuildsIn(snapshot)) {
    const why = `its rebuild waits, and readers still see the old table: ${reason}`;
    const { startMs, view } = placed(stepNamed(pipeline, step), { ...whole, step, kind: "rebuild", reason: why });
    all.push({
      step,
      startMs,
      view: { ...view, action: lossWouldEndIt ? { action: "apply-changes", step, allowLoss: true } : null },
    });
  }
  const rankOf = ({ view }: PlacedProblem): number =>
    BY_URGENCY.indexOf(view.kind) + (view.isWarning ? BY_URGENCY.length : 0);
  all.sort((a, b) => rankOf(a) - rankOf(b) || (b.startMs ?? 0) - (a.startMs ?? 0));
  return groupBy(all, ({ step }) => step);
}

const found = new WeakMap<Planner, Map<string, PlacedProblem[]>>();

/** A step's problems: the most urgent kind first, and within a kind the newest. */
export function problemsOf(loop: PipelineLoop, step: Step): readonly PlacedProblem[] {
  const planner = loop.view();
  const all = found.get(planner) ?? find(loop);
  found.set(planner, all);
  return all.get(step.name) ?? [];
}

/** The newest of each kind and check stands for them all. */
export function grouped(problems: readonly PlacedProblem[]): ProblemView[] {
  return [...groupBy(problems, ({ view }) => `${view.kind} ${view.check}`).values()].flatMap(([newest, ...others]) =>
    newest === undefined ? [] : { ...newest.view, count: others.length + 1 },
  );
}

/** Gives the problems of some of a step's intervals, by their starts, in the same order. */
export function problemFinder(loop: PipelineLoop, step: Step): (starts: readonly number[]) => ProblemView[] {
  const all = problemsOf(loop, step).map((problem, rank) => ({ ...problem, rank }));
  const byStart = groupBy(all, ({ startMs }) => startMs);
  return (starts) => grouped(starts.flatMap((startMs) => byStart.get(startMs) ?? []).sort((a, b) => a.rank - b.rank));
}
