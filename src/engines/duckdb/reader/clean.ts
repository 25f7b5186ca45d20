// Trims a field, and turns the spellings of "no value" into NULL. A file must give the same rows by either function.

import { nullsOf } from "../../../project/columns.ts";
import type { DeclaredColumn, FileReading } from "../../../project/step.ts";
import { quoteText } from "../../../sql/text.ts";

export const SPACES = " \t\u00a0\r\n";
const EDGE_SPACES = new RegExp(`^[${SPACES}]+|(?<![${SPACES}])[${SPACES}]+$`, "g");

export function cleanSql(value: string, column: DeclaredColumn, reading: FileReading, isCsv: boolean): string {
  const trims = column.type !== "text" || (isCsv && !reading.keepsSpaces);
  const nulls = [...(column.type !== "text" || isCsv ? [""] : []), ...nullsOf(column, reading)];
  const endsInSpace = [...SPACES].map((space) => `suffix(${value}, chr(${space.charCodeAt(0)}))`).join(" or ");
  const mayNeedTrim = `${value} < '!' or prefix(${value}, chr(160)) or ${endsInSpace}`;
  const trimmed = trims
    ? `case when ${mayNeedTrim} then trim(${value}, ${quoteText(SPACES)}) else ${value} end`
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
  const text = trims ? value.replace(EDGE_SPACES, "") : value;
  return (text === "" && (isCsv || column.type !== "text")) || nullsOf(column, reading).includes(text) ? null : text;
}
