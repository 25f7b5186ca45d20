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
}

/** Parquet files of rows with their intervals. A side that has no table has no file. */
export interface RowFiles {
  readonly actual?: string | undefined;
  readonly expected?: string | undefined;
  /** The columns that pair rows, if there are any. */
  readonly key: readonly string[] | undefined;
}
