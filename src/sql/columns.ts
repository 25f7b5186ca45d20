export interface Column {
  readonly name: string;
  readonly type: string;
}

export const INSTANT_TYPE = "TIMESTAMP WITH TIME ZONE";

import { failure } from "../errors.ts";
import { suggest } from "../text.ts";

export function columnNamed<T extends { name: string }>(columns: readonly T[], name: string): T | undefined {
  return columns.find((column) => column.name.toLowerCase() === name.toLowerCase());
}

/** Why rows with the `next` columns cannot live beside the table's, if they cannot. An added column can. */
export function columnConflict(
  table: readonly Column[],
  next: readonly Column[],
  mayOmit: boolean = false,
): string | undefined {
  for (const column of table) {
    const match = columnNamed(next, column.name);
    if (match === undefined && !mayOmit) return `the column "${column.name}" was dropped`;
    if (match !== undefined && match.type !== column.type)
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
