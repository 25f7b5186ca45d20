import { listOf, sum } from "../collections.ts";
import { present } from "../errors.ts";
import { rebuiltCause } from "../ledger/causes.ts";
import { uncountedNote } from "../ledger/notes.ts";
import type { Cause } from "../ledger/records.ts";
import type { Transaction } from "../ledger/transaction.ts";
import { intervalHolding, isWhole, type Step } from "../project/step.ts";
import { changeOfIntervals } from "../reads/marks.ts";
import type { ChangeSet, Subscriber } from "../reads/read.ts";
import { markReaders, subscribersOf } from "../reads/subscribers.ts";
import { inIntervals } from "../sql/clauses.ts";
import { DELETED } from "../sql/column.ts";
import { columnConflict, sameColumns } from "../sql/columns.ts";
import { type Checksum, checksums, digestPrefix } from "../tables/checksums.ts";
import { keyingIn } from "../tables/keys.ts";
import { deliveriesOf, type Tables, tablesOf } from "../tables/names.ts";
import { reshapeTables } from "../tables/reshape.ts";
import { ALL_TIME, type Interval } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { outrankedBy } from "./changes.ts";
import { columnsFor } from "./columns.ts";
import { changeOfWrite } from "./incremental/record.ts";
import { hasLayouts } from "./layouts.ts";
import { mergeByKey } from "./merge.ts";
import { type NewRows, type Placement, type RowsMoved, type RowWriter, storedRows } from "./placement.ts";
import { replaceIntervals } from "./replace.ts";
import { mergeDumps } from "./snapshot/merge.ts";

const MOST_COMPARED = 1_000_000;
const MOST_COMPARED_FOR_LOG = 100_000;
const BEFORE = "_daybook_before";
const DELIVERED_BEFORE = "_daybook_delivered_before";

/** The digests that the intervals have now. Those that the ledger holds in an older form are worked out from the rows. */
async function digestsBefore(
  connection: Connection,
  transaction: Transaction,
  write: NewRows,
  tables: Tables,
  own: string,
): Promise<Map<number, string | undefined>> {
  const record = present(transaction.record(write.id), "the step's record");
  const prefix = digestPrefix(connection.dialect, record.columns ?? []);
  const digests = new Map(
    write.intervals.map(({ startMs }) => [startMs, transaction.entry(write.id, startMs)?.built?.digest]),
  );
  if ([...digests.values()].every((digest) => digest?.startsWith(prefix) ?? true)) return digests;
  return new Map([...(await checksums(connection, tables, record, own))].map(([at, { digest }]) => [at, digest]));
}

function deliveredChanges(
  transaction: Transaction,
  write: NewRows,
  digests: ReadonlyMap<number, string | undefined>,
  sums: ReadonlyMap<number, Checksum>,
): Cause[] {
  return write.intervals.flatMap(({ startMs, endMs }): Cause[] => {
    const before = transaction.entry(write.id, startMs)?.built;
    const after = sums.get(startMs);
    const change = { startMs, endMs, step: write.step.name, added: after?.rows ?? 0, removed: before?.rows ?? 0 };
    if (digests.get(startMs) !== after?.digest || change.added !== change.removed)
      return [{ ...change, kind: "rows", isRough: change.removed > 0 || undefined }];
    const isEmptyDump = after === undefined && write.dumps?.has(startMs) === true;
    if (isEmptyDump !== (before?.isEmptyDump === true)) return [{ ...change, kind: "ran" }];
    // The rows are the same, but a first run here turns is_incremental() on for the next interval.
    const flips =
      write.step.readsOwnPast && (before === undefined || before.isVacant === true) !== (write.rows === undefined);
    return flips ? [{ ...change, kind: "ran" }] : [];
  });
}

export interface Replaced {
  /** By the interval's start. An interval with no rows is absent. */
  readonly checksums: ReadonlyMap<number, Checksum>;
  readonly change: ChangeSet;
}

function rowWriterOf({ keying }: Step): RowWriter {
  return keying === undefined ? replaceIntervals : keying.isSnapshot ? mergeDumps : mergeByKey;
}

/** Keeps aside the deliveries that readers will ask about, and gives a way to tell them what the write then did. */
async function watchChange(
  connection: Connection,
  transaction: Transaction,
  placement: Placement,
  subscribers: readonly Subscriber[],
  comparesRows: boolean,
): Promise<(moved: RowsMoved, delivered: readonly Cause[]) => ChangeSet> {
  const { step, tables, record, columns, own, replaces } = placement;
  const keying = keyingIn(step, record.shape, columns);
  const keyed = keying &&
    subscribers.some(
      ({ read, tracking }) =>
        read.followsDeliveries && (read.extent === "history" || (tracking?.hasTable && !keying.isSnapshot)),
    ) &&
    !step.isHighWaterMark && { dialect: connection.dialect, tables, columns, keying };
  if (keyed && replaces) await connection.createTemp(DELIVERED_BEFORE, deliveriesOf(tables, columns, own));
  const intervalAt = (startMs: number): Interval => intervalHolding(step, startMs);
  return ({ added, displaced }, delivered): ChangeSet => {
    const removed = [...(comparesRows ? [`select * from ${BEFORE}`] : []), ...listOf(displaced)];
    const isAppend = keying === undefined && !replaces;
    const before = replaces ? `select * from ${DELIVERED_BEFORE}` : undefined;
    const redelivered = {
      columns: tables.marksDeletes ? [...columns, DELETED] : columns,
      added: deliveriesOf(tables, columns, own),
      removed: listOf(before),
    };
    const change = changeOfWrite(connection, transaction, {
      step: step.name,
      columns,
      added,
      removed,
      delivered,
      intervalAt,
      isAppend,
      isDisjoint: !replaces && !step.isHighWaterMark,
      zone: step.grid.zone.name,
      redelivered: keyed && !keyed.keying.isSnapshot ? redelivered : undefined,
    });
    if (keyed)
      change.outranked = (): Promise<Map<number, Interval>> =>
        outrankedBy(connection, keyed, { own, before, intervalAt });
    // A high-water mark's intervals overwrite each other's rows, so which values they changed is not known for sure.
    return step.isHighWaterMark ? { ...change, narrowed: undefined } : change;
  };
}

