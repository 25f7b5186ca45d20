import { markHistory } from "./marks.ts";
import type { ReadKind } from "./read.ts";

/** `rows_per('step')`: the rows that have the value being redone, whenever they came. A missing interval does not hold it. */
export const perRead: ReadKind = {
  how: "per",
  call: { name: "rows_per", parameters: ["step", "by"], needsInterval: false, takesColumns: true },
  behaviour: ({ per = [] }) => ({
    extent: "table",
    needs: () => "table",
    select: (table) => table.rowsOfValue(per),
    reopens: async (change, readers) => markHistory(readers, await change.rows(), () => true),
  }),
};
