import { markHistory } from "./marks.ts";
import type { ReadKind } from "./read.ts";

/** `ref('step')` from or of a whole table: every row. It sums up what is there, so a missing interval does not hold it. */
export const wholeRead: ReadKind = {
  how: "whole",
  call: {
    name: "ref",
    parameters: ["step"],
    needsInterval: false,
    means: (_, involvesWholeTable) => involvesWholeTable,
  },
  behaviour: () => ({
    extent: "table",
    needs: () => "table",
    select: (table) => table.rows(),
    reopens: async (change, readers) => markHistory(readers, await change.rows(), () => true),
  }),
};
