import type { StepRecord } from "../ledger/records.ts";
import { isWhole } from "../project/step.ts";
import { rowList } from "../sql/clauses.ts";
import type { Column } from "../sql/column.ts";
import { asOneInterval, type Checksum } from "../tables/checksums.ts";
import type { Tables, Target } from "../tables/names.ts";
import type { StagedRows, TransferredRows } from "../tables/staged.ts";
import type { Interval } from "../time/interval.ts";
import type { Connection, Transfer } from "../warehouses/warehouse.ts";

/** The rows of some intervals of one step, to be put in place of what those intervals wrote before. */
export interface NewRows extends Target {
  readonly intervals: readonly Interval[];
  /** Absent when there are no rows, and so no columns to tell of. */
  readonly rows?: StagedRows | TransferredRows | undefined;
  /** Those of the intervals that `rows` speaks for, if the others have no input at all. */
  readonly filled?: readonly Interval[];
  /** Their key, where their source gives it. */
  readonly key?: readonly string[] | undefined;
  readonly rejects?: Transfer | undefined;
  /** For `snapshot`: the starts of those that are dumps even if they have no rows. */
  readonly dumps?: ReadonlySet<number> | undefined;
  readonly allowLoss?: boolean;
  /** For a whole table: most of them are likely to differ from its own. */
  readonly isSweeping?: boolean | undefined;
}

/** New rows, and the table that they go in, which has been given their columns. */
export interface Placement extends Pick<NewRows, "step" | "intervals" | "dumps" | "allowLoss"> {
  readonly tables: Tables;
  readonly record: StepRecord;
  readonly columns: readonly Column[];
  readonly rows: NewRows["rows"];
  /** Selects the rows of their intervals. */
  readonly own: string;
  /** Whether the intervals have rows from before, which are to be withdrawn. */
  readonly replaces: boolean;
}

/** SELECTs of the rows that entered the table, and of those of other intervals that left it. */
export interface RowsMoved {
  readonly added: string;
  readonly displaced: string | undefined;
  /** Whether a withdrawn row had no successor. */
  readonly dropsKeys: boolean;
  /** What the intervals have now, if the writer knows. Otherwise their rows are read back. */
  readonly checksums?: Map<number, Checksum>;
}

/** One way to put new rows in a table: `replace.ts`, `merge.ts` or `snapshot/`. */
export type RowWriter = (connection: Connection, placement: Placement) => Promise<RowsMoved>;

/** A SELECT of the rows that the intervals have in the table, with their interval. */
export function storedRows(connection: Connection, { step, tables, columns, own }: Placement): string {
  return `select ${rowList(columns)} from ${isWhole(step) ? asOneInterval(connection, tables.main) : tables.main} t where ${own}`;
}
