import { failure, present } from "../errors.ts";
import { rebuiltCause } from "../ledger/causes.ts";
import { uncountedNote } from "../ledger/notes.ts";
import type { Cause } from "../ledger/records.ts";
import type { Transaction } from "../ledger/transaction.ts";
import { intervalHolding, isWhole, type Step } from "../project/step.ts";
import { changeOfIntervals } from "../reads/marks.ts";
import type { ChangeSet } from "../reads/read.ts";
import type { Subscriber } from "../reads/subscribers.ts";
import { inIntervals, nameList, rowList } from "../sql/clauses.ts";
import type { Column } from "../sql/column.ts";
import { columnConflict, columnNamed, sameColumns, uniteColumns } from "../sql/columns.ts";
import { suggest } from "../text.ts";
import { ALL_TIME, type Interval } from "../time/interval.ts";
import type { Connection, Transfer } from "../warehouses/warehouse.ts";
import { changeOfRows, outrankedBy } from "./changes.ts";
import { asOneInterval, type Checksum, checksums, digestPrefix } from "./checksums.ts";
import { withDeletes } from "./deletes.ts";
import { mergeDumps } from "./dumps.ts";
import { hasLayouts, placeLayout } from "./layouts.ts";
import { keyingIn, mergeByKey } from "./merge.ts";
import { deliveriesOf, type Tables, type Target, tablesOf } from "./names.ts";
import { reshapeTables } from "./reshape.ts";
import { aligned, type StagedRows, type TransferredRows } from "./staged.ts";

const BEFORE = "_daybook_before";
const DELIVERED_BEFORE = "_daybook_delivered_before";

/** The rows of some intervals of one step, to be put in place of what those intervals wrote before. */
export interface Write extends Target {
  readonly intervals: readonly Interval[];
  /** Absent when there are no rows, and so no columns to tell of. */
  readonly rows?: StagedRows | TransferredRows | undefined;
  /** Those of the intervals that `rows` speaks for, if the others have no input at all. */
  readonly filled?: readonly Interval[];
  /** For a mirror: the key of its copies. */
  readonly key?: readonly string[] | undefined;
  readonly rejects?: Transfer | undefined;
}

function checkKey({ keying }: Step, columns: readonly Column[]): void {
  const absent = [...(keying?.columns ?? []), ...(keying?.keep ?? []).map(({ column }) => column)].find(
    (name) => !columnNamed(columns, name),
  );
  if (absent === undefined) return;
  const hint = suggest(
    absent,
    columns.map(({ name }) => name),
  );
  throw failure("no_column", `The key or \`keep\` names "${absent}", which the SQL does not select.`, hint);
}

/** The columns that the table must have to take the rows. Absent if it has none yet, and there are no rows to give it any. */
function columnsFor(
  transaction: Transaction,
  { step, id, intervals, filled = intervals, rows }: Write,
): readonly Column[] | undefined {
  const table = transaction.record(id)?.columns;
  if (hasLayouts(step)) return placeLayout(transaction, { step, id }, intervals, rows?.columns, filled);
  if (rows === undefined) return table;
  checkKey(step, rows.columns);
  if (table === undefined || isWhole(step)) return rows.columns;
  const isFile = step.reading !== undefined;
  // An earlier definition knows nothing of the columns that later ones added.
  const dropped = isFile || step.isEarlier ? [] : table.filter(({ name }) => !columnNamed(rows.columns, name));
  const conflict = columnConflict(dropped, rows.columns) ?? columnConflict(table, rows.columns, true);
  const fault = (): Error =>
    failure(
      "type_conflict",
      `These rows cannot live beside those in the table: ${conflict}.`,
      isFile
        ? "Declare its type in `columns`, and run with --apply-changes."
        : `Give it one type with a cast, or run with --rebuild ${step.name}.`,
    );
  if (conflict !== undefined) throw fault();
  return uniteColumns([table, rows.columns], fault);
}

