import { cached } from "../collections.ts";
import type { CompactedRange } from "../ledger/compacted.ts";
import type { Step } from "../project/step.ts";
import type { Grid } from "../time/grid.ts";

/** Indexes of a step's intervals: `from` is among them, and `to` is not. */
export interface IndexRange {
  readonly from: number;
  readonly to: number;
}

/** A pipeline's steps mostly share a grid, and have compacted ranges with the same bounds. */
const places = new WeakMap<Grid, Map<string, IndexRange | undefined>>();

/** Where a compacted range lies on a grid, if each of its intervals is one of the grid's. */
export function placeOnGrid(compacted: CompactedRange, grid: Grid): IndexRange | undefined {
  const known = places.get(grid) ?? new Map<string, IndexRange | undefined>();
  places.set(grid, known);
  return cached(known, compacted.layout, () => findPlace(compacted, grid));
}

function findPlace(compacted: CompactedRange, grid: Grid): IndexRange | undefined {
  const from = grid.indexOf(compacted.startMs);
  let [to, startMs, fits] = [from, compacted.startMs, grid.at(from).startMs === compacted.startMs];
  for (const [lengthMs, count] of compacted.record.lengths) {
    for (const last = to + count; fits && to < last; to++) {
      startMs += lengthMs;
      fits = grid.at(to).endMs === startMs;
    }
  }
  return fits ? { from, to } : undefined;
}

/** Where a compacted range lies, if the step would build it just so now. Only a change in its files can then make work there. */
export function doneRange(compacted: CompactedRange, step: Step): IndexRange | undefined {
  return compacted.record.definition === step.definition ? placeOnGrid(compacted, step.grid) : undefined;
}
