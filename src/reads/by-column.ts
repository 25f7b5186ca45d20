import { bisect } from "../collections.ts";
import { MAX_ROOTS, type Mark, mergeCauses } from "../ledger/causes.ts";
import type { ReadRecord } from "../ledger/records.ts";
import { valueInWindow } from "../sql/clauses.ts";
import type { Column } from "../sql/column.ts";
import { demandTimeColumn } from "../sql/columns.ts";
import { type Interval, OPENING_MS, reachMs } from "../time/interval.ts";
import { markEach, markHistory } from "./marks.ts";
import type { Needs, ReadBase, Readers, ReadKind, ValueChange } from "./read.ts";

function greatestDivisor(a: number, b: number): number {
  return b === 0 ? a : greatestDivisor(b, a % b);
}

/** The widest bucket of time that no reader's window cuts through: a day for days in UTC, an hour for days in Berlin. */
function bucketMsOf(read: ReadBase, readers: Readers): number {
  let bucketMs = 0;
  for (const entry of readers.intervals()) {
    const { startMs, endMs } = read.window(entry);
    bucketMs = greatestDivisor(
      greatestDivisor(bucketMs, Math.abs(endMs)),
      startMs === OPENING_MS ? 0 : Math.abs(startMs),
    );
  }
  return bucketMs || 1;
}

function markByValue(read: ReadBase, readers: Readers, changes: readonly ValueChange[]): Mark[] {
  const sorted = changes.toSorted((a, b) => a.values.startMs - b.values.startMs);
  const firstWhere = (test: (values: Interval) => boolean): number =>
    bisect(sorted.length, (at) => test((sorted[at] as ValueChange).values));
  // A NULL sorts before all time. Some interval must run to report it: the opening one, or else the newest.
  const undated = readers.canOpen
    ? []
    : sorted
        .slice(
          0,
          firstWhere(({ startMs }) => startMs >= OPENING_MS),
        )
        .filter(({ cause }) => cause.added > 0);
  const newestMs = readers.intervals().reduce((most, { startMs }) => Math.max(most, startMs), OPENING_MS);
  return markEach(readers, (entry) => {
    const window = read.window(entry);
    const inside = sorted.slice(
      window.startMs === OPENING_MS ? 0 : firstWhere((values) => reachMs(values) > window.startMs),
      firstWhere(({ startMs }) => startMs >= window.endMs),
    );
    if (entry.startMs === newestMs) inside.push(...undated.slice(0, MAX_ROOTS));
    return mergeCauses(inside.map(({ cause }) => cause)).map((cause) =>
      cause.kind === "rows" && cause.removed === 0 && cause.startMs >= entry.endMs ? { ...cause, kind: "late" } : cause,
    );
  });
}

export function byColumnOf(table: { readonly columns: readonly Column[] }, read: ReadRecord): Column {
  const complaint = `by='${read.by}' names no date or timestamp column of "${(read.via ?? read).step}".`;
  return demandTimeColumn(table.columns, read.by ?? "", "no_column", complaint);
}

/** `interval_rows('step', by='column')`: the rows whose column falls in the window, whenever they arrived. */
export const byColumnRead: ReadKind = {
  how: "by",
  call: {
    name: "interval_rows",
    parameters: ["step", "by", "lookback"],
    needsInterval: true,
    means: ({ by }) => by !== undefined,
  },
  behaviour: (read) => ({
    extent: "window",
    sortsBy: read.by,
    // Most rows arrive in the interval that they belong to. Those that come later reopen it.
    needs(at, upstream): Needs {
      const [first, last] = upstream.overlapping(read.window(at));
      return { first, last };
    },
    select: (table, at) =>
      table.rows(valueInWindow(table.dialect, byColumnOf(table, read), read.zone.name, read.window(at))),
    // The changed rows lack a view's column, so only a reader that has said how it is made can be spared.
    reopens: async (change, readers) =>
      read.via === undefined
        ? markByValue(read, readers, await change.values(read.by ?? "", read.zone, bucketMsOf(read, readers)))
        : markHistory(readers, await change.rows(), () => true),
  }),
};
