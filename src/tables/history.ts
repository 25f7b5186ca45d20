// What a keyed table held in the past, worked out from its deliveries alone.

import { failure } from "../errors.ts";
import type { Keying } from "../project/step.ts";
import { isFirst, nameList } from "../sql/clauses.ts";
import { type Column, DELETED } from "../sql/column.ts";
import type { Dialect } from "../sql/dialect.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import { fingerprintOfRow } from "./checksums.ts";
import { preference } from "./merge.ts";
import { deliveriesOf, type Tables } from "./names.ts";

export interface KeyedRows {
  readonly dialect: Dialect;
  readonly tables: Tables;
  readonly columns: readonly Column[];
  readonly keying: Keying;
}

function isLive({ tables }: KeyedRows): string {
  return tables.marksDeletes ? `not ${DELETED.name}` : "true";
}

function ranked({ tables, columns, keying }: KeyedRows, where: string): string {
  return `(select *, row_number() over (partition by ${nameList(keying.columns)} order by ${preference(keying)}) as _daybook_rank
    from (${deliveriesOf(tables, columns, where)}) d) r`;
}

/** The rows that the table would hold if only the deliveries that meet a condition had come. */
export function keptAmong(table: KeyedRows, where: string): string {
  const { tables, columns, keying } = table;
  if (!keying.isSnapshot)
    return `select * from ${ranked(table, where)} where ${isFirst("_daybook_rank", columns)} and ${isLive(table)}`;
  const deliveries = deliveriesOf(tables, columns, where);
  return `select * from (${deliveries}) d where ${INTERVAL_COLUMN} = (select max(${INTERVAL_COLUMN}) from (${deliveries}) l) and ${isLive(table)}`;
}

/** A delivery begins a version if it was its key's best when it came, and differs from the best before it. */
function versionsOfDeliveries(table: KeyedRows, byKey: string): string {
  const { dialect, tables, columns } = table;
  const print = fingerprintOfRow(dialect, tables.marksDeletes ? [...columns, DELETED] : columns);
  const best = `select *, ${print} as _daybook_print from (
      select *, min(_daybook_rank) over (${byKey}) as _daybook_best from ${ranked(table, "true")}) b where _daybook_rank = _daybook_best`;
  return `select * from (
      select *, lead(${INTERVAL_COLUMN}) over (${byKey}) as _daybook_until from (
        select *, lag(_daybook_print) over (${byKey}) as _daybook_before from (${best}) p) c
      where _daybook_print is distinct from _daybook_before) v
    where ${isLive(table)}`;
}

/** A version is a row that stands unchanged in some dumps in a row. It ends with the dump after the last of them. */
function versionsOfDumps(table: KeyedRows, byKey: string): string {
  const { dialect, tables, columns } = table;
  const deliveries = deliveriesOf(tables, columns, "true");
  const inOrder = `over (order by ${INTERVAL_COLUMN})`;
  const dumps = `select ${INTERVAL_COLUMN}, lag(${INTERVAL_COLUMN}) ${inOrder} as _daybook_previous, lead(${INTERVAL_COLUMN}) ${inOrder} as _daybook_next
    from (select distinct ${INTERVAL_COLUMN} from (${deliveries}) d) i`;
  const rows = `select *, ${fingerprintOfRow(dialect, columns)} as _daybook_print from (${deliveries}) d join (${dumps}) n using (${INTERVAL_COLUMN}) where ${isLive(table)}`;
  const isEdge = (neighbour: string, dump: string): string =>
    `(${neighbour}(${INTERVAL_COLUMN}) over (${byKey}) = ${dump} and ${neighbour}(_daybook_print) over (${byKey}) = _daybook_print) is not true`;
  return `select * from (
      select *, case when _daybook_ends then _daybook_next else lead(_daybook_next) over (${byKey}) end as _daybook_until from (
        select *, ${isEdge("lag", "_daybook_previous")} as _daybook_begins, ${isEdge("lead", "_daybook_next")} as _daybook_ends from (${rows}) r) e
      where _daybook_begins or _daybook_ends) v
    where _daybook_begins`;
}

/** Each row that `keptAmong` gives for some interval, with when it began and ceased to. */
export function versionsOf(table: KeyedRows): string {
  const taken = table.columns.find(({ name }) => /^_valid_(from|to)$/i.test(name));
  if (taken !== undefined)
    throw failure(
      "reserved_column",
      `versions() adds a column "${taken.name}", and the table has one already.`,
      "Give the table's another name.",
    );
  const byKey = `partition by ${nameList(table.keying.columns)} order by ${INTERVAL_COLUMN}`;
  const versions = (table.keying.isSnapshot ? versionsOfDumps : versionsOfDeliveries)(table, byKey);
  return `select ${nameList(table.columns)}, ${INTERVAL_COLUMN} as _valid_from, _daybook_until as _valid_to from (${versions}) h`;
}
