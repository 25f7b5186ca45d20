import { sum } from "../../collections.ts";
import { failure } from "../../errors.ts";
import type { FileReading } from "../../project/step.ts";
import { formatCount, plural } from "../../text.ts";
import type { Prepared } from "../prepare.ts";
import { probe } from "../probe.ts";
import { checkComments } from "./comments.ts";
import { agrees, type RecordCount } from "./count.ts";
import { type RowReading, readLines } from "./csv.ts";
import type { Layout } from "./layout.ts";
import type { TextRow } from "./row.ts";
import { type LeftOut, RowSorter } from "./sorter.ts";

/** Whether a file is written in a way that its count knows of. */
export function isCountable({ comment, escape: mark, quote }: FileReading): boolean {
  return (comment ?? mark) === undefined && [undefined, '"', false].includes(quote);
}

export function miscount(counted: number, read: number): Error {
  return failure(
    "miscount",
    `Its bytes hold ${plural(counted, "record")}, and ${formatCount(read)} were read.`,
    "Nothing was loaded from it. Look for a stray quote, or a line end inside a row.",
  );
}

async function countOf(file: Prepared, { separator }: Layout, options: RowReading): Promise<RecordCount | undefined> {
  if (file.kind !== "csv" || !isCountable(options.reading)) return undefined;
  if (file.count?.separator === separator) return file.count;
  return (await probe(file, { ...options.reading, separator, format: "csv" }, options.signal)).count;
}

/** Reads a CSV file or a sheet, row by row with line numbers. It is slower than DuckDB, and takes what DuckDB refuses. */
export async function readRows(
  file: Prepared,
  layout: Layout,
  options: RowReading,
  take: (row: TextRow) => void,
): Promise<LeftOut> {
  const sorter = new RowSorter(layout, options.reading.footer, options.silence, take);
  const comments = await readLines(file, layout, options, (row) => sorter.add(row));
  sorter.leftOut.comment += comments;
  if (comments > 0 && file.kind === "csv") await checkComments(file, layout, options);
  sorter.finish();
  const count = await countOf(file, layout, options);
  const read = Math.sign(layout.line) + sorter.rows + sum(Object.values(sorter.leftOut), (lines) => lines);
  // Titles are taken a line at a time, so one with a quote in it need not be one record.
  const hasQuotedTitles = layout.line > 1 && count?.hasMultilineFields;
  if (count?.isRegular && !hasQuotedTitles && !agrees(count.records, read)) throw miscount(count.records, read);
  return sorter.leftOut;
}
