import { failure, present } from "../errors.ts";
import { isWhole, type Step } from "../pipeline/model.ts";
import { INTERVAL_COLUMN, quoteName } from "../pipeline/sql-text.ts";
import { columnConflict, columnNamed } from "../plan/edits.ts";
import type { Cause, Column, Ledger, StepRecord } from "../plan/ledger.ts";
import { watchersOf } from "../plan/marks.ts";
import { suggest } from "../text.ts";
import { type Interval, OPENING_MS } from "../time/interval.ts";
import { markReaders } from "./changes.ts";
import type { LedgerEdit } from "./ledger-store.ts";
import { mergeByKey, speltAs } from "./merge.ts";
import { inIntervals, nameList, rowList } from "./sql.ts";
import { deliveriesOf, dropTables, ensureTables, type Tables, tablesOf } from "./tables.ts";
import type { Connection, Shipment } from "./warehouse.ts";

const BEFORE = "_daybook_before";

/** Rows that are not yet committed: a relation with `columns` and the interval. */
export interface NewRows {
  readonly relation: string;
  readonly columns: readonly Column[];
}

/** The same from files, for a table with no key, which they can go straight into. */
interface ShippedRows {
  readonly shipment: Shipment;
  readonly columns: readonly Column[];
}

/** The rows of some intervals of one step, to be put in place of what those intervals wrote before. */
export interface Write {
  readonly pipeline: string;
  readonly step: Step;
  /** The step's name in the ledger. */
  readonly key: string;
  readonly intervals: readonly Interval[];
  /** Absent when there are no rows, and so no columns to tell of. */
  readonly rows?: NewRows | ShippedRows | undefined;
  readonly rejects?: Shipment | undefined;
}

export interface Checksum {
  readonly rows: number;
  readonly digest: string | undefined;
}

/** What each interval has in a step's tables, by its start. An interval with no rows is absent. */
export async function checksums(
  connection: Connection,
  tables: Tables,
  record: StepRecord,
  where: string,
): Promise<Map<number, Checksum>> {
  const { dialect } = connection;
  const columns = record.columns ?? [];
  const rows =
    record.shape.holds === "whole"
      ? `select *, ${dialect.instant(OPENING_MS)} as ${INTERVAL_COLUMN} from ${tables.main}`
      : deliveriesOf(tables, columns, where);
  const sums = await connection.rows<{ at: number; n: number; digest: string }>(
    `select ${dialect.epochMs(INTERVAL_COLUMN)} as at, count(*) as n, ${dialect.digest(columns)} as digest from (${rows}) d group by ${INTERVAL_COLUMN}`,
  );
  return new Map(sums.map(({ at, n, digest }) => [at, { rows: n, digest: `${dialect.digestKind}:${digest}` }]));
}

/** A checksum of the rows that each interval has in the table itself, which says cheaply where two tables differ. */
export async function keptChecksums(
  connection: Connection,
  pipeline: string,
  ledger: Ledger,
  key: string,
): Promise<Map<number, string>> {
  const record = ledger.records.get(key);
  if (record?.columns === undefined) return new Map();
  const sums = await checksums(
    connection,
    { ...tablesOf(connection, pipeline, key, record.shape), others: undefined },
    record,
    "true",
  );
  return new Map([...sums].map(([startMs, { rows, digest }]) => [startMs, `${rows} ${digest}`]));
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
  const conflict = columnConflict(record.columns ?? [], columns, isFile);
  if (conflict === undefined) return;
  throw failure(
    "type_conflict",
    `These rows cannot live beside those in the table: ${conflict}.`,
    isFile
      ? "Declare its type in `columns`, and run with --apply-changes."
      : `Give it one type with a cast, or run with --rebuild ${step.name}.`,
  );
}

