import { INTERVAL_COLUMN } from "../sql/text.ts";
import { type Grid, OPENING } from "../time/grid.ts";
import { reachMs } from "../time/interval.ts";
import { markHistory } from "./marks.ts";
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
      if (last < OPENING) return table.rowsKeptAmong("false");
      return table.rowsKeptAmong(`${INTERVAL_COLUMN} < ${table.dialect.instant(reachMs(table.grid.at(last)))}`);
    },
    reopens: async (change, readers) =>
      markHistory(readers, change.deliveries, (at, changed) => changed.endMs <= at.endMs),
  }),
};
