import { cached } from "../collections.ts";
import type { Stretch } from "../ledger/stretch.ts";
import type { Step } from "../project/step.ts";
import type { Grid } from "../time/grid.ts";

/** Indexes of a step's intervals: `from` is among them, and `to` is not. */
export interface IndexRange {
  readonly from: number;
  readonly to: number;
}

/** A pipeline's steps mostly share a grid, and have stretches with the same bounds. */
const places = new WeakMap<Grid, Map<string, IndexRange | undefined>>();

/** Where a stretch lies on a grid, if each of its intervals is one of the grid's. */
export function placeOnGrid(stretch: Stretch, grid: Grid): IndexRange | undefined {
  const known = places.get(grid) ?? new Map<string, IndexRange | undefined>();
  places.set(grid, known);
  return cached(known, stretch.layout, () => findPlace(stretch, grid));
}

function findPlace(stretch: Stretch, grid: Grid): IndexRange | undefined {
  const from = grid.indexOf(stretch.startMs);
  let [to, startMs, fits] = [from, stretch.startMs, grid.at(from).startMs === stretch.startMs];
  for (const [lengthMs, count] of stretch.record.lengths) {
    for (const last = to + count; fits && to < last; to++) {
      startMs += lengthMs;
      fits = grid.at(to).endMs === startMs;
    }
  }
  return fits ? { from, to } : undefined;
}

/** Where a stretch lies, if the step would build it just so now. Only a change in its files can then make work there. */
export function restingRange(stretch: Stretch, step: Step): IndexRange | undefined {
  return stretch.record.definition === step.definition ? placeOnGrid(stretch, step.grid) : undefined;
}
