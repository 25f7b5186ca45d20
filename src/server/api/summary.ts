import { lossesOf } from "../../accounts/losses.ts";
import { groupBy, sum } from "../../collections.ts";
import { describeCheck, standingChecks } from "../../engine/checks/standing.ts";
import { hasNothingYet } from "../../engine/lifecycle/ages.ts";
import { describeUnagreed } from "../../engine/lifecycle/tend.ts";
import { stuckRebuildsIn } from "../../engine/report/problems.ts";
import { generalWarnings, statusOf } from "../../engine/report/status.ts";
import { SETTLED, type State } from "../../plan/own-state.ts";
import type { Cell, Planner } from "../../plan/planner.ts";
import { isWhole, makesRows, type Step } from "../../project/step.ts";
import { writtenName } from "../../reads/registry.ts";
import type { PipelineLoop } from "../../runners/serve/pipeline-loop.ts";
import { nameOf } from "../../time/format.ts";
import { OPENING } from "../../time/grid.ts";
import { formatInstant, type Interval, OPENING_MS } from "../../time/interval.ts";
import { grouped, mostUrgentState, problemsOf, shownCellsOf } from "./problems.ts";
import type { PipelineSummary, StateCounts, StepSummary } from "./shapes.ts";

const TROUBLES_SHOWN = 5;

interface Tally {
  readonly step: Step;
  readonly cells: readonly Cell[];
  readonly states: StateCounts;
}

function tallyOf(planner: Planner, step: Step): Tally {
  const cells = shownCellsOf(planner, step);
  const compacted = isWhole(step) ? 0 : planner.dueCount(step) - cells.filter(({ index }) => index !== OPENING).length;
  const states: StateCounts = compacted > 0 ? { done: compacted } : {};
  for (const { state } of cells) states[state] = (states[state] ?? 0) + 1;
  return { step, cells, states };
}

/** For a whole table: the starts of the intervals whose changes it has yet to take in. One that has failed for no interval's sake is complete for none. */
function owedSince({ state, entry }: Cell): number[] {
  if (SETTLED.includes(state)) return [];
  const starts = [...(entry?.causes ?? []), ...(entry?.roots ?? [])]
    .map(({ startMs }) => startMs)
    .filter((ms) => ms !== OPENING_MS);
  return (state === "failed" || state === "missing") && (starts.length === 0 || !entry?.built) ? [OPENING_MS] : starts;
}

/** The end of the unbroken run of settled intervals that all steps have. A coarser step that is not due holds nothing back. */
function completeThroughMs(planner: Planner, all: readonly Tally[]): number | undefined {
  const dated = all.filter(({ step }) => !isWhole(step) && planner.dueCount(step) > 0);
  const gaps = dated.flatMap(
    ({ cells }) =>
      cells.find(({ index, state }) => index !== OPENING && !SETTLED.includes(state))?.interval.startMs ?? [],
  );
  const latest = dated.map(({ step }) => step.grid.at(planner.dueCount(step) - 1));
  const lengthOf = ({ startMs, endMs }: Interval): number => endMs - startMs;
  // A day on which the clocks change is as fine as any other.
  const finest = latest.filter((interval) => lengthOf(interval) <= 1.1 * Math.min(...latest.map(lengthOf)));
  const throughMs = Math.min(
    ...gaps,
    ...all.flatMap(({ step, cells }) => (isWhole(step) ? cells.flatMap(owedSince) : [])),
    ...finest.map(({ endMs }) => endMs),
  );
  return dated.some(({ step }) => step.grid.at(0).startMs < throughMs) ? throughMs : undefined;
}

function latestStartMs(planner: Planner, step: Step): number | undefined {
  const due = isWhole(step) ? 0 : planner.dueCount(step);
  return due === 0 ? undefined : step.grid.at(due - 1).startMs;
}

function instant(ms: number | undefined): string | null {
  return ms === undefined ? null : formatInstant(ms);
}

