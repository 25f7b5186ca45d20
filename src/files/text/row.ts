import type { Cell } from "../workbook/cells.ts";

/** One record of a CSV file, or one row of a sheet. */
export interface TextRow {
  readonly line: number;
  readonly fields: readonly string[];
  /** For a sheet: its cells that are not empty. */
  readonly cells?: readonly (Cell | undefined)[];
}