/** The new rows under the table's own columns. One that they lack is NULL. */
export function aligned(connection: Connection, rows: NewRows | undefined, columns: readonly Column[]): string {
  const list = columns.map(({ name, type }) => {
    const own = columnNamed(rows?.columns ?? [], name);
    // PostgreSQL cannot compare `json` until it is `jsonb`.
    const value = own === undefined ? "null" : quoteName(own.name);
    return `${own === undefined || type === "JSON" ? `cast(${value} as ${connection.dialect.typeSql(type)})` : value} as ${quoteName(name)}`;
  });
  if (rows !== undefined) return `select ${list.join(", ")}, ${INTERVAL_COLUMN} from ${rows.relation} n`;
  return `select ${list.join(", ")}, ${connection.dialect.instant(0)} as ${INTERVAL_COLUMN} where false`;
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
  const { step, key, rows } = write;
  const known = present(edit.record(key), "the step's record");
  if (rows === undefined) return known;
  const base = isWhole(step) ? await reshapeWhole(connection, tables, known, rows.columns) : known;
  checkColumns(write, base, rows.columns);
  const needs = { columns: rows.columns, key: step.keying?.columns ?? [], rejects: step.reading?.rejects === true };
  const record = await ensureTables(connection, tables, base, needs);
  if (record !== known) edit.records.set(key, record);
  return record;
}

function deliveredChanges(edit: LedgerEdit, write: Write, sums: ReadonlyMap<number, Checksum>): Cause[] {
  return write.intervals.flatMap(({ startMs, endMs }): Cause[] => {
    const before = edit.ledger.entry(write.key, startMs)?.built;
    const after = sums.get(startMs);
    const change = { startMs, endMs, step: write.step.name, added: after?.rows ?? 0, removed: before?.rows ?? 0 };
    if (before?.digest !== after?.digest) return [{ ...change, kind: "rows" }];
    // Whether the opening interval ran at all decides is_incremental() for the first one.
    const flips =
      startMs === OPENING_MS &&
      write.step.spec.kind === "model" &&
      (before?.isVacant ?? true) !== (write.rows === undefined);
    return flips ? [{ ...change, kind: "ran" }] : [];
  });
}

/** The one way that rows get into a table. It must run inside the transaction of `edit`. */
export async function writeRows(
  connection: Connection,
  edit: LedgerEdit,
  write: Write,
): Promise<Map<number, Checksum>> {
  const { step, key, intervals } = write;
  const { dialect } = connection;
  const tables = tablesOf(connection, write.pipeline, key, present(edit.record(key), "the step's record").shape);
  const record = await prepareTables(connection, edit, write, tables);
  const { columns } = record;
  if (columns === undefined) return new Map();

  const own = isWhole(step) ? "true" : inIntervals(dialect, intervals);
  const replaces =
    !step.isHighWaterMark && intervals.some(({ startMs }) => edit.ledger.entry(key, startMs)?.built !== undefined);
  const watchers = watchersOf(edit.ledger, key);
  const removed: string[] = [];
  if (replaces && !isWhole(step) && watchers.some(({ read }) => read.how !== "asOf")) {
    await connection.createTemp(BEFORE, `select ${rowList(columns)} from ${tables.main} where ${own}`);
    removed.push(`select * from ${BEFORE}`);
  }

  const { rows } = write;
  const isShipped = rows !== undefined && "shipment" in rows;
  let added = isShipped
    ? `select ${rowList(columns)} from ${tables.main} where ${own}`
    : aligned(connection, rows, columns);
  if (step.keying === undefined) {
    const list = isWhole(step) ? nameList(columns) : rowList(columns);
    if (replaces) await connection.run(`delete from ${tables.main} where ${own}`);
    if (isShipped) await rows.shipment.insertInto(tables.main);
    else await connection.run(`insert into ${tables.main} (${list}) select ${list} from (${added}) n`);
  } else {
    const keying = speltAs(step.keying, columns);
    const merged = await mergeByKey(connection, {
      tables,
      columns,
      keying,
      rows: added,
      withdrawn: replaces ? own : undefined,
    });
    added = merged.added;
    if (merged.displaced !== undefined) removed.push(merged.displaced);
  }
  if (record.hasRejects && replaces) await connection.run(`delete from ${tables.rejects} where ${own}`);
  await write.rejects?.insertInto(tables.rejects);

  const sums = await checksums(connection, tables, record, own);
  const delivered = deliveredChanges(edit, write, sums);
  const intervalAt = (startMs: number): Interval => step.grid.at(step.grid.indexOf(startMs));
  await markReaders(connection, edit, watchers, {
    step: step.name,
    columns,
    added,
    removed,
    delivered,
    intervalAt,
    isWhole: isWhole(step),
  });
  return sums;
}
