import { clip } from "../../text.ts";
import type { SheetCell } from "../workbook/cells.ts";

/** One record of a CSV file, or one row of a sheet. */
export interface TextRow {
  readonly line: number;
  readonly fields: readonly string[];
  /** For a sheet: its cells that are not empty. */
  readonly cells?: readonly (SheetCell | undefined)[];
  /** A blank line stands before it. */
  readonly isAfterGap?: boolean;
}

export const isBlank = (fields: readonly string[]): boolean => fields.every((field) => field.trim() === "");

export const filledOf = (fields: readonly string[]): string[] => fields.filter((field) => field.trim() !== "");

/** A line as a message gives it. */
export const showRow = ({ fields }: TextRow): string => `"${clip(filledOf(fields).join(", "), 120)}"`;
