// What is asked of a database, whichever it is.

import { failure } from "../errors.ts";
import type { TextRows } from "../ingest/typing/text-rows.ts";
import type { Silence } from "../project/doubts.ts";
import type { ColumnTypes } from "../project/step.ts";
import type { Draft } from "../project/template/marks.ts";
import type { Scratch } from "../scratch.ts";
import { suggest } from "../text.ts";
import type { Interval } from "../time/interval.ts";

/** A number of no stated scale needs one type for every interval, so it cannot be fitted to the rows. */
export const OPEN_SCALE = 18;

export interface Bounds {
  readonly interval: Interval;
  /** That of the origin's timestamps that carry none. */
  readonly rowsZone: string;
  /** Its readers take each interval's rows for a dump, so those may repeat. */
  readonly isDump: boolean;
}

export interface Query {
  /** A table's name as the user wrote it, or SQL whose values are not escaped yet. */
  readonly from: string | Draft;
  /** The timetable's. */
  readonly zone: string;
  /** The end of the interval that is asked for. */
  readonly untilMs: number;
  /** For a query by interval. It is not read again, so a row that commits later would be missed for good. */
  readonly bounds?: Bounds;
  readonly silence: Silence;
  readonly exclude?: readonly string[] | undefined;
  /** Other types for some columns, and the zone of those of their times that carry none. */
  readonly types?: ColumnTypes;
  readonly timezone?: string | undefined;
  /** Called before the rows are read. It throws if the columns will not do. */
  keyAmong?(columns: readonly string[], primaryKey: () => Promise<string[]>): Promise<string[]>;
}

export interface Dump {
  readonly rows: TextRows;
  readonly key: readonly string[];
}

/** Reads some queries in one snapshot. The first one's fault is thrown, and each other's stands in place of its rows. */
export type Database = (
  url: string,
  queries: readonly Query[],
  scratch: Scratch,
  signal: AbortSignal,
) => Promise<(Dump | Error)[]>;

/** Gives each of the `names` that an option has, as the origin spells it. */
export function amongColumns(columns: readonly string[], names: readonly string[], option: string): string[] {
  return names.map((name) => {
    const found = columns.includes(name) ? name : columns.find((each) => each.toLowerCase() === name.toLowerCase());
    if (found !== undefined) return found;
    const message = `${option} names "${name}", which is not among the columns that are read.`;
    throw failure("no_column", message, suggest(name, columns));
  });
}

export function withoutExcluded(columns: readonly string[], { exclude = [] }: Query): string[] {
  amongColumns(columns, exclude, "`exclude`");
  const isExcluded = (name: string): boolean =>
    exclude.some((each) => (columns.includes(each) ? each === name : each.toLowerCase() === name.toLowerCase()));
  return columns.filter((name) => !isExcluded(name));
}
