import { groupBy, sum } from "../../collections.ts";
import { present } from "../../errors.ts";
import type { State } from "../../plan/own-state.ts";
import { intervalAt, type Step } from "../../project/step.ts";
import type { PipelineLoop } from "../../runners/serve/pipeline-loop.ts";
import { OPENING } from "../../time/grid.ts";
import { DAY_MS, formatInstant, type Interval } from "../../time/interval.ts";
import { mostUrgentState, problemFinder } from "./problems.ts";
import type { Calendar, Standing } from "./shapes.ts";

/** Days go by number, since formatting a date for each of five years of hours is slow. */
export function byDay(step: Step, indexes: readonly number[]): [string, number[]][] {
  const { grid } = step;
  const dated = indexes.filter((index) => index !== OPENING);
  const days = groupBy(dated, (index) => Math.floor(grid.zone.wallMs(grid.at(index).startMs) / DAY_MS));
  return [...days].map(([day, own]) => [formatInstant(day * DAY_MS).slice(0, 10), own]);
}

/** Gives how some of a step's intervals stand, taken together. */
export function standingFinder(loop: PipelineLoop, step: Step): (indexes: readonly number[]) => Standing {
  const planner = loop.view();
  const { ledger, rebuilds } = planner.snapshot;
  const problemsAt = problemFinder(loop, step);
  const stateAt = (index: number): State =>
    planner.isCompactedAndDone(step, index) && !rebuilds.has(step.id)
      ? "done"
      : planner.asShown(present(planner.cell(step, index), "the cell")).state;
  // Looking up an entry may unpack its range, so that is spared where it can tell nothing.
  const hasRejects = ledger.record(step.id)?.hasRejects === true;
  return (indexes) => {
    const intervals = indexes.map((index) => intervalAt(step, index));
    const starts = intervals.map(({ startMs }) => startMs);
    return {
      state: mostUrgentState(indexes.map(stateAt)) ?? "done",
      problems: problemsAt(starts),
      rejected: hasRejects ? sum(starts, (startMs) => ledger.entry(step.id, startMs)?.built?.rejected ?? 0) : 0,
      isSealed: intervals.every((interval) => planner.sealAt(step, interval) !== undefined),
    };
  };
}

/** `rangeOf` gives the days to show, as a step's own zone has them. */
export function calendarOf(loop: PipelineLoop, only: string | undefined, rangeOf: (step: Step) => Interval): Calendar {
  const planner = loop.view();
  return {
    steps: [...loop.deployment.pipeline.steps.values()]
      .filter(({ name }) => name === (only ?? name))
      .map((step) => {
        const standingOf = standingFinder(loop, step);
        const days = byDay(step, planner.indexesOf(step, rangeOf(step))).map(([day, own]) => ({
          day,
          ...standingOf(own),
          intervals: own.length,
          start: formatInstant(step.grid.at(own[0] as number).startMs),
        }));
        const opening = planner.cell(step, OPENING)?.isHidden === false ? standingOf([OPENING]) : undefined;
        return { name: step.name, opening: opening?.state ?? null, openingProblems: opening?.problems ?? [], days };
      }),
  };
}
