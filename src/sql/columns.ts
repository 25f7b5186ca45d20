export const INSTANT_TYPE = "TIMESTAMP WITH TIME ZONE";

import { groupBy } from "../collections.ts";
import { failure } from "../errors.ts";
import { suggest } from "../text.ts";
import type { Column } from "./column.ts";
import { holdsType, widen } from "./types.ts";

export function columnNamed<T extends { name: string }>(columns: readonly T[], name: string): T | undefined {
  return columns.find((column) => column.name.toLowerCase() === name.toLowerCase());
}

/**
 * Why rows with the `next` columns cannot live beside the table's, if they cannot. An added or wider column can.
 * With `mayOmit`, so can rows that lack a column, or have a narrower one.
 */
export function columnConflict(
  table: readonly Column[],
  next: readonly Column[],
  mayOmit: boolean = false,
): string | undefined {
  const fits = (type: string, stored: string): boolean =>
    mayOmit ? widen([stored, type]) !== undefined : holdsType(type, stored);
  for (const column of table) {
    const match = columnNamed(next, column.name);
    if (match === undefined && !mayOmit) return `the column "${column.name}" was dropped`;
    if (match !== undefined && !fits(match.type, column.type))
      return `the column "${column.name}" changed from ${column.type} to ${match.type}`;
  }
  return undefined;
}

export function isTimeColumn({ type }: Column): boolean {
  return type === "DATE" || /^TIMESTAMP[A-Z_ ]*$/.test(type);
}

/** The date or timestamp column that an option names. `complaint` says what is wrong if there is none. */
export function demandTimeColumn<T extends Column>(
  columns: readonly T[],
  name: string,
  code: string,
  complaint: string,
): T {
  const times = columns.filter(isTimeColumn);
  const column = columnNamed(times, name);
  if (column !== undefined) return column;
  const names = times.map((each) => each.name);
  throw failure(code, complaint, suggest(name, names));
}

/** Lists of columns as one: each column where it is first seen, in the type that holds it in all of them. */
export function uniteColumns(
  lists: readonly (readonly Column[])[],
  onConflict: (same: readonly Column[]) => Error,
): Column[] {
  return [...groupBy(lists.flat(), ({ name }) => name.toLowerCase()).values()].map((same) => {
    const type = widen(same.map((column) => column.type));
    if (type === undefined) throw onConflict(same);
    return { name: (same[0] as Column).name, type };
  });
}

export function sameColumns(a: readonly Column[], b: readonly Column[]): boolean {
  return a.length === b.length && a.every(({ name, type }, at) => name === b[at]?.name && type === b[at]?.type);
}

/** The intervals of a batch have different columns, so each must have a commit of its own. */
export function mixedColumns(): Error {
  return failure("mixed_columns", "These intervals have different columns, and cannot share a commit.");
}
