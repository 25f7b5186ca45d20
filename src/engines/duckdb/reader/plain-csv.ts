// DuckDB's own reader, for CSV files in which every line below the header is a row or a blank.

import type { Prepared } from "../../../files/prepare.ts";
import type { Layout } from "../../../files/text/layout.ts";
import { fieldColumnsOf, looseName } from "../../../project/columns.ts";
import type { FileReading } from "../../../project/step.ts";
import { quoteText } from "../../../sql/text.ts";
import { pathList } from "../duck.ts";
import { SPACES } from "./clean.ts";

export function isPlainCsv(file: Prepared, layout: Layout, reading: FileReading): boolean {
  const isUsual =
    (reading.footer ?? reading.comment ?? reading.escape) === undefined &&
    [undefined, '"', false].includes(reading.quote);
  return file.kind === "csv" && layout.isPlain && isUsual && !file.hasPaddedQuote;
}

/** Tests for the rows that only the row-by-row reader can judge. */
function doubtsOf({ header, line, separator }: Layout, reading: FileReading, fields: readonly string[]): string[] {
  const doubts: string[] = [];
  if (line > 0 && !header.failsAsRow && fields.length > 1) {
    const declared = fieldColumnsOf(reading).flatMap((column) => [column.name, ...column.from]);
    // Whatever stands between a name's words, as in `looseName`.
    const loose = (text: string): string => `translate(lower(${text}), ${quoteText(`${SPACES}_-/\uFEFF"`)}, '')`;
    const names = [...new Set([...header.names, ...declared].map(looseName))].filter(Boolean).map(quoteText);
    doubts.push(...fields.slice(0, 2).map((field) => `${loose(field)} in (${names.join(", ")})`));
  }
  if (separator === "\t" && reading.quote !== false) doubts.push(`contains(concat(${fields.join(", ")}), chr(9))`);
  return doubts;
}

/** SQL for the files' fields, as text in f0, f1… with nothing guessed. It fails with "Invalid Input" on any line that is in doubt. */
export function plainRows(files: readonly Prepared[], layout: Layout, reading: FileReading): string {
  const fields = layout.header.names.map((_, at) => `f${at}`);
  const quote = reading.quote === false ? "''" : `'"'`;
  const doubts = doubtsOf(layout, reading, fields).map((test) => `when ${test} then error('a line is in doubt')`);
  return `read_csv(${pathList(files.map((file) => file.path))}, auto_detect = false, header = ${layout.line > 0}, strict_mode = true,
      delim = ${quoteText(layout.separator)}, quote = ${quote}, escape = ${quote}, compression = 'none', hive_partitioning = false,
      columns = {${fields.map((field) => `${field}: 'varchar'`).join(", ")}})
    where case ${doubts.join(" ")} when f0 between '!' and '~' then true else trim(concat(${fields.join(", ")}), ${quoteText(SPACES)}) <> '' end`;
}
