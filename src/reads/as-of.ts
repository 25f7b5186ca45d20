import type { Mark } from "../ledger/causes.ts";
import { type Grid, OPENING } from "../time/grid.ts";
import { type Interval, OPENING_MS, reachMs } from "../time/interval.ts";
import { markEach, markHistory } from "./marks.ts";
import type { ReadKind } from "./read.ts";

/** The index of the last upstream interval to have ended by an instant; below `OPENING` if none has. */
function lastEndedBy(grid: Grid, instantMs: number): number {
  return grid.at(OPENING).endMs > instantMs ? OPENING - 1 : grid.countEndedBy(instantMs) - 1;
}

/** `rows_as_of('step')`: the table as it would be if only the intervals that have ended by then had run. */
export const asOfRead: ReadKind = {
  how: "asOf",
  call: { name: "rows_as_of", parameters: ["step"], needsInterval: true },
  behaviour: () => ({
    extent: "history",
    // A delivery that is set aside now may have been the kept row at the time.
    followsDeliveries: true,
    needs: (at, upstream) => ({ first: OPENING, last: lastEndedBy(upstream, at.endMs) }),
    select(table, at): string {
      const last = lastEndedBy(table.grid, at.endMs);
      return table.rowsKeptBefore(last < OPENING ? OPENING_MS : reachMs(table.grid.at(last)));
    },
    async reopens(change, readers): Promise<Mark[]> {
      const marks = markHistory(readers, change.deliveries, (at, changed) => changed.endMs <= at.endMs);
      const outranked = marks.length === 0 ? undefined : await change.outranked?.();
      if (outranked === undefined || outranked.size === 0) return marks;
      // A changed row matters from the end of its own interval, until the end of the one that outranked it.
      const stands = (at: Interval, changed: Interval): boolean =>
        changed.endMs <= at.endMs && at.endMs < (outranked.get(changed.startMs)?.endMs ?? Number.POSITIVE_INFINITY);
      return markEach(readers, (at) => change.deliveries.filter((changed) => stands(at, changed)));
    },
  }),
};
