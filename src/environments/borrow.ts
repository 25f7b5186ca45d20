// The base's writes mark nothing in an environment. So that keeps a copy of each borrowed step's record and entries, and
// learns what has changed by comparing them with the base's.

import { foreseeingRenames } from "../engine/prepare/renames.ts";
import { present } from "../errors.ts";
import { shortHash } from "../hash.ts";
import { ranCause, rebuiltCause } from "../ledger/causes.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Cause, Entry, StepRecord } from "../ledger/records.ts";
import type { StepEntries } from "../ledger/step-entries.ts";
import type { StepId } from "../ledger/step-id.ts";
import type { Transaction } from "../ledger/transaction.ts";
import type { Pipeline } from "../project/step.ts";
import { directRead } from "../reads/direct.ts";
import { changeOfIntervals } from "../reads/marks.ts";
import type { ChangeSet } from "../reads/read.ts";
import { upstreamOf } from "../reads/registry.ts";
import { markReaders, subscribersOf } from "../reads/subscribers.ts";
import { type Deployment, deploy } from "../tables/deployment.ts";
import { rowsOfIntervals, storedOf } from "../tables/stored.ts";
import { ALL_TIME } from "../time/interval.ts";
import type { Connection, Warehouse } from "../warehouses/warehouse.ts";
import { changeOfRows } from "../writers/changes.ts";

/** The base with its ledger as it is at one moment, for every step of a graph, under the names that the file gives them. */
export async function readBase(
  pipeline: Pipeline,
  warehouse: Warehouse,
  clock: () => number,
  signal: AbortSignal | undefined,
): Promise<Deployment> {
  const steps = new Map([...pipeline.graph.values()].map((step, at) => [String(at), step]));
  const given = deploy({ ...pipeline, steps }, warehouse, clock);
  const base = await foreseeingRenames(given);
  if (base === given) await warehouse.use({ write: false, signal }, (connection) => base.store.refresh(connection));
  return base;
}

function borrowedRecord({ shape, columns, select, hasRejects, subscriptions, expiry }: StepRecord): StepRecord {
  return { shape: { ...shape, isBorrowed: true }, columns, select, hasRejects, subscriptions, expiry };
}

/** It changes with each attempt, since the rows may have been changed and changed back while they were being read. */
function stampOf(entry: Entry | undefined): string {
  const { endMs, state, attempts, atMs, built } = entry ?? {};
  return JSON.stringify([endMs, state, attempts, atMs, built?.rows, built?.digest]);
}

function readsOf(ledger: Ledger, id: StepId): { from: StepId; how: string }[] {
  return Object.values(ledger.record(id)?.subscriptions ?? {}).flatMap(({ reads }) =>
    reads.map((read) => ({ from: upstreamOf(read, id), how: read.how })),
  );
}

/** A view's rows change with those beneath it, before its own step has run. */
export function stampBeneath(base: Ledger, view: StepId): string {
  const beneath = new Set([view]);
  for (const id of beneath)
    if (base.record(id)?.shape.holds === "view") for (const { from } of readsOf(base, id)) beneath.add(from);
  const stamps = [...beneath].flatMap((id) => base.entriesOf(id).values().map(stampOf).sort());
  return shortHash(stamps.join());
}

/** What the base's readers would go by: the rows that an interval has, whatever has happened to it since. */
function borrowedEntry(base: Ledger, id: StepId, entry: Entry | undefined): Entry | undefined {
  if (entry === undefined || entry.state === "skipped") return entry;
  const { startMs, endMs, attempts, atMs, built } = entry;
  const digest = base.record(id)?.shape.holds === "view" ? stampBeneath(base, id) : built?.digest;
  return built && { startMs, endMs, state: "done", attempts, atMs, built: { ...built, digest, warnings: undefined } };
}

/** The starts of the entries that may differ. It unpacks no range that both have. */
function startsToCompare(some: StepEntries, others: StepEntries): number[] {
  const shared = new Set(others.compactedRanges.map(({ record }) => record.packed));
  const packed = some.compactedRanges.filter(({ record }) => !shared.has(record.packed));
  return [...some.loose.keys(), ...packed.flatMap((range) => range.intervals().map(({ startMs }) => startMs))];
}

interface Moved {
  readonly before: Entry | undefined;
  readonly after: Entry | undefined;
}

