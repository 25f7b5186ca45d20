import type { Mark } from "../ledger/causes.ts";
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
    async reopens(change, readers): Promise<Mark[]> {
      const due = await change.makeDue(readers.id, per);
      if (due === "none") return [];
      const marks = markHistory(readers, await change.rows(), () => true);
      return due === "all" ? marks : marks.map((mark) => ({ ...mark, valuesDue: due }));
    },
  }),
};