function summariseStep(loop: PipelineLoop, { step, states }: Tally): StepSummary {
  const { ledger } = loop.deployment.store;
  const { grid } = step;
  return {
    name: step.name,
    was: step.options.was ?? null,
    kind: step.kind,
    description: step.options.description ?? null,
    isWhole: isWhole(step),
    isKeyed: step.keying !== undefined,
    makesRows: makesRows(step),
    timezone: grid.zone.name,
    isInDays: [0, 1].every((index) => nameOf(grid.at(index), grid.zone).length === 10),
    latestStart: instant(latestStartMs(loop.view(), step)),
    hasOrigin: step.origin !== undefined,
    reads: [...new Set(step.reads.filter((read) => !read.isOwnPast).map(writtenName))],
    state:
      mostUrgentState((Object.keys(states) as State[]).filter((state) => state !== "skipped" || !states.done)) ??
      "pending",
    states,
    problems: grouped(problemsOf(loop, step)),
    rows: ledger.rowsOf(step.id),
    lost: sum(lossesOf(ledger, [step]), ({ lost }) => lost),
  };
}

/** All that follows from a planner. */
type Planned = Omit<PipelineSummary, "paused" | "problem" | "stall" | "isWaiting" | "ageSeconds" | "revision">;

const summaries = new WeakMap<Planner, Planned>();

export function summaryOf(loop: PipelineLoop): PipelineSummary {
  const planner = loop.view();
  const summary = summaries.get(planner) ?? summarise(loop);
  summaries.set(planner, summary);
  const { problem = null, stall = null, isWaiting, ageMs } = loop.health;
  return {
    ...summary,
    paused: loop.isPaused,
    problem,
    stall,
    isWaiting,
    ageSeconds: Math.round(ageMs / 1000),
    revision: loop.revision,
  };
}

function summarise(loop: PipelineLoop): Planned {
  const { pipeline, store } = loop.deployment;
  const planner = loop.view();
  const all = [...pipeline.steps.values()].map((step) => tallyOf(planner, step));
  const cells = all.flatMap((own) => own.cells);
  const states: StateCounts = {};
  for (const own of all)
    for (const state of Object.keys(own.states) as State[])
      states[state] = (states[state] ?? 0) + (own.states[state] ?? 0);
  const troubles = cells
    .filter(({ state }) => state === "failed" || state === "missing")
    .sort((a, b) => b.interval.endMs - a.interval.endMs);
  const latestStarts = all.flatMap(({ step }) => latestStartMs(planner, step) ?? []);
  const checks = standingChecks(store.ledger, pipeline.steps.values());
  const steps = all.map((own) => summariseStep(loop, own));
  const isDamaged = steps.some(({ problems }) => problems.some(({ kind }) => kind === "damaged"));
  return {
    name: pipeline.name,
    timetable: pipeline.grid.timetable.expression,
    timezone: pipeline.grid.zone.name,
    start: formatInstant(pipeline.grid.at(0).startMs),
    latestStart: instant(latestStarts.length === 0 ? undefined : Math.max(...latestStarts)),
    completeThrough: isDamaged ? null : instant(completeThroughMs(planner, all)),
    owed: cells.filter(({ state }) => !SETTLED.includes(state)).length,
    nextDue: instant(loop.nextDueMs),
    states,
    lost: sum(steps, ({ lost }) => lost),
    warnings: generalWarnings(loop.snapshot, all),
    hasEdits:
      states.outdated !== undefined ||
      all.some(({ step }) => describeUnagreed(loop.snapshot, [step]).length > 0 && !hasNothingYet(loop.snapshot, step)),
    failingChecks: checks.filter(({ check }) => !check.isWarning).map(describeCheck),
    steps,
    troubles: troubles.slice(0, TROUBLES_SHOWN).map((cell) => statusOf(loop.snapshot, cell)),
    troubleGroups: [...groupBy(troubles, ({ step, state }) => `${step.name} ${state}`).values()].map((own) => ({
      count: own.length,
      newest: statusOf(loop.snapshot, own[0] as Cell),
    })),
    stuckRebuilds: stuckRebuildsIn(loop.snapshot),
  };
}
