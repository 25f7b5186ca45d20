// Files that DuckDB can read as they are: CSV with one header, and JSON Lines whose rows all have the same keys.

import { type FileReading, holdsFileName } from "../../project/step.ts";
import { inFile } from "../prepare.ts";
import { ColumnMatcher } from "../text/header.ts";
import { type Layout, LayoutFinder } from "../text/layout.ts";
import { mayStandFor } from "../text/renames.ts";
import { cleanSql } from "./clean.ts";
import { type Numbered, numberOf } from "./parquet.ts";
import { plainRowCount, plainRows } from "./plain-csv.ts";
import { plainJsonLines } from "./plain-json.ts";
import { FILE, LINE } from "./sql.ts";
import { COLUMNS_AT_ONCE } from "./survey.ts";

/** DuckDB holds some 50 kB for each file of a statement. */
export const FILES_AT_ONCE = 1000;

/** SQL for rows of text with FILE, LINE and c0, c1… It fails with "Invalid Input" on any line that is in doubt. */
export interface TidyRows {
  readonly from: string;
  readonly undeclared: readonly string[];
  /** How many rows each file has, by the count of its bytes. */
  readonly counted: readonly (number | undefined)[];
}

function selected(
  files: readonly Numbered[],
  reading: FileReading,
  fieldOf: (at: number) => string | undefined,
  from: string,
): string {
  const isCsv = files[0]?.kind === "csv";
  const values = (reading.columns ?? []).map((column, at) => {
    const field = fieldOf(at);
    return `${field === undefined ? "null::varchar" : cleanSql(field, column, reading, isCsv)} as c${at}`;
  });
  return `(select ${numberOf(files)} as ${FILE}, null::bigint as ${LINE}, ${values.join(", ")} from ${from})`;
}

async function csvRows(files: readonly Numbered[], reading: FileReading): Promise<TidyRows | undefined> {
  const finder = new LayoutFinder(reading);
  const counted: (number | undefined)[] = [];
  let first: Layout | undefined;
  for (const file of files) {
    const layout = await inFile(file, () => finder.find(file));
    first ??= layout;
    counted.push(plainRowCount(file, layout, reading));
    if (layout !== first || counted.at(-1) === undefined) return undefined;
  }
  // Where fields are separated by semicolons, a point in a number may group thousands.
  if (first === undefined || first.separator === ";" || first.header.names.includes("")) return undefined;
  const { names } = first.header;
  const { positions, undeclared } = await inFile(files[0] as Numbered, async () => finder.matcher.match(names));
  const fieldOf = (at: number): string | undefined => (positions[at] === -1 ? undefined : `f${positions[at]}`);
  return { from: selected(files, reading, fieldOf, plainRows(files, first, reading)), undeclared, counted };
}

function jsonRows(files: readonly Numbered[], reading: FileReading): TidyRows | undefined {
  const matcher = new ColumnMatcher(reading.columns ?? []);
  const lines = plainJsonLines(files, matcher, reading);
  const counted = files.map(({ count }) => count?.records);
  return lines && { from: selected(files, reading, lines.fieldOf, lines.from), undeclared: lines.undeclared, counted };
}

/** Absent if the files or the columns are of a kind that needs a closer look. */
export async function tidyRows(files: readonly Numbered[], reading: FileReading): Promise<TidyRows | undefined> {
  const { columns = [] } = reading;
  if (files.length > FILES_AT_ONCE || columns.length > COLUMNS_AT_ONCE) return undefined;
  if (reading.decimal === "," || columns.some(holdsFileName)) return undefined;
  const isJson = files.every(({ kind }) => kind === "json" || kind === "jsonl");
  const rows = isJson
    ? jsonRows(files, reading)
    : files.every(({ kind }) => kind === "csv")
      ? await csvRows(files, reading)
      : undefined;
  // An optional column may be there under a new name.
  return rows?.undeclared.some((name) => columns.some((column) => column.optional && mayStandFor(name, column)))
    ? undefined
    : rows;
}
