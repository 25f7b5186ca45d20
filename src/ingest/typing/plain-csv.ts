// DuckDB's own reader, for CSV files in which every line below the header is a row or a blank.

import { pathList } from "../../drivers/duckdb/duck.ts";
import { fieldColumnsOf, looseName } from "../../project/columns.ts";
import type { FileReading } from "../../project/step.ts";
import { quoteText } from "../../sql/text.ts";
import type { Prepared } from "../prepare.ts";
import { SPACES } from "../spellings.ts";
import { CsvDialect } from "../text/dialect.ts";
import { hasOddEdge } from "../text/edges.ts";
import type { Layout } from "../text/layout.ts";
import { isCountable } from "../text/rows.ts";

/** DuckDB sets memory aside for every column of a file, declared or not. */
const MOST_COLUMNS = 2000;

/** How many rows DuckDB must find in a file, by the count of its bytes. Absent if the file is not one for DuckDB. */
export function plainRowCount({ kind, count }: Prepared, layout: Layout, reading: FileReading): number | undefined {
  const { separator, line, isPlain } = layout;
  if (kind !== "csv" || !isPlain || reading.footer !== undefined || !isCountable(reading)) return undefined;
  if (layout.header.names.length > MOST_COLUMNS) return undefined;
  if (!count?.isRegular || count.separator !== separator) return undefined;
  if (layout.header.width < 2 && count.hasMultilineFields) return undefined;
  const isRagged = ([width, rows]: [number, number]): boolean =>
    width > layout.header.names.length && rows < count.records - line;
  if ([...count.openWidths].some(isRagged)) return undefined;
  const fieldsOf = (record: string): string[] =>
    record.includes('"') ? new CsvDialect(reading, separator).firstRowOf(record) : record.split(separator);
  return hasOddEdge(count.edges.slice(line), fieldsOf) ? undefined : count.records - line;
}

/** Tests for the rows that only the row-by-row reader can judge. */
function doubtsOf(
  files: readonly Prepared[],
  layout: Layout,
  reading: FileReading,
  fields: readonly string[],
): string[] {
  const { header, line, separator } = layout;
  const doubts = fields.slice(header.width).map((field) => `${field} <> ''`);
  if (line > 0 && !header.failsAsRow) {
    const declared = fieldColumnsOf(reading).flatMap((column) => [column.name, ...column.from]);
    // Whatever stands between a name's words, as in `looseName`.
    const loose = (text: string): string =>
      `translate(lower(nfc_normalize(${text})), ${quoteText(`${SPACES}_-/"`)}, '')`;
    const names = [...new Set([...header.names, ...declared].map(looseName))].filter(Boolean).map(quoteText);
    doubts.push(...fields.slice(0, 3).map((field) => `${loose(field)} in (${names.join(", ")})`));
  }
  if (fields.length > 1 && files.some(({ count }) => count?.hasMultilineFields)) {
    // Rows that two stray quotes have swallowed leave all their separators inside the field.
    const all = `concat(${fields.join(", ")})`;
    const inside = `len(string_split(${all}, ${quoteText(separator)})) - 1`;
    const endsLine = ["\n", "\r"].map((end) => `contains(${all}, ${quoteText(separator + end)})`).join(" or ");
    const others = fields.length - 1;
    doubts.push(`regexp_matches(${all}, '[\\r\\n]') and ${inside} > 0 and (${inside} >= ${others} or ${endsLine})`);
  }
  return doubts;
}

/** SQL for the files' fields, as text in f0, f1… with nothing guessed. It fails with "Invalid Input" on any line that is in doubt. */
export function plainRows(files: readonly Prepared[], layout: Layout, reading: FileReading): string {
  const fields = layout.header.names.map((_, at) => `f${at}`);
  const quote = reading.quote === false ? "''" : `'"'`;
  const doubts = doubtsOf(files, layout, reading, fields).map(
    (test) => `when ${test} then error('a line is in doubt')`,
  );
  return `read_csv(${pathList(files.map((file) => file.path))}, auto_detect = false, header = ${layout.line > 0}, strict_mode = true,
      delim = ${quoteText(layout.separator)}, quote = ${quote}, escape = ${quote}, compression = 'none', hive_partitioning = false,
      columns = {${fields.map((field) => `${field}: 'varchar'`).join(", ")}})
    where case ${doubts.join(" ")} when f0 between '!' and '~' then true else trim(concat(${fields.join(", ")}), ${quoteText(SPACES)}) <> '' end`;
}
