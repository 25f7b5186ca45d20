import type { FileRecord } from "../ledger/records.ts";
import type { FoundFile } from "../plan/inputs.ts";
import type { Column } from "../sql/column.ts";
import type { Interval } from "../time/interval.ts";

export interface IntervalFiles {
  readonly interval: Interval;
  readonly files: readonly FoundFile[];
}

export interface LoadedFiles {
  readonly rows: number;
  readonly rejected: number;
  readonly files: readonly FileRecord[];
}

/** A batch of files as typed rows in DuckDB. */
export interface StagedFiles {
  readonly columns: readonly Column[];
  /** SQL for the good rows: `columns`, then the interval. */
  readonly rows: string;
  /** The same, with each row's file in `_daybook_name`. */
  readonly rowsWithFile: string;
  /** SQL for `REJECT_COLUMNS`, then the interval. */
  readonly rejects: string;
  /** By the interval's start. */
  readonly loaded: ReadonlyMap<number, LoadedFiles>;
  readonly undeclared: readonly string[];
  /** Columns whose timestamps lost their nanoseconds. */
  readonly truncated: readonly string[];
}
