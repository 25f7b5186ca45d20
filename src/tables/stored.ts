import { failure, present } from "../errors.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Shape } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import { keyingAsBuilt } from "../plan/edits.ts";
import { isWhole, type Step } from "../project/step.ts";
import type { ReadTable } from "../reads/read.ts";
import { nameList, rowList, startingAt } from "../sql/clauses.ts";
import type { Column } from "../sql/column.ts";
import { columnNamed, INSTANT_TYPE } from "../sql/columns.ts";
import type { Dialect } from "../sql/dialect.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import { suggest } from "../text.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { asOneInterval } from "./checksums.ts";
import { type KeyedRows, keptBefore, versionsOf } from "./history.ts";
import { keyingIn } from "./keys.ts";
import { type Tables, tablesOf } from "./names.ts";

export interface StoredTable {
  readonly tables: Tables;
  readonly columns: readonly Column[];
  readonly shape: Shape;
}

/** A step's tables, if it has made them. */
export function storedOf(connection: Connection, ledger: Ledger, id: StepId): StoredTable | undefined {
  const record = ledger.records.get(id);
  return (
    record?.columns && { tables: tablesOf(connection, id, record.shape), columns: record.columns, shape: record.shape }
  );
}

/** Gives the condition that some columns have the value that a table with `per` is being run for. */
export type ValueFilter = (columns: readonly Column[]) => string;

/** The columns of a step that `rows_per` goes by. */
export function perColumnsIn(step: string, columns: readonly Column[], names: readonly string[]): Column[] {
  return names.map((name) => {
    const column = columnNamed(columns, name);
    if (column !== undefined) return column;
    const hint = `${suggest(
      name,
      columns.map((each) => each.name),
    )} If it has another name there, give that in \`by\`.`;
    throw failure("no_column", `rows_per('${step}') goes by "${name}", which "${step}" does not have.`, hint);
  });
}

/** Absent unless the table was built with a key. */
export function keyedRowsOf(
  dialect: Dialect,
  step: Step,
  { tables, columns, shape }: StoredTable,
): KeyedRows | undefined {
  const keying = keyingIn({ keying: keyingAsBuilt(step, shape) }, shape, columns);
  return keying && { dialect, tables, columns, keying };
}

/** A step's table as reads select from it. The interval's column is hidden unless `showsInterval`. */
export function readTableOf(
  dialect: Dialect,
  step: Step,
  { tables, columns, shape }: StoredTable,
  showsInterval: boolean,
  hasValue?: ValueFilter,
): ReadTable {
  const shown = showsInterval && !isWhole(step) ? [...columns, { name: INTERVAL_COLUMN, type: INSTANT_TYPE }] : columns;
  const list = dialect.selected === undefined ? nameList(shown) : shown.map(dialect.selected).join(", ");
  const rows = (where?: string): string =>
    `select ${list} from ${tables.main}${where === undefined ? "" : ` where ${where}`}`;
  const keyedRows = keyedRowsOf(dialect, step, { tables, columns, shape });
  const keying = keyedRows?.keying;
  const keyed = (): KeyedRows => present(keyedRows, "the table's key");
  const rowsKeptBefore = (ms: number): string =>
    keying === undefined
      ? rows(`${INTERVAL_COLUMN} < ${dialect.instant(ms)}`)
      : `select ${list} from (${keptBefore(keyed(), dialect.instant(ms))}) k`;
  const versions = (where?: string): string => versionsOf(keyed(), where);
  const rowsOfValue = (names: readonly string[]): string => rows(hasValue?.(perColumnsIn(step.name, columns, names)));
  return { dialect, grid: step.grid, columns, rows, rowsKeptBefore, rowsOfValue, versions, key: keying?.columns };
}

/** A SELECT of the rows that some intervals, or all, have in a step's table, with their interval if `showsInterval`. */
export function rowsOfIntervals(
  connection: Connection,
  stored: StoredTable,
  starts: readonly number[] | undefined,
  showsInterval: boolean,
): string {
  const table = stored.shape.holds === "intervals" ? stored.tables.main : asOneInterval(connection, stored.tables.main);
  const list = showsInterval ? rowList(stored.columns) : nameList(stored.columns);
  return `select ${list} from ${table} t where ${starts === undefined ? "true" : startingAt(connection.dialect, starts)}`;
}
