// Trims a field, and turns the spellings of "no value" into NULL. A file must give the same rows by either function.

import { nullsOf } from "../../project/columns.ts";
import type { DeclaredColumn, FileReading } from "../../project/step.ts";
import { quoteText } from "../../sql/text.ts";
import { SPACES } from "../spellings.ts";

/** `trim` is slow, so this quick test comes first: every space lies outside the printable part of ASCII. */
function mayNeedTrim(value: string): string {
  return `ord(${value}) not between 33 and 126 or ord((${value})[-1]) not between 33 and 126`;
}

export function cleanSql(value: string, column: DeclaredColumn, reading: FileReading, isCsv: boolean): string {
  const trims = column.type !== "text" || (isCsv && !reading.keepsSpaces);
  const nulls = [...(column.type !== "text" || isCsv ? [""] : []), ...nullsOf(column, reading)];
  const trimmed = trims
    ? `case when ${mayNeedTrim(value)} then trim(${value}, ${quoteText(SPACES)}) else ${value} end`
    : value;
  if (nulls.length === 0) return trimmed;
  return nulls.length === 1
    ? `nullif(${trimmed}, ${quoteText(nulls[0] as string)})`
    : `case when ${trimmed} not in (${nulls.map(quoteText).join(", ")}) then ${trimmed} end`;
}

export function clean(
  value: string | null | undefined,
  column: DeclaredColumn,
  reading: FileReading,
  isCsv: boolean,
): string | null {
  if (value === null || value === undefined) return null;
  const trims = column.type !== "text" || (isCsv && !reading.keepsSpaces);
  const text = trims ? value.trim() : value;
  return (text === "" && (isCsv || column.type !== "text")) || nullsOf(column, reading).includes(text) ? null : text;
}