function movedEntries(base: Ledger, own: Ledger, id: StepId): Moved[] {
  const [now, seen] = [base.entriesOf(id), own.entriesOf(id)];
  return [...new Set([...startsToCompare(now, seen), ...startsToCompare(seen, now)])]
    .map((startMs) => ({ before: seen.get(startMs), after: borrowedEntry(base, id, now.get(startMs)) }))
    .filter(({ before, after }) => stampOf(before) !== stampOf(after));
}

function isSameTable(base: Ledger, own: Ledger, id: StepId): boolean {
  const textOf = (record: StepRecord | undefined): string =>
    JSON.stringify([record?.shape, record?.columns, record?.select]);
  return textOf(own.record(id)) === textOf(borrowedRecord(present(base.record(id), "the step's record")));
}

export function isBorrowedAsItIs(base: Ledger, own: Ledger, id: StepId): boolean {
  return isSameTable(base, own, id) && movedEntries(base, own, id).length === 0;
}

/** The old rows are gone, so only new intervals of a table with no key can be told by their rows. */
function changeOf(connection: Connection, ledger: Ledger, id: StepId, moved: readonly Moved[]): ChangeSet {
  const { shape, subscriptions } = present(ledger.record(id), "the step's record");
  const causes = moved.flatMap(({ before, after }): Cause[] => {
    const { startMs, endMs } = present(after ?? before, "an entry");
    const [added = 0, removed = 0] = [after?.built?.rows, before?.built?.rows];
    const isRough = before !== undefined || undefined;
    const isEmpty = added + removed === 0 && shape.holds === "intervals" && shape.deletes === undefined;
    return isEmpty ? [] : [{ startMs, endMs, step: id.name, kind: "rows", added, removed, isRough }];
  });
  const stored = storedOf(connection, ledger, id);
  if (stored !== undefined && shape.holds === "intervals" && shape.key === "" && moved.every(({ before }) => !before))
    return changeOfRows(connection, {
      step: id.name,
      columns: stored.columns,
      added: rowsOfIntervals(
        connection,
        stored,
        causes.map(({ startMs }) => startMs),
        true,
      ),
      removed: [],
      delivered: causes,
      isAppend: true,
      intervalAt: (startMs) => {
        const { endMs } = present(ledger.entry(id, startMs), "an entry");
        return { startMs, endMs };
      },
      zone: Object.values(subscriptions)[0]?.zone ?? "UTC",
    });
  const anywhere: Cause = { ...ranCause(id.name, ALL_TIME), kind: "rows", isRough: true };
  const [{ before, after } = {}] = moved;
  return {
    ...changeOfIntervals(causes, () => ALL_TIME),
    // A delivery may take a key from any other interval.
    ...(shape.key !== "" && { rows: async () => (causes.length === 0 ? [] : [anywhere]) }),
    isPassedOn:
      shape.holds === "view" &&
      after?.built?.readsClock === undefined &&
      JSON.stringify(before?.built?.watched) === JSON.stringify(after?.built?.watched) &&
      readsOf(ledger, id).every(({ how }) => how !== directRead.how),
  };
}

/** Has every reader of a step redone, as its table is another one now. */
export function markReplaced(transaction: Transaction, id: StepId): Promise<void> {
  const readers = subscribersOf(transaction, id).filter((reader) => reader.id.live !== id);
  return markReaders(transaction, readers, changeOfIntervals([rebuiltCause(id.name)]));
}

/** Brings the copy of a step's record and entries up to date, and marks the readers of what has changed. */
export async function borrow(
  connection: Connection,
  transaction: Transaction,
  base: Ledger,
  id: StepId,
): Promise<void> {
  const isSame = isSameTable(base, transaction, id);
  if (!isSame) {
    transaction.forget(id);
    transaction.putCompacted(id, base.entriesOf(id).compactedRanges);
  }
  const moved = movedEntries(base, transaction, id);
  if (isSame && moved.length === 0) return;
  transaction.setRecord(id, borrowedRecord(present(base.record(id), "the step's record")));
  for (const { before, after } of moved)
    if (after === undefined) transaction.remove(id, present(before, "an entry").startMs);
    else transaction.put(id, after);
  if (!isSame) return markReplaced(transaction, id);
  await markReaders(transaction, subscribersOf(transaction, id), changeOf(connection, transaction, id, moved));
}
