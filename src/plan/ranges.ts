import { refusal } from "../errors.ts";
import { isWhole, type Pipeline } from "../project/step.ts";
import { formatLocal } from "../time/format.ts";
import { type Bounds, boundsOf, describeInterval, type Interval, startsInside } from "../time/interval.ts";
import { beginningMs, parseMoment, type RangeOptions, resolveRange } from "../time/range.ts";
import { dueCount } from "./due.ts";

/** Counting further ahead than this tells a user nothing more. */
const MOST_NOT_DUE = 100_000;

/** A range as it was resolved, with the number of the pipeline's intervals in it. */
export interface ResolvedRange extends Bounds {
  readonly pipeline: string;
  readonly due: number;
  readonly notDue: number;
}

export function rangeFor(pipeline: Pipeline, options: RangeOptions): Interval {
  return resolveRange(options, pipeline.grid.zone);
}

/** Counts by the finest timetable among the steps. */
function measureRange(pipeline: Pipeline, range: Interval, nowMs: number): ResolvedRange {
  const counts = [...pipeline.steps.values()]
    .filter((step) => !isWhole(step))
    .map((step) => {
      const { grid } = step;
      const endMs = Math.min(range.endMs, grid.limitMs);
      const first = grid.ticksBefore(Math.min(range.startMs, endMs));
      const due = Math.max(0, Math.min(dueCount(step, nowMs), grid.ticksBefore(Math.min(endMs, nowMs + 1))) - first);
      let notDue = 0;
      while (notDue < MOST_NOT_DUE && grid.at(first + due + notDue).startMs < endMs) notDue++;
      return { due, notDue };
    });
  const [finest = { due: 1, notDue: 0 }] = counts.sort((a, b) => b.due + b.notDue - a.due - a.notDue);
  return { pipeline: pipeline.name, ...boundsOf(range), ...finest };
}

/** A range in which no pipeline has an interval is a mistake, and must not pass for a success. */
export function demandIntervals(
  pipelines: readonly [Pipeline, ...Pipeline[]],
  options: RangeOptions,
  nowMs: number,
): ResolvedRange[] {
  const ranges = pipelines.map((pipeline) => measureRange(pipeline, rangeFor(pipeline, options), nowMs));
  if (ranges.some(({ due, notDue }) => due + notDue > 0)) return ranges;
  const [{ grid, name }] = pipelines;
  const range = rangeFor(pipelines[0], options);
  const firstMs = grid.at(0).startMs;
  const at = (ms: number): string => formatLocal(ms, grid.zone);
  const why =
    range.endMs <= firstMs
      ? `its first starts at ${at(firstMs)}`
      : range.startMs >= grid.limitMs
        ? `it ends at ${at(grid.limitMs)}`
        : `the nearest start at ${at(grid.holding(range.startMs).startMs)} and ${at(grid.at(grid.indexOf(range.startMs) + 1).startMs)}`;
  throw refusal(
    "empty_range",
    `No interval of "${name}" starts inside ${describeInterval(range)}: ${why}.`,
    "A range takes the intervals that start inside it.",
  );
}

/** The start of the interval that a user names. */
export function startNamed(pipeline: Pipeline, name: string | Date, range?: Interval): number {
  const startMs = beginningMs(parseMoment(name), pipeline.grid.zone);
  const grids = [
    pipeline.grid,
    ...[...pipeline.steps.values()].filter((step) => !isWhole(step)).map((step) => step.grid),
  ];
  const isStart = grids.some((grid) => grid.holding(startMs).startMs === startMs);
  if (isStart && (range === undefined || startsInside({ startMs, endMs: startMs }, range))) return startMs;
  throw refusal(
    "no_interval",
    `No interval of "${pipeline.name}"${range ? " in the range" : ""} starts at ${String(name)}.`,
    "An interval is named by its start.",
  );
}