/** The digests that the intervals have now. Those that the ledger holds in an older form are worked out from the rows. */
async function digestsBefore(
  connection: Connection,
  transaction: Transaction,
  write: Write,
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
  write: Write,
  digests: ReadonlyMap<number, string | undefined>,
  sums: ReadonlyMap<number, Checksum>,
): Cause[] {
  return write.intervals.flatMap(({ startMs, endMs }): Cause[] => {
    const before = transaction.entry(write.id, startMs)?.built;
    const after = sums.get(startMs);
    const change = { startMs, endMs, step: write.step.name, added: after?.rows ?? 0, removed: before?.rows ?? 0 };
    if (digests.get(startMs) !== after?.digest || change.added !== change.removed)
      return [{ ...change, kind: "rows", isRough: change.removed > 0 || undefined }];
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

export async function replaceRows(
  connection: Connection,
  transaction: Transaction,
  write: Write,
  subscribers: readonly Subscriber[],
): Promise<Replaced> {
  const { step, id, intervals } = write;
  const { dialect } = connection;
  const known = present(transaction.record(id), "the step's record");
  if (write.key !== undefined && known.shape.foundKey === undefined)
    transaction.setRecord(id, { ...known, shape: { ...known.shape, foundKey: write.key } });
  const tables = tablesOf(connection, id, known.shape);
  const own = isWhole(step) ? "true" : inIntervals(dialect, intervals);
  const columnsBefore = transaction.record(id)?.columns ?? [];
  const wanted = columnsFor(transaction, write);
  if (wanted === undefined) return { checksums: new Map(), change: changeOfIntervals([]) };
  // The rows that are being replaced were the last to need a column, or its width, so they must go before it does.
  const shrinks = hasLayouts(step) && columnConflict(columnsBefore, wanted) !== undefined;
  if (shrinks && step.keying === undefined) await connection.run(`delete from ${tables.main} where ${own}`);
  const record = await reshapeTables(connection, transaction, write, wanted);
  const columns = present(record.columns, "the table's columns");

  const replaces =
    !step.isHighWaterMark && intervals.some(({ startMs }) => transaction.entry(id, startMs)?.built !== undefined);

  const digests = await digestsBefore(connection, transaction, write, tables, own);
  const removed: string[] = [];
  const stored = `select ${rowList(columns)} from ${isWhole(step) ? asOneInterval(connection, tables.main) : tables.main} t where ${own}`;
  if (replaces && subscribers.some(({ read }) => !read.followsDeliveries)) {
    await connection.createTemp(BEFORE, stored);
    removed.push(`select * from ${BEFORE}`);
  }

  const { rows } = write;
  const isTransferred = rows !== undefined && "transfer" in rows;
  const keying = keyingIn(step, record.shape, columns);
  const keyed = keying && !step.isHighWaterMark ? { dialect, tables, columns, keying } : undefined;
  const comparesDeliveries =
    keyed !== undefined && subscribers.some(({ read }) => read.followsDeliveries && read.extent === "history");
  if (comparesDeliveries && replaces) await connection.createTemp(DELIVERED_BEFORE, deliveriesOf(tables, columns, own));
  let added = isTransferred ? stored : aligned(connection, rows, columns);
  if (keying === undefined) {
    const list = isWhole(step) ? nameList(columns) : rowList(columns);
    if (replaces) await connection.run(`delete from ${tables.main} where ${own}`);
    if (isTransferred) await rows.transfer.insertInto(tables.main);
    else await connection.run(`insert into ${tables.main} (${list}) select ${list} from (${added}) n`);
  } else {
    const merged = await (keying.isSnapshot ? mergeDumps : mergeByKey)(connection, {
      tables,
      columns,
      keying,
      // The record is a new object after another process's commit or a rebuild, which is when a cached index goes stale.
      generation: record,
      rows: tables.marksDeletes
        ? await withDeletes(connection, keying, rows as StagedRows | undefined, columns)
        : added,
      withdrawn: replaces ? own : undefined,
    });
    added = merged.added;
    if (merged.displaced !== undefined) removed.push(merged.displaced);
    const note = uncountedNote(step.id);
    if (step.accountsFor !== undefined && (merged.dropsKeys || transaction.note(note) === undefined))
      transaction.setNote(note, merged.dropsKeys ? "all" : "touched");
  }
  if (record.hasRejects && replaces) await connection.run(`delete from ${tables.rejects} where ${own}`);
  await write.rejects?.insertInto(tables.rejects);

  // A high-water mark's intervals overwrite each other's rows, so `audit` cannot use their digests. Only a reader can.
  const sums = await checksums(
    connection,
    tables,
    record,
    own,
    step.isHighWaterMark && subscribers.length === 0 ? "none" : "exact",
  );
  const delivered = deliveredChanges(transaction, write, digests, sums);
  if (shrinks)
    return {
      checksums: sums,
      change: changeOfIntervals(
        intervals.map((each) => rebuiltCause(step.name, each)),
        () => ALL_TIME,
      ),
    };
  // A whole table that was given other columns was emptied for that, so its old rows are not there to compare.
  if (isWhole(step) && (delivered.length === 0 || !sameColumns(columnsBefore, columns)))
    return { checksums: sums, change: changeOfIntervals(delivered) };
  const intervalAt = (startMs: number): Interval => intervalHolding(step, startMs);
  const change = changeOfRows(connection, transaction, {
    step: step.name,
    columns,
    added,
    removed,
    delivered,
    intervalAt,
    isAppend: keying === undefined && !replaces,
  });
  const before = replaces ? `select * from ${DELIVERED_BEFORE}` : undefined;
  if (comparesDeliveries)
    change.outranked = (): Promise<Map<number, Interval>> =>
      outrankedBy(connection, keyed, { own, before, intervalAt });
  // A high-water mark's intervals overwrite each other's rows, so which values they changed is not known for sure.
  return { checksums: sums, change: step.isHighWaterMark ? { ...change, makeDue: async () => "all" } : change };
}
