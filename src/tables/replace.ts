import type { Connection, Transfer } from "../engines/warehouse.ts";
import { failure, present } from "../errors.ts";
import type { LedgerEdit } from "../ledger/edit.ts";
import { NOTES } from "../ledger/notes.ts";
import type { Cause, StepRecord } from "../ledger/records.ts";
import { isWhole } from "../project/step.ts";
import { changeOfIntervals } from "../reads/marks.ts";
import type { ChangeSet } from "../reads/read.ts";
import type { Subscriber } from "../reads/subscribers.ts";
import { inIntervals, nameList, rowList } from "../sql/clauses.ts";
import { type Column, columnConflict, columnNamed } from "../sql/columns.ts";
import { suggest } from "../text.ts";
import type { Interval } from "../time/interval.ts";
import { changeOfRows } from "./changes.ts";
import { type Checksum, checksums, digestPrefix } from "./checksums.ts";
import { markRowReaders } from "./column-order.ts";
import { dropTables, ensureTables } from "./ddl.ts";
import { mergeByKey, speltAs } from "./merge.ts";
import { type Tables, type Target, tablesOf } from "./names.ts";
import { aligned, type StagedRows, type TransferredRows } from "./staged.ts";

const BEFORE = "_daybook_before";

/** The rows of some intervals of one step, to be put in place of what those intervals wrote before. */
export interface Write extends Target {
  readonly intervals: readonly Interval[];
  /** Absent when there are no rows, and so no columns to tell of. */
  readonly rows?: StagedRows | TransferredRows | undefined;
  readonly rejects?: Transfer | undefined;
}

function checkColumns({ step }: Write, record: StepRecord, columns: readonly Column[]): void {
  const names = columns.map(({ name }) => name);
  for (const name of [...(step.keying?.columns ?? []), ...(step.keying?.keep ? [step.keying.keep.column] : [])]) {
    if (columnNamed(columns, name) === undefined)
      throw failure(
        "no_column",
        `The key or \`keep\` names "${name}", which the SQL does not select.`,
        suggest(name, names),
      );
  }
  const isFile = step.reading !== undefined;
  const conflict = columnConflict(record.columns ?? [], columns, isFile || step.isEarlier);
  if (conflict === undefined) return;
  throw failure(
    "type_conflict",
    `These rows cannot live beside those in the table: ${conflict}.`,
    isFile
      ? "Declare its type in `columns`, and run with --apply-changes."
      : `Give it one type with a cast, or run with --rebuild ${step.name}.`,
  );
}

/** A whole table takes the columns of each new result. */
async function reshapeWhole(
  connection: Connection,
  tables: Tables,
  record: StepRecord,
  columns: readonly Column[],
): Promise<StepRecord> {
  if (record.columns === undefined || JSON.stringify(record.columns) === JSON.stringify(columns)) return record;
  await dropTables(connection, tables, record);
  return { ...record, columns: undefined, hasRejects: undefined };
}

async function prepareTables(
  connection: Connection,
  edit: LedgerEdit,
  write: Write,
  tables: Tables,
): Promise<StepRecord> {
  const { step, id, rows } = write;
  const known = present(edit.record(id), "the step's record");
  if (rows === undefined) return known;
  const base = isWhole(step) ? await reshapeWhole(connection, tables, known, rows.columns) : known;
  if (base !== known) markRowReaders(edit, id);
  checkColumns(write, base, rows.columns);
  const needs = { columns: rows.columns, key: step.keying?.columns ?? [], rejects: step.reading?.rejects === true };
  const record = await ensureTables(connection, tables, base, needs);
  if (record !== known) edit.records.set(id, record);
  return record;
}

/** The digests that the intervals have now. Those that the ledger holds in an older form are worked out from the rows. */
async function digestsBefore(
  connection: Connection,
  edit: LedgerEdit,
  write: Write,
  tables: Tables,
  own: string,
): Promise<Map<number, string | undefined>> {
  const record = present(edit.record(write.id), "the step's record");
  const prefix = digestPrefix(connection.dialect, record.columns ?? []);
  const digests = new Map(
    write.intervals.map(({ startMs }) => [startMs, edit.entry(write.id, startMs)?.built?.digest]),
  );
  if ([...digests.values()].every((digest) => digest?.startsWith(prefix) ?? true)) return digests;
  return new Map([...(await checksums(connection, tables, record, own))].map(([at, { digest }]) => [at, digest]));
}

