import type { Ledger } from "../ledger/ledger.ts";
import type { Subscription } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import type { Transaction } from "../ledger/transaction.ts";
import { zoneNamed } from "../time/zone.ts";
import type { ChangeSet, Read, Readers } from "./read.ts";
import { readFrom, upstreamOf } from "./registry.ts";

/** The entries that were built, or are being built, by one read of an upstream step. */
export interface Subscriber extends Readers {
  readonly read: Read;
  readonly subscription: Subscription;
}

/**
 * Who must hear of a write to a step. It goes by the ledger, so a reader that is out of the pipeline's file for a while
 * still hears. An interval with no entry need not: it will read afresh.
 */
export function subscribersOf(ledger: Ledger, upstream: StepId): Subscriber[] {
  const subscribers: Subscriber[] = [];
  for (const [id, record] of ledger.records) {
    for (const [definition, subscription] of Object.entries(record.subscriptions)) {
      const { zone, reads } = subscription;
      const relevant = reads.filter((read) => read.step === upstream.name && upstreamOf(read, id) === upstream);
      if (relevant.length === 0) continue;
      // A failed interval is redone whole, but a failed table with `per` only for the values that it hears of.
      const { loose, compactedRanges } = ledger.entriesOf(id);
      const packed = compactedRanges.filter((compacted) => compacted.record.definition === definition);
      const entries = [...loose.values()].filter(
        ({ state, built }) =>
          state === "running" ||
          (built?.definition === definition && (state === "done" || built.valuesDue !== undefined)),
      );
      const intervals: Readers["intervals"] = (mayReach = (): boolean => true) => [
        ...packed.filter(mayReach).flatMap((compacted) => compacted.intervals()),
        ...entries,
      ];
      const canOpen = record.shape.holds !== "nothing" && !subscription.lacksOpening;
      for (const read of entries.length + packed.length > 0 ? relevant : [])
        subscribers.push({ id, intervals, canOpen, subscription, read: readFrom(read, id, zoneNamed(zone)) });
    }
  }
  return subscribers;
}

/** Marks as stale, in the write's own transaction, the intervals that read something which changed. */
export async function markReaders(
  transaction: Transaction,
  subscribers: readonly Subscriber[],
  change: ChangeSet,
): Promise<void> {
  for (const subscriber of subscribers) {
    const { pipeline } = subscriber.read;
    const marks = await subscriber.read.reopens(change, subscriber);
    transaction.mark(
      pipeline === undefined
        ? marks
        : marks.map((mark) => ({ ...mark, causes: mark.causes.map((cause) => ({ ...cause, pipeline })) })),
    );
  }
}
