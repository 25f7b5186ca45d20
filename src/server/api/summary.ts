import { lossesIn } from "../../accounts/losses.ts";
import { groupBy, sum } from "../../collections.ts";
import { describeCheck, standingChecks } from "../../engine/checks/standing.ts";
import { shortfall } from "../../engine/execute/rebuild.ts";
import { warningsOfInputs } from "../../engine/report/gone-files.ts";
import { rowsWrittenBy, suspectedRenames } from "../../engine/report/orphans.ts";
import { describeWorkPastEnd } from "../../engine/report/past-end.ts";
import { retentionWarning, statusOf } from "../../engine/report/status.ts";
import { SETTLED, type State } from "../../plan/own-state.ts";
import type { Cell, Planner } from "../../plan/planner.ts";
import { isWhole, type Step } from "../../project/step.ts";
import { writtenName } from "../../reads/registry.ts";
import type { PipelineLoop } from "../../runners/serve/pipeline-loop.ts";
import { OPENING } from "../../time/grid.ts";
import { formatInstant } from "../../time/interval.ts";
import type { PipelineSummary, StateCounts } from "./shapes.ts";

const TROUBLES_SHOWN = 5;

/** A step's cells as the page shows them, less those in compacted ranges that are known to be done. */
interface Standing {
  readonly step: Step;
  readonly cells: readonly Cell[];
  readonly states: StateCounts;
  readonly rows: number;
}

function standingOf(planner: Planner, step: Step): Standing {
  const { ledger, rebuilds } = planner.snapshot;
  const all = rebuilds.has(step.id) ? planner.cellsOf(step) : planner.openCellsOf(step);
  const cells = all.flatMap((cell) => (cell.isHidden ? [] : planner.asShown(cell)));
  const resting = isWhole(step) ? 0 : planner.dueCount(step) - all.filter(({ index }) => index !== OPENING).length;
  const states: StateCounts = resting > 0 ? { done: resting } : {};
  for (const { state } of cells) states[state] = (states[state] ?? 0) + 1;
  return { step, cells, states, rows: rowsWrittenBy(ledger, step.id) };
}

/** The end of the unbroken run of settled intervals that all steps have. A coarser step that is not due holds nothing back. */
function completeThroughMs(planner: Planner, all: readonly Standing[]): number | undefined {
  const dated = all.filter(({ step }) => !isWhole(step) && planner.dueCount(step) > 0);
  const gaps = dated.flatMap(
    ({ cells }) =>
      cells.find(({ index, state }) => index !== OPENING && !SETTLED.includes(state))?.interval.startMs ?? [],
  );
  const throughMs = Math.min(
    ...gaps,
    Math.max(...dated.map(({ step }) => step.grid.at(planner.dueCount(step) - 1).endMs)),
  );
  return dated.some(({ step }) => step.grid.at(0).startMs < throughMs) ? throughMs : undefined;
}

function stuckRebuildsIn({ snapshot }: PipelineLoop): PipelineSummary["stuckRebuilds"] {
  return [...snapshot.pipeline.steps.values()].flatMap((step) => {
    const isBegun = snapshot.rebuilds.has(step.id) && snapshot.isRebuildUnderWay(step);
    const isHeld =
      isBegun &&
      !snapshot
        .planner()
        .openCellsOf(step)
        .some(({ state }) => state === "outdated" || state === "running");
    const reason = isHeld ? shortfall(snapshot, step, false) : undefined;
    return reason === undefined
      ? []
      : { step: step.name, reason, lossWouldEndIt: shortfall(snapshot, step, true) === undefined };
  });
}

const summaries = new WeakMap<object, Omit<PipelineSummary, "paused" | "problem" | "revision">>();

export function summaryOf(loop: PipelineLoop): PipelineSummary {
  const planner = loop.view();
  const summary = summaries.get(planner) ?? summarise(loop);
  summaries.set(planner, summary);
  return { ...summary, paused: loop.isPaused, problem: loop.health.problem ?? null, revision: loop.revision };
}

function summarise(loop: PipelineLoop): Omit<PipelineSummary, "paused" | "problem" | "revision"> {
  const { pipeline, store } = loop.deployment;
  const planner = loop.view();
  const all = [...pipeline.steps.values()].map((step) => standingOf(planner, step));
  const cells = all.flatMap((own) => own.cells);
  const states: StateCounts = {};
  for (const own of all)
    for (const state of Object.keys(own.states) as State[])
      states[state] = (states[state] ?? 0) + (own.states[state] ?? 0);
  const troubles = cells
    .filter(({ state }) => state === "failed" || state === "missing")
    .sort((a, b) => b.interval.endMs - a.interval.endMs);
  const latestStarts = all.flatMap(({ step }) =>
    isWhole(step) || planner.dueCount(step) === 0 ? [] : step.grid.at(planner.dueCount(step) - 1).startMs,
  );
  const losses = lossesIn(store.ledger);
  const checks = standingChecks(store.ledger, pipeline.steps.values());
  const instant = (ms: number | undefined): string | null => (ms === undefined ? null : formatInstant(ms));
  return {
    name: pipeline.name,
    timetable: pipeline.grid.timetable.expression,
    timezone: pipeline.grid.zone.name,
    start: formatInstant(pipeline.grid.at(0).startMs),
    latestStart: instant(latestStarts.length === 0 ? undefined : Math.max(...latestStarts)),
    completeThrough: instant(completeThroughMs(planner, all)),
    owed: cells.filter(({ state }) => !SETTLED.includes(state)).length,
    nextDue: instant(loop.nextDueMs),
    states,
    lost: sum(losses, ({ lost }) => lost),
    warnings: [
      ...all.flatMap(({ step, cells: own }) => [
        ...retentionWarning(loop.snapshot, step, own),
        ...warningsOfInputs(loop.snapshot, step),
      ]),
      ...checks.filter(({ check }) => check.isWarning).map(describeCheck),
      ...describeWorkPastEnd(pipeline, store.ledger),
      ...suspectedRenames(pipeline, store.ledger).map(({ message }) => message),
    ],
    failingChecks: checks.filter(({ check }) => !check.isWarning).map(describeCheck),
    steps: all.map(({ step, states: own, rows }) => ({
      name: step.name,
      kind: step.kind,
      description: step.options.description ?? null,
      isWhole: isWhole(step),
      timezone: step.grid.zone.name,
      hasOrigin: step.origin !== undefined,
      reads: [...new Set(step.reads.filter((read) => !read.isOwnPast).map(writtenName))],
      states: own,
      rows,
      lost: sum(losses, (loss) => (loss.step === step.name ? loss.lost : 0)),
    })),
    troubles: troubles.slice(0, TROUBLES_SHOWN).map((cell) => statusOf(loop.snapshot, cell)),
    troubleGroups: [...groupBy(troubles, ({ step, state }) => `${step.name} ${state}`).values()].map((own) => ({
      count: own.length,
      newest: statusOf(loop.snapshot, own[0] as Cell),
    })),
    stuckRebuilds: stuckRebuildsIn(loop),
  };
}