/** Puts rows in place of those that their intervals wrote before, and reopens what read a row that changed. */
export async function writeRows(connection: Connection, transaction: Transaction, write: NewRows): Promise<Replaced> {
  const { step, id, intervals, rows } = write;
  const subscribers = subscribersOf(transaction, id);
  const known = present(transaction.record(id), "the step's record");
  if (write.key !== undefined && known.shape.foundKey === undefined)
    transaction.setRecord(id, { ...known, shape: { ...known.shape, foundKey: write.key } });
  const tables = tablesOf(connection, id, known.shape);
  const own = isWhole(step) ? "true" : inIntervals(connection.dialect, intervals);
  const columnsBefore = known.columns ?? [];
  const wanted = columnsFor(transaction, write);
  if (wanted === undefined) return { checksums: new Map(), change: changeOfIntervals([]) };
  // The rows that are being replaced were the last to need a column, or its width, so they must go before it does.
  const shrinks = hasLayouts(step) && columnConflict(columnsBefore, wanted) !== undefined;
  if (shrinks && step.keying === undefined) await connection.edit.delete(tables.main, { where: own });
  const record = await reshapeTables(connection, transaction, write, wanted);
  const columns = present(record.columns, "the table's columns");
  const replaces =
    !step.isHighWaterMark && intervals.some(({ startMs }) => transaction.entry(id, startMs)?.built !== undefined);
  const placement = { ...write, tables, record, columns, rows, own, replaces };

  const digests = await digestsBefore(connection, transaction, write, tables, own);
  // To compare every row of a large table costs more than it saves, unless it spares intervals or values of `per`.
  const isRough =
    isWhole(step) &&
    (write.isSweeping === true || transaction.rowsOf(id) > MOST_COMPARED) &&
    subscribers.every(
      (each) =>
        each.read.per === undefined &&
        transaction.record(each.id)?.shape.holds !== "intervals" &&
        each.read.by === undefined,
    );
  // With no reader to spare, the rows are compared only for the log, and so only where that costs little.
  const recorded = sum(intervals, ({ startMs }) => transaction.entry(id, startMs)?.built?.rows ?? 0);
  const isWanted = subscribers.some(({ read }) => !read.followsDeliveries) || recorded <= MOST_COMPARED_FOR_LOG;
  const comparesRows = replaces && !isRough && isWanted;
  const found = comparesRows ? await connection.createTemp(BEFORE, storedRows(connection, placement)) : recorded;
  // Readers still have the rows as they were before an edit by hand, and no comparison would tell them.
  const isEdited = async (): Promise<boolean> => {
    if (found !== recorded && step.keying === undefined) return true;
    const now = comparesRows && subscribers.length > 0 && (await checksums(connection, tables, record, own));
    return now && [...digests].some(([startMs, digest]) => digest !== undefined && digest !== now.get(startMs)?.digest);
  };
  const isUnknown = shrinks || (sameColumns(columnsBefore, columns) && (await isEdited()));
  const changeOf = await watchChange(connection, transaction, placement, subscribers, comparesRows);
  const moved = await rowWriterOf(step)(connection, placement);
  const note = uncountedNote(step.id);
  if (step.accountsFor !== undefined && (moved.dropsKeys || transaction.note(note) === undefined))
    transaction.setNote(note, moved.dropsKeys ? "all" : "touched");
  if (record.hasRejects && replaces) await connection.edit.delete(tables.rejects, { where: own });
  await write.rejects?.insertInto(tables.rejects);

  // A high-water mark's intervals overwrite each other's rows, so `audit` cannot use their digests. Only a reader can.
  const kind = step.isHighWaterMark && subscribers.length === 0 ? "none" : "exact";
  const sums = moved.checksums ?? (await checksums(connection, tables, record, own, kind));
  const delivered = deliveredChanges(transaction, write, digests, sums);
  // A whole table that was given other columns was emptied for that, so its old rows are not there to compare.
  const isKnownByIntervals =
    isWhole(step) && (isRough || delivered.length === 0 || !sameColumns(columnsBefore, columns));
  const change = isUnknown
    ? changeOfIntervals(
        intervals.map((each) => rebuiltCause(step.name, each)),
        () => ALL_TIME,
      )
    : isKnownByIntervals
      ? changeOfIntervals(delivered)
      : changeOf(moved, delivered);
  await markReaders(transaction, subscribers, change);
  const isCountable = !isUnknown && !isKnownByIntervals && !step.isHighWaterMark && (comparesRows || !replaces);
  // An interval that is not among the changed ones had its rows outranked, or got the same again.
  if (isCountable && delivered.length > 0)
    transaction.counted.push(...(await change.rows()), ...delivered.map((each) => ({ ...each, added: 0, removed: 0 })));
  return { checksums: sums, change };
}
