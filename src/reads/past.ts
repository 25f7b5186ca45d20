import type { Mark } from "../ledger/causes.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import { OPENING } from "../time/grid.ts";
import { markHistory } from "./marks.ts";
import type { ReadKind } from "./read.ts";

/** `{{ this }}` with `dependsOnPast`: the step's own earlier intervals. */
export const pastRead: ReadKind = {
  how: "past",
  behaviour: () => ({
    extent: "history",
    isOwnPast: true,
    needs: (at, own) => ({ first: OPENING, last: own.indexOf(at.startMs) - 1 }),
    select: (table, at) => table.rows(`${INTERVAL_COLUMN} < ${table.dialect.instant(at.startMs)}`),
    async reopens(change, readers): Promise<Mark[]> {
      // An interval that ran with no rows still turns is_incremental() on for the next.
      const changes = [...(await change.rows()), ...change.deliveries.filter(({ kind }) => kind === "ran")];
      return markHistory(readers, changes, (at, changed) => changed.startMs < at.startMs);
    },
  }),
};
