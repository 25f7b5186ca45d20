// With `snapshot`, the side table has each version of a row once: from the dump that brought it, in the interval's column, until the
// first that lacks it. A row of NULLs that ends where it begins stands for a dump itself, which may have no rows.

import { nameList } from "../sql/clauses.ts";
import type { Column } from "../sql/column.ts";
import { DELETED } from "../sql/column.ts";
import { INSTANT_TYPE } from "../sql/columns.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";

export const UNTIL: Column = { name: "_daybook_until", type: INSTANT_TYPE };

const [FROM, TO] = [INTERVAL_COLUMN, UNTIL.name];

export const IS_VERSION: string = `(${TO} is null or ${TO} > ${FROM})`;

/** A SELECT of the dumps' intervals. */
export function dumpsOf(side: string): string {
  return `select ${FROM} from ${side} where ${TO} = ${FROM}`;
}

/** The condition that a version is in the dump that stands at an instant. */
export function standsAt(instant: string, prefix: string = ""): string {
  return `${prefix}${FROM} <= ${instant} and (${prefix}${TO} is null or ${prefix}${TO} > ${instant})`;
}

/** A SELECT of each dump's rows, with its interval and `DELETED`, less those that the table itself has. */
export function earlierDumpsOf(side: string, columns: readonly Column[]): string {
  const dumps = `select ${FROM}, ${FROM} = (select max(${FROM}) from (${dumpsOf(side)}) l) as _daybook_latest from (${dumpsOf(side)}) i`;
  return `select ${nameList(columns, "v.")}, d.${FROM}, v.${DELETED.name} from (${dumps}) d join ${side} v
    on v.${FROM} <= d.${FROM} and coalesce(v.${TO}, cast('infinity' as timestamptz)) > d.${FROM} where v.${DELETED.name} or not d._daybook_latest`;
}

/** A SELECT of the live rows of the last dump before an instant, with that dump's interval. */
export function dumpBefore(side: string, columns: readonly Column[], instant: string): string {
  return `select ${nameList(columns)}, (select max(${FROM}) from (${dumpsOf(side)}) d where ${FROM} < ${instant}) as ${FROM}
    from ${side} where ${FROM} < ${instant} and (${TO} is null or ${TO} >= ${instant}) and ${IS_VERSION} and not ${DELETED.name}`;
}
