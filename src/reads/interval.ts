import { inWindow } from "../sql/clauses.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import { reachMs } from "../time/interval.ts";
import { markWindows } from "./marks.ts";
import type { Needs, ReadKind } from "./read.ts";

/** `interval_rows('step')`: the rows of the upstream's intervals that start inside the window. */
export const intervalRead: ReadKind = {
  how: "interval",
  call: {
    name: "interval_rows",
    parameters: ["step", "by", "lookback"],
    needsInterval: true,
    means: ({ by }) => by === undefined,
  },
  behaviour: (read) => ({
    extent: "window",
    sortsBy: INTERVAL_COLUMN,
    needs(at, upstream): Needs {
      const window = read.window(at);
      const [first, last] = upstream.overlapping(window);
      return { first: upstream.at(first).startMs < window.startMs ? first + 1 : first, last };
    },
    select: (table, at) => table.rows(inWindow(table.dialect, INTERVAL_COLUMN, read.window(at))),
    reopens: async (change, readers) =>
      markWindows(
        read,
        readers,
        await change.rows(),
        (window, { startMs }) => startMs >= window.startMs && startMs < reachMs(window),
      ),
  }),
};
