import { bisect } from "../collections.ts";
import { MAX_ROOTS, type Mark } from "../ledger/causes.ts";
import type { Cause } from "../ledger/records.ts";
import { DAY_MS, FOREVER_MS, type Interval } from "../time/interval.ts";
import type { ChangeSet, ReadBase, Readers } from "./read.ts";

/** Marks each interval for which `causesFor` finds a cause. `mayReach` lets it pass over spans in which none has one. */
export function markEach(
  readers: Readers,
  causesFor: (at: Interval) => readonly Cause[],
  mayReach?: (span: Interval) => boolean,
): Mark[] {
  return readers.intervals(mayReach).flatMap((entry) => {
    const causes = causesFor(entry).slice(0, MAX_ROOTS);
    return causes.length === 0 ? [] : [{ id: readers.id, startMs: entry.startMs, causes }];
  });
}

function byStart(changes: readonly Cause[]): Cause[] {
  return changes.toSorted((a, b) => a.startMs - b.startMs);
}

function isEverything(change: Cause): boolean {
  return change.endMs === FOREVER_MS;
}

/** For a read of a window. `reaches` says whether a changed interval is among those that the window reads. */
export function markWindows(
  read: ReadBase,
  readers: Readers,
  changes: readonly Cause[],
  reaches: (window: Interval, changed: Interval) => boolean,
): Mark[] {
  if (changes.length === 0) return [];
  const sorted = byStart(changes);
  const causesFor = (at: Interval): Cause[] => {
    const window = read.window(at);
    const from = Math.max(0, bisect(sorted.length, (place) => (sorted[place] as Cause).startMs >= window.startMs) - 1);
    return sorted.slice(from, from + MAX_ROOTS + 1).filter((change) => isEverything(change) || reaches(window, change));
  };
  const fromMs = (sorted[0] as Cause).startMs;
  const toMs = sorted.reduce((latest, { endMs }) => Math.max(latest, endMs), fromMs);
  // A lookback of days or months is not the same length for every interval.
  return markEach(readers, causesFor, (span) => span.endMs >= fromMs && read.window(span).startMs - DAY_MS <= toMs);
}

/** For a read of all that came before. A change on 1 March reaches every later interval, so only the earliest matter, and a span that it does not reach the end of has none. */
export function markHistory(
  readers: Readers,
  changes: readonly Cause[],
  reaches: (at: Interval, changed: Interval) => boolean,
): Mark[] {
  const earliest = byStart(changes).slice(0, MAX_ROOTS);
  if (earliest.length === 0) return [];
  const causesFor = (at: Interval): Cause[] => earliest.filter((change) => isEverything(change) || reaches(at, change));
  return markEach(readers, causesFor, (span) => causesFor({ startMs: span.endMs, endMs: span.endMs }).length > 0);
}

/** A change that is known only by its intervals. `valuesOf` says where the values of an interval's rows may lie. */
export function changeOfIntervals(
  causes: readonly Cause[],
  valuesOf: (cause: Cause) => Interval = (cause) => cause,
): ChangeSet {
  return {
    deliveries: causes,
    rows: async () => causes,
    values: async () => causes.map((cause) => ({ values: valuesOf(cause), cause })),
  };
}
