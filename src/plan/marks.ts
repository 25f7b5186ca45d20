import { bisect } from "../collections.ts";
import type { Cause, Entry, Ledger } from "../ledger/records.ts";
import type { Read } from "../project/step.ts";
import { ALL_TIME, type Interval, OPENING_MS } from "../time/interval.ts";
import { zoneNamed } from "../time/zone.ts";
import { reaches, windowOf } from "./windows.ts";

/** Enough to explain an interval's staleness; one is enough to have it redone. */
const MAX_CAUSES = 4;

/** The entries that were built, or are being built, by one read of an upstream step. */
export interface Subscriber {
  readonly key: string;
  readonly read: Read;
  readonly zone: string;
  readonly entries: readonly Entry[];
  /** An export has no opening interval. */
  readonly canOpen: boolean;
}

export interface Mark {
  readonly key: string;
  readonly startMs: number;
  readonly causes: readonly Cause[];
}

/** Changed rows whose `by` value lies in one bucket of time. */
export interface ValueChange {
  readonly valueMs: number;
  readonly cause: Cause;
}

/** Who must hear of a write to `key`. An interval with no entry need not: it will read afresh. */
export function subscribersOf(ledger: Ledger, key: string): Subscriber[] {
  const subscribers: Subscriber[] = [];
  for (const [reader, record] of ledger.records) {
    for (const [definition, { zone, reads }] of Object.entries(record.subscriptions)) {
      const relevant = reads.filter((read) => (read.how === "past" ? reader === key : read.step === key));
      if (relevant.length === 0) continue;
      const entries = [...ledger.entriesOf(reader).values()].filter(
        (entry) => entry.state === "running" || (entry.state === "done" && entry.built?.definition === definition),
      );
      const canOpen = record.shape.holds !== "nothing";
      if (entries.length > 0)
        subscribers.push(...relevant.map((read) => ({ key: reader, read, zone, entries, canOpen })));
    }
  }
  return subscribers;
}

function greatestDivisor(a: number, b: number): number {
  return b === 0 ? a : greatestDivisor(b, a % b);
}

/** The widest bucket of time that no window of the subscriber cuts through. */
export function bucketMsOf({ read, zone, entries }: Subscriber): number {
  let bucketMs = 0;
  for (const entry of entries) {
    const { startMs, endMs } = windowOf(read, entry, zoneNamed(zone));
    bucketMs = greatestDivisor(
      greatestDivisor(bucketMs, Math.abs(endMs)),
      startMs === OPENING_MS ? 0 : Math.abs(startMs),
    );
  }
  return bucketMs || 1;
}

function marks(subscriber: Subscriber, causesIn: (window: Interval, entry: Entry) => Cause[]): Mark[] {
  const zone = zoneNamed(subscriber.zone);
  return subscriber.entries.flatMap((entry) => {
    const causes = causesIn(windowOf(subscriber.read, entry, zone), entry);
    return causes.length === 0
      ? []
      : [{ key: subscriber.key, startMs: entry.startMs, causes: causes.slice(0, MAX_CAUSES) }];
  });
}

/** Marks for a read that goes by the interval that rows belong to. */
export function marksByInterval(subscriber: Subscriber, changes: readonly Cause[]): Mark[] {
  if (changes.length === 0) return [];
  const { how } = subscriber.read;
  const sorted = changes.toSorted((a, b) => a.startMs - b.startMs);
  return marks(subscriber, (window) => {
    const isLocal = how === "interval" || how === "overlap";
    const from = isLocal
      ? Math.max(0, bisect(sorted.length, (at) => (sorted[at] as Cause).startMs >= window.startMs) - 1)
      : 0;
    return sorted.slice(from, from + MAX_CAUSES + 1).filter((change) => reaches(how, window, change));
  });
}

/** Marks for a `by` read. `changes` holds both the old and the new values. */
export function marksByValue(subscriber: Subscriber, changes: readonly ValueChange[]): Mark[] {
  const sorted = changes.toSorted((a, b) => a.valueMs - b.valueMs);
  const indexOf = (ms: number): number => bisect(sorted.length, (at) => (sorted[at] as ValueChange).valueMs >= ms);
  // A NULL sorts before all time. Some interval must run to report it: the opening one, or else the newest.
  const undated = subscriber.canOpen ? [] : sorted.slice(0, indexOf(OPENING_MS)).filter(({ cause }) => cause.added > 0);
  const newestMs = subscriber.entries.reduce((most, { startMs }) => Math.max(most, startMs), OPENING_MS);
  return marks(subscriber, (window, entry) => {
    const inside = sorted.slice(window.startMs === OPENING_MS ? 0 : indexOf(window.startMs), indexOf(window.endMs));
    if (entry.startMs === newestMs) inside.push(...undated.slice(0, MAX_CAUSES));
    const causes = mergeCauses(inside.map(({ cause }) => cause));
    return causes.map((cause) =>
      cause.removed === 0 && cause.startMs >= entry.endMs ? { ...cause, kind: "late" } : cause,
    );
  });
}

export function rebuiltCause(step: string, interval: Interval = ALL_TIME): Cause {
  return { ...interval, step, kind: "rebuilt", added: 0, removed: 0 };
}

export function ranCause(step: string, interval: Interval): Cause {
  return { ...interval, step, kind: "ran", added: 0, removed: 0 };
}

export function marksForAll(subscriber: Subscriber, cause: Cause): Mark[] {
  return marks(subscriber, () => [cause]);
}

function mergeCauses(causes: readonly Cause[]): Cause[] {
  const merged = new Map<string, Cause>();
  for (const cause of causes) {
    const id = `${cause.step} ${cause.startMs} ${cause.kind}`;
    const { added = 0, removed = 0 } = merged.get(id) ?? {};
    merged.set(id, { ...cause, added: cause.added + added, removed: cause.removed + removed });
  }
  return [...merged.values()];
}

/** The entry with the mark on it, or the same entry if it has nothing more to learn. */
export function marked(entry: Entry, mark: Mark): Entry {
  const known = entry.causes ?? [];
  return known.length >= MAX_CAUSES
    ? entry
    : { ...entry, causes: mergeCauses([...known, ...mark.causes]).slice(0, MAX_CAUSES) };
}
