import type { Row } from "../sql/results.ts";

/** Floating-point values are equal within this share of the larger, since a sum's last digits depend on its order. */
export const TOLERANCE: number = 1e-9;

export interface Sample {
  readonly kind: "lost" | "extra" | "changed";
  readonly row: Row;
  /** For a changed row, what a clean rebuild has. */
  readonly expected?: Row;
}

export interface RowDifference {
  readonly lost: number;
  readonly extra: number;
  readonly changed: number;
  readonly samples: readonly Sample[];
  /** Those in which paired rows differ or, with no key, in which the rows that went differ from those that came. */
  readonly columns: readonly string[];
  /** The intervals in which most rows differ, up to three. */
  readonly moved: readonly { readonly startMs: number; readonly rows: number }[];
}

/** How the rows of two sides are matched. */
export interface Pairing {
  /** The columns that pair rows, if there are any. */
  readonly key: readonly string[] | undefined;
  /** Only these columns are compared. */
  readonly only?: readonly string[] | undefined;
  /** With no key, rows match as wholes, whatever their intervals, and so none counts as changed. */
  readonly asWholes?: boolean | undefined;
}

/** Parquet files of rows with their intervals. A side that has no table has no file. */
export interface RowFiles extends Pairing {
  readonly actual?: string | undefined;
  readonly expected?: string | undefined;
}
