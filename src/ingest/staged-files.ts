import type { Duck } from "../drivers/duckdb/duck.ts";
import type { FileRecord } from "../ledger/records.ts";
import type { FoundFile } from "../project/source.ts";
import type { ReadingStep } from "../project/step.ts";
import type { Column } from "../sql/column.ts";
import type { Dialect } from "../sql/dialect.ts";
import type { Interval } from "../time/interval.ts";
import type { Erasure } from "./erasure.ts";
import type { Remark } from "./remarks.ts";

/** With `erasure`, the rows of those people are left out as they are read. */
export type ErasingStep = ReadingStep & { readonly erasure?: Erasure | undefined };

export interface IntervalFiles {
  readonly interval: Interval;
  readonly files: readonly FoundFile[];
}

export interface LoadedFiles {
  readonly rows: number;
  readonly rejected: number;
  readonly files: readonly FileRecord[];
  /** Present if it had rows of erased people, with the names of the files that had them. */
  readonly erased?:
    | { readonly removed: number; readonly blanked: number; readonly files: readonly string[] }
    | undefined;
  /** For the attempt's log: the lines that were no rows. */
  readonly log?: string | undefined;
  /** None of its files has even a header or a schema: they are copies, or stand for an answer with no body. */
  readonly isBare?: boolean;
}

/** A batch of files as typed rows in DuckDB. */
export interface StagedFiles {
  /** Empty if every interval is bare. There is then no SQL either. */
  readonly columns: readonly Column[];
  /** SQL for the good rows: `columns`, then the interval. */
  readonly rows: string;
  /** The key of the rows, where their source gives it. Each row then has `DELETED` last. */
  readonly key?: readonly string[] | undefined;
  /** The same, with each row's file in `_daybook_name`. */
  readonly rowsWithFile: string;
  /** SQL for `REJECT_COLUMNS`, then the interval. */
  readonly rejects: string;
  /** By the interval's start. */
  readonly loaded: ReadonlyMap<number, LoadedFiles>;
  readonly undeclared: readonly string[];
  readonly remarks: readonly Remark[];
}

export interface FileReader {
  readonly duck: Duck;
  readonly dialect: Dialect;
  /** Its rows are for PostgreSQL, whose text cannot hold that character. */
  readonly refusesNul?: boolean;
  /** A statement that fails would then end the transaction, so none is run on the chance that it works. */
  readonly isInTransaction?: boolean;
}
