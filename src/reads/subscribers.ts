import type { Ledger } from "../ledger/ledger.ts";
import type { ReadRecord, StepRecord, Subscription, Tracking } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import type { Transaction } from "../ledger/transaction.ts";
import { zoneNamed } from "../time/zone.ts";
import type { ChangeSet, Readers, Subscriber } from "./read.ts";
import { readFrom, sameRead, upstreamOf } from "./registry.ts";
import { throughRead } from "./through.ts";
import { wholeRead } from "./whole.ts";

/** A reader that sees through a view hears from the view's inputs in its place. */
function withTracked(reads: readonly ReadRecord[], tracking: Tracking | undefined): readonly ReadRecord[] {
  if (tracking === undefined) return reads;
  const { views, inputs } = tracking;
  const tracked = [...inputs.map(({ read }) => read), ...views.map((view) => ({ ...view, how: throughRead.how }))];
  const replaced = [...tracked, ...views.map((view) => ({ ...view, how: wholeRead.how }))];
  return [...tracked, ...reads.filter((read) => !replaced.some((other) => sameRead(read, other)))];
}

function checksReading(upstream: StepId, id: StepId, { checking, subscriptions }: StepRecord): Subscriber[] {
  const [subscription] = Object.values(subscriptions);
  if (checking === undefined || checking.isBroken || subscription === undefined) return [];
  return withTracked([], checking)
    .filter((read) => upstreamOf(read, id) === upstream)
    .map((read) => ({
      id,
      intervals: () => [],
      canOpen: false,
      subscription,
      read: readFrom(read, id, zoneNamed(subscription.zone)),
      tracking: checking,
      isChecks: true,
    }));
}

function intervalsReading(
  ledger: Ledger,
  upstream: StepId,
  id: StepId,
  record: StepRecord,
  definition: string,
): Subscriber[] {
  const subscription = record.subscriptions[definition] as Subscription;
  const tracking = record.tracking?.definition === definition ? record.tracking : undefined;
  const reads = withTracked(subscription.reads, tracking).filter(
    (read) => read.step === upstream.name && upstreamOf(read, id) === upstream,
  );
  if (reads.length === 0) return [];
  // A failed one hears too: a table is redone only for the values that it has heard of, and `why` names only those causes.
  const { loose, compactedRanges } = ledger.entriesOf(id);
  const packed = compactedRanges.filter((compacted) => compacted.record.definition === definition);
  const entries = [...loose.values()].filter(
    ({ state, built }) => state === "running" || (built?.definition === definition && state !== "skipped"),
  );
  if (entries.length + packed.length === 0) return [];
  const intervals: Readers["intervals"] = (mayReach = (): boolean => true) => [
    ...packed.filter(mayReach).flatMap((compacted) => compacted.intervals()),
    ...entries,
  ];
  const canOpen = record.shape.holds !== "nothing" && !subscription.lacksOpening;
  const zone = zoneNamed(subscription.zone);
  return reads.map((read) => ({ id, intervals, canOpen, subscription, tracking, read: readFrom(read, id, zone) }));
}

/**
 * Who must hear of a write to a step. It goes by the ledger, so a reader that is out of the pipeline's file for a while
 * still hears. An interval with no entry need not: it will read afresh.
 */
export function subscribersOf(ledger: Ledger, upstream: StepId): Subscriber[] {
  const own = [...ledger.records].filter(([, { shape }]) => !shape.isBorrowed);
  return own.flatMap(([id, record]) => [
    ...Object.keys(record.subscriptions).flatMap((definition) =>
      intervalsReading(ledger, upstream, id, record, definition),
    ),
    ...checksReading(upstream, id, record),
  ]);
}

/** Has a step's checks made on all its rows next time. */
function breakChecks(transaction: Transaction, id: StepId): void {
  const record = transaction.record(id);
  if (record?.checking) transaction.setRecord(id, { ...record, checking: { ...record.checking, isBroken: true } });
}

/** For a step whose table goes. No mark tells of that. */
export function breakChecksOver(transaction: Transaction, upstream: StepId): void {
  for (const { id, isChecks } of subscribersOf(transaction, upstream)) if (isChecks) breakChecks(transaction, id);
}

/** Marks as stale, in the write's own transaction, the intervals that read something which changed. */
export async function markReaders(
  transaction: Transaction,
  subscribers: readonly Subscriber[],
  change: ChangeSet,
): Promise<void> {
  for (const subscriber of subscribers) {
    const { id, read, isChecks } = subscriber;
    const narrowed = await change.narrowed?.(subscriber);
    if (isChecks && narrowed === undefined && !(change.isPassedOn && read.how === throughRead.how))
      breakChecks(transaction, id);
    const marks = narrowed ?? (isChecks ? [] : await read.reopens(change, subscriber));
    const { pipeline } = read;
    transaction.mark(
      pipeline === undefined
        ? marks
        : marks.map((mark) => ({ ...mark, causes: mark.causes.map((cause) => ({ ...cause, pipeline })) })),
    );
  }
}
