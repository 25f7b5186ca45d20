// A mirror's copy is a Parquet file of the keys that differed: the origin's columns, and these.

import type { ColumnTypes } from "../project/step.ts";
import type { Column } from "../sql/column.ts";

export const COPY_COLUMNS = {
  /** The key is gone, and the row has nothing else. */
  deleted: "_mirror_deleted",
  /** The copy's place in the chain. */
  number: "_mirror_copy",
  /**
   * The two halves of the row's fingerprint, XORed with that of the row before it; no row has 0. So the XOR of a key's rows in
   * all copies is its fingerprint now, and one pass with no sorting compares the chain with the origin.
   */
  prints: ["_mirror_print_1", "_mirror_print_2"],
} as const;

export function isCopyColumn({ name }: Column): boolean {
  return name.toLowerCase().startsWith("_mirror_");
}

/** What to read, and what to compare it with. */
export interface MirrorRead {
  /** The quoted table, whose primary key stands in for an absent `key`. */
  readonly table: string | undefined;
  readonly key: readonly string[] | undefined;
  readonly exclude: readonly string[];
  readonly timezone: string | undefined;
  readonly types: ColumnTypes;
  /** Local files whose fingerprints add up to the chain's. */
  readonly earlier: readonly string[];
  readonly number: number;
  /** Throws unless the origin's key and columns fit the chain. Gives the key in types that hold the chain's values too. */
  readonly fitKey: (key: readonly string[], columns: readonly Column[]) => Column[];
}

export interface Mirrored {
  readonly key: readonly string[];
  /** As the copy has them. */
  readonly columns: readonly Column[];
  readonly rows: number;
  /** Keys that are new, changed or deleted. */
  readonly differing: number;
  readonly deleted: number;
  writeCopy(path: string): Promise<void>;
  /** Writes each key's fingerprint, which later reads can take in place of all the copies so far. */
  writeSummary(path: string): Promise<void>;
}
