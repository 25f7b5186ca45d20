// Looks at a batch's text before it is converted: which spellings it uses, and what they prove.

import { cached, chunks, sum } from "../../collections.ts";
import type { Duck } from "../../drivers/duckdb/duck.ts";
import { isNumeric, isTime } from "../../project/columns.ts";
import type { DeclaredColumn, FileReading } from "../../project/step.ts";
import { PLAIN_NUMBER, PLAIN_TIME } from "../spellings.ts";
import { type Marks, markEvidence, mayBeGrouped } from "./numbers.ts";
import { FILE, matches } from "./sql.ts";
import { type Orders, orderEvidence } from "./times.ts";

/** A table of text, with the columns FILE, LINE, FAULT, and c0, c1… for the declared ones. */
export interface RawRows {
  readonly table: string;
  /** Files that are separated by semicolons, as they are where the decimal mark is a comma. */
  readonly semicolonFiles: readonly number[];
  readonly parquetFiles: readonly number[];
  /** It also has n0, n1…, which hold a workbook's or JSON's own numbers and dates in place of c0, c1…, plainly spelt. */
  readonly hasNatives: boolean;
}

/** An integer column in which a value has a leading zero, with one such value. */
export interface Padded {
  readonly name: string;
  readonly value: string;
}

/** DuckDB plans a statement in time that grows faster than its columns, and cannot be interrupted meanwhile. */
export const COLUMNS_AT_ONCE = 64;

export function isLooseTime(column: DeclaredColumn): boolean {
  return isTime(column) && column.formats.length === 0;
}

type Figures = { file: number } & Record<string, number | boolean | string | null>;

/** Works out aggregates, for each file or for all as file 0. */
async function aggregate(duck: Duck, raw: RawRows, tests: readonly string[], by: "file" | "all"): Promise<Figures[]> {
  const byFile = new Map<number, Figures>();
  for (const some of chunks(tests, 2 * COLUMNS_AT_ONCE)) {
    const select = `select ${by === "file" ? FILE : 0} as file, ${some.join(", ")} from ${raw.table}${by === "file" ? " group by 1" : ""}`;
    for (const row of await duck.rows<Figures>(select))
      Object.assign(
        cached(byFile, row.file, () => row),
        row,
      );
  }
  return [...byFile.values()];
}

/** One look at every value. Only the `untidy` columns, which hold anything but plain spellings, pay for the rest. */
export async function survey(
  duck: Duck,
  raw: RawRows,
  reading: FileReading,
): Promise<{ untidy: Set<number>; padded: Padded[] }> {
  const columns = reading.columns ?? [];
  const tests = columns.flatMap((column, at) => {
    if (isLooseTime(column)) return `bool_and(${matches(`c${at}`, PLAIN_TIME)}) as c${at}`;
    if (!isNumeric(column)) return [];
    // Text that begins with "00" to "09" sorts between these two.
    const padded = `max(case when c${at} >= '00' and c${at} < '0:' then c${at} end) as z${at}`;
    const isPlain = `${matches(`c${at}`, PLAIN_NUMBER)} and not ${mayBeGrouped(`c${at}`, column.type)}`;
    return [`bool_and(${isPlain}) as c${at}`, ...(/int/.test(column.type) ? [padded] : [])];
  });
  const [found] = await aggregate(duck, raw, tests, "all");
  const isUntidy = (at: number): boolean => found?.[`c${at}`] === false;
  const marksMatter =
    reading.decimal === "," ||
    raw.semicolonFiles.length > 0 ||
    columns.some((column, at) => isNumeric(column) && isUntidy(at));
  return {
    untidy: new Set(columns.flatMap((column, at) => ((isNumeric(column) ? marksMatter : isUntidy(at)) ? at : []))),
    padded: columns.flatMap(({ name }, at) =>
      /^\d+$/.test(String(found?.[`z${at}`])) ? { name, value: String(found?.[`z${at}`]) } : [],
    ),
  };
}

/** What each file's own values prove. No file's evidence counts for another, so grouping cannot change a result. */
export async function conventions(
  duck: Duck,
  raw: RawRows,
  reading: FileReading,
  untidy: number[],
): Promise<{ marks: (at: number) => Marks; orders: (at: number) => Orders }> {
  const numeric = untidy.filter((at) => isNumeric(reading.columns?.[at] as DeclaredColumn));
  const tests = untidy.flatMap((at) =>
    Object.entries(numeric.includes(at) ? markEvidence(`c${at}`) : orderEvidence(`c${at}`)).map(
      ([name, sql]) => `${sql} as "${name}${at}"`,
    ),
  );
  const files = await aggregate(duck, raw, tests, "file");
  const where = (holds: (file: Figures) => unknown): number[] => files.filter(holds).map(({ file }) => file);
  const count = (file: Figures, name: string): number => sum(numeric, (at) => Number(file[`${name}${at}`]));
  const isSemicolon = (file: Figures): boolean => raw.semicolonFiles.includes(file.file);
  const points = (file: Figures): number => count(file, "point") + (isSemicolon(file) ? 0 : count(file, "likelyPoint"));
  const isMixed = (file: Figures): boolean => points(file) > 0 && count(file, "comma") > 0;
  const typed = new Set(raw.parquetFiles);
  const marks = (at: number): Marks =>
    reading.decimal === undefined
      ? {
          comma: where((file) => count(file, "comma") > points(file)),
          // Beside semicolons, a column of coordinates may have points while the prices have commas.
          unsureOfComma: where(
            (file) =>
              isMixed(file) || count(file, isSemicolon(file) ? "grouped" : "point") + count(file, "comma") === 0,
          ),
          unsureOfPoint: where(
            (file) => isMixed(file) || (isSemicolon(file) && points(file) + count(file, "comma") === 0),
          ),
          borrowed: where((file) => count(file, "comma") > points(file) && Number(file[`comma${at}`]) === 0),
          unproven: where((file) => count(file, "point") + count(file, "comma") === 0 && !typed.has(file.file)),
        }
      : {
          comma: where(() => reading.decimal === ","),
          unsureOfComma: [],
          unsureOfPoint: [],
          unproven: [],
          borrowed: [],
        };
  const orders = (at: number): Orders => ({
    dayFirst: where((file) => file[`dayFirst${at}`] && !file[`monthFirst${at}`]),
    monthFirst: where((file) => file[`monthFirst${at}`] && !file[`dayFirst${at}`]),
  });
  return { marks, orders };
}
