import { failure } from "../errors.ts";
import type { StagedFiles } from "../ingest/staged-files.ts";
import type { Built } from "../ledger/records.ts";
import { refuseReservedName } from "../project/columns.ts";
import { checksOfScope, isWhole, type Step } from "../project/step.ts";
import { nameList } from "../sql/clauses.ts";
import type { Column } from "../sql/column.ts";
import { columnNamed } from "../sql/columns.ts";
import { INTERVAL_COLUMN, quoteName } from "../sql/text.ts";
import type { Interval } from "../time/interval.ts";
import type { Connection, Transfer } from "../warehouses/warehouse.ts";
import { refuseColumnNames } from "./ddl.ts";

/** Rows that are not yet committed: a relation with `columns` and the interval. */
export interface StagedRows {
  readonly relation: string;
  /** How many there are, where that is known. */
  readonly count?: number | undefined;
  /** What has been left out of them, or blanked, by the interval's start. */
  readonly erased?: ReadonlyMap<number, Pick<Built, "erased" | "blanked">>;
  readonly columns: readonly Column[];
}

/** The same from files, for a table with no key, which they can go straight into. */
export interface TransferredRows {
  readonly transfer: Transfer;
  readonly columns: readonly Column[];
}

/** The new rows under the table's own columns. One that they lack is NULL. */
export function aligned({ dialect }: Connection, rows: StagedRows | undefined, columns: readonly Column[]): string {
  const list = columns.map(({ name, type }) => {
    const own = columnNamed(rows?.columns ?? [], name);
    const value = own === undefined ? "null" : quoteName(own.name);
    // PostgreSQL cannot compare `json` until it is `jsonb`.
    if (own?.type !== type || type === "JSON")
      return `cast(${value} as ${dialect.typeSql(type)}) as ${quoteName(name)}`;
    return own.name === name ? value : `${value} as ${quoteName(name)}`;
  });
  if (rows !== undefined) return `select ${list.join(", ")}, ${INTERVAL_COLUMN} from ${rows.relation} n`;
  return `select ${list.join(", ")}, ${dialect.instant(0)} as ${INTERVAL_COLUMN} where false`;
}

const STAGE = "_daybook_stage";

/** Runs SELECTs into a temporary table, each row beside its interval. */
export function stageSelects(
  connection: Connection,
  selects: readonly [Interval, string][],
  rows: "all rows" | "no rows" = "all rows",
): Promise<StagedRows> {
  const { dialect } = connection;
  const filter = rows === "no rows" ? " where false" : "";
  const parts = selects.map(
    ([{ startMs }, sql]) => `select ${dialect.instant(startMs)} as ${INTERVAL_COLUMN}, q.* from (${sql}) q${filter}`,
  );
  return stageSelect(connection, parts.join(` ${dialect.unionAll} `));
}

/** `select` gives the interval first. */
export async function stageSelect(connection: Connection, select: string): Promise<StagedRows> {
  const count = await connection.createTemp(STAGE, select);
  const columns = (await connection.columnsOf(STAGE)).slice(1);
  // The engine renames a second column of the same name, by adding a number.
  for (const { name } of columns) refuseReservedName(name.replace(/[_:]\d+$/, ""));
  const twin = columns.find((column) => columnNamed(columns, column.name) !== column);
  if (twin !== undefined)
    throw failure("bad_column", `Two columns are named "${twin.name}", but for letter case.`, "Give one another name.");
  return { relation: STAGE, columns, count };
}

const LANDED = "_daybook_landed";

function storedColumns({ dialect }: Connection, staged: StagedFiles): Column[] {
  return staged.columns.map(({ name, type }) => ({ name, type: dialect.storedType(type) }));
}

/** Makes staged rows readable in the warehouse. */
export async function bringRows(connection: Connection, staged: StagedFiles, select: string): Promise<StagedRows> {
  return {
    relation: await (await connection.files.bring(select, LANDED)).relation(),
    columns: storedColumns(connection, staged),
  };
}

/** Rows that nothing needs to look at first go straight into their table, which halves the work in PostgreSQL. */
export async function rowsToWrite(
  connection: Connection,
  step: Step,
  staged: StagedFiles,
  table: readonly Column[],
): Promise<StagedRows | TransferredRows> {
  const columns = storedColumns(connection, staged);
  refuseColumnNames(connection, step, columns);
  // Text that is read as a wider type is not the value cast to it, as a float's shortest digits show.
  const isAlike = table.every(({ name, type }) => {
    const own = columns.find((column) => column.name.toLowerCase() === name.toLowerCase());
    return own === undefined || (own.name === name && own.type === type);
  });
  if (checksOfScope(step, "rows").length > 0 || isWhole(step) || step.keying !== undefined || !isAlike)
    return bringRows(connection, staged, staged.rows);
  return { transfer: await connection.files.bring(staged.rows, LANDED), columns };
}

/** Copies rows, so that they outlast the staged files that they came from. */
export function keepStaged(connection: Connection, { relation, columns }: StagedRows): Promise<StagedRows> {
  return stageSelect(connection, `select ${INTERVAL_COLUMN}, ${nameList(columns)} from ${relation} r`);
}

/** A table stores no collation, so rows must not be compared under one on their way in. */
export function uncollatedList({ dialect }: Connection, columns: readonly Column[]): string {
  return columns
    .map(({ name, type }) =>
      type === "VARCHAR" ? `${dialect.plainText(quoteName(name))} as ${quoteName(name)}` : quoteName(name),
    )
    .join(", ");
}
