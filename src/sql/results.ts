import { isSafeNumber, parse } from "lossless-json";
import { refusal } from "../errors.ts";

export type Row = Record<string, unknown>;

/** A query's result, with values as JSON can hold them. */
export interface Result {
  readonly columns: readonly string[];
  readonly rows: readonly (readonly unknown[])[];
}

/** A number if JSON can hold it exactly, else its digits. */
export function exactNumber(digits: string): number | string {
  return /^-?\d/.test(digits) && isSafeNumber(digits) ? Number(digits) : digits;
}

export function parseJsonExactly(text: string): unknown {
  try {
    return parse(text, null, exactNumber);
  } catch {
    return text;
  }
}

/** `2026-09-01 00:00:00.12+00` as `2026-09-01T00:00:00.12Z`. */
export function isoTimestamp(text: string): string {
  return text.replace(/ (?=\d)/, text.includes("(BC)") ? " " : "T").replace(/\+00$/, "Z");
}

/** Rows as objects. A repeated column name gets a number, so that no value is hidden. */
export function objectsOf({ columns, rows }: Result): Row[] {
  const names: string[] = [];
  for (const column of columns) {
    let name = column;
    for (let copy = 2; names.includes(name); copy++) name = `${column}_${copy}`;
    names.push(name);
  }
  return rows.map((row) => Object.fromEntries(names.map((name, at) => [name, row[at]])));
}

export function notAQuery(): Error {
  return refusal(
    "not_a_query",
    "Only a query that reads can be run here.",
    "Rows are written by steps, so that the ledger knows of them.",
  );
}
