import { overlaps } from "../time/interval.ts";
import { markWindows } from "./marks.ts";
import type { Needs, ReadKind } from "./read.ts";

/**
 * `dependsOn` between steps with intervals: it waits for the intervals that overlap its own, and follows them.
 * A `ref` between such steps goes by the same rule but selects every row, which is why it must be allowed.
 */
export const overlapRead: ReadKind = {
  how: "overlap",
  call: {
    name: "ref",
    parameters: ["step"],
    needsInterval: false,
    means: (_, involvesWholeTable) => !involvesWholeTable,
  },
  behaviour: (read) => ({
    extent: "window",
    needs(at, upstream): Needs {
      const [first, last] = upstream.overlapping(at);
      return { first, last };
    },
    select: (table) => table.rows(),
    reopens: async (change, readers) => markWindows(read, readers, await change.rows(), overlaps),
  }),
};