function deliveredChanges(
  edit: LedgerEdit,
  write: Write,
  digests: ReadonlyMap<number, string | undefined>,
  sums: ReadonlyMap<number, Checksum>,
): Cause[] {
  return write.intervals.flatMap(({ startMs, endMs }): Cause[] => {
    const before = edit.ledger.entry(write.id, startMs)?.built;
    const after = sums.get(startMs);
    const change = { startMs, endMs, step: write.step.name, added: after?.rows ?? 0, removed: before?.rows ?? 0 };
    if (digests.get(startMs) !== after?.digest || change.added !== change.removed) return [{ ...change, kind: "rows" }];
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
  edit: LedgerEdit,
  write: Write,
  subscribers: readonly Subscriber[],
): Promise<Replaced> {
  const { step, id, intervals } = write;
  const { dialect } = connection;
  const tables = tablesOf(connection, id, present(edit.record(id), "the step's record").shape);
  const record = await prepareTables(connection, edit, write, tables);
  const { columns } = record;
  if (columns === undefined) return { checksums: new Map(), change: changeOfIntervals([]) };

  const own = isWhole(step) ? "true" : inIntervals(dialect, intervals);
  const replaces =
    !step.isHighWaterMark && intervals.some(({ startMs }) => edit.ledger.entry(id, startMs)?.built !== undefined);

  const digests = await digestsBefore(connection, edit, write, tables, own);
  const removed: string[] = [];
  if (replaces && !isWhole(step) && subscribers.some(({ read }) => !read.followsDeliveries)) {
    await connection.createTemp(BEFORE, `select ${rowList(columns)} from ${tables.main} where ${own}`);
    removed.push(`select * from ${BEFORE}`);
  }

  const { rows } = write;
  const isTransferred = rows !== undefined && "transfer" in rows;
  const keying = step.keying && speltAs(step.keying, columns);
  let added = isTransferred
    ? `select ${rowList(columns)} from ${tables.main} where ${own}`
    : aligned(connection, rows, columns);
  if (keying === undefined) {
    const list = isWhole(step) ? nameList(columns) : rowList(columns);
    if (replaces) await connection.run(`delete from ${tables.main} where ${own}`);
    if (isTransferred) await rows.transfer.insertInto(tables.main);
    else await connection.run(`insert into ${tables.main} (${list}) select ${list} from (${added}) n`);
  } else {
    const merged = await mergeByKey(connection, {
      tables,
      columns,
      keying,
      // The record is a new object after another process's commit or a rebuild, which is when a cached index goes stale.
      generation: record,
      rows: added,
      withdrawn: replaces ? own : undefined,
    });
    added = merged.added;
    if (merged.displaced !== undefined) removed.push(merged.displaced);
    const note = NOTES.uncounted(step.id);
    if (step.accountsFor !== undefined && (merged.dropsKeys || edit.ledger.note(note) === undefined))
      edit.setNote(note, merged.dropsKeys ? "all" : "touched");
  }
  if (record.hasRejects && replaces) await connection.run(`delete from ${tables.rejects} where ${own}`);
  await write.rejects?.insertInto(tables.rejects);

  // A high-water mark's intervals overwrite each other's rows, so only a reader has a use for their digests.
  const sums = await checksums(
    connection,
    tables,
    record,
    own,
    step.isHighWaterMark && subscribers.length === 0 ? "none" : "exact",
  );
  const delivered = deliveredChanges(edit, write, digests, sums);
  const intervalAt = (startMs: number): Interval => step.grid.holding(startMs);
  const change = changeOfRows(connection, {
    step: step.name,
    columns,
    added,
    removed,
    delivered,
    intervalAt,
    isWhole: isWhole(step),
    isAppend: keying === undefined && !replaces,
  });
  return { checksums: sums, change };
}
