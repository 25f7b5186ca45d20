import type { Stretch } from "../ledger/stretch.ts";
import type { Step } from "../project/step.ts";
import type { Grid } from "../time/grid.ts";

/** Indexes of a step's intervals: `from` is among them, and `to` is not. */
export interface IndexRange {
  readonly from: number;
  readonly to: number;
}

const places = new WeakMap<Stretch, { readonly grid: Grid; readonly range: IndexRange | undefined }>();

/** Where a stretch lies on a grid, if each of its intervals is one of the grid's. */
export function placeOnGrid(stretch: Stretch, grid: Grid): IndexRange | undefined {
  const known = places.get(stretch);
  if (known?.grid === grid) return known.range;
  const from = grid.indexOf(stretch.startMs);
  let [to, startMs, fits] = [from, stretch.startMs, grid.at(from).startMs === stretch.startMs];
  for (const [lengthMs, count] of stretch.record.lengths) {
    for (const last = to + count; fits && to < last; to++) {
      startMs += lengthMs;
      fits = grid.at(to).endMs === startMs;
    }
  }
  const range = fits ? { from, to } : undefined;
  places.set(stretch, { grid, range });
  return range;
}

/** Where a stretch lies, if the step would build it just so now. Only a change in its files can then make work there. */
export function restingRange(stretch: Stretch, step: Step): IndexRange | undefined {
  return stretch.record.definition === step.definition ? placeOnGrid(stretch, step.grid) : undefined;
}
