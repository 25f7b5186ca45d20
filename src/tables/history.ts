import { nameList, rowList, sameKey } from "../sql/clauses.ts";
import { INTERVAL_COLUMN, quoteName } from "../sql/text.ts";
import { dumpBefore, dumpsOf, IS_VERSION } from "./dumps.ts";
// What a keyed table held in the past, worked out from its deliveries alone.

import { failure } from "../errors.ts";
import type { Keying } from "../project/step.ts";
import { type Column, DELETED } from "../sql/column.ts";
import type { Dialect } from "../sql/dialect.ts";
import { fingerprintOfRow } from "./checksums.ts";
import { preference } from "./keys.ts";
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

/** The rows of a SELECT whose keys are among those of another. It may give more where a key holds a NULL. */
export function withKeysOf(key: readonly string[], rows: string, keys: string): string {
  // Trino would take a short alias for a column of that name.
  const hasNull = key.map((name) => `${quoteName(name)} is null`).join(" or ");
  return `select * from (${rows}) _daybook_row where exists (select 1 from (${keys}) _daybook_key where ${sameKey(key, "_daybook_key", "_daybook_row", false)})
    union all select * from (${rows}) t where ${hasNull}`;
}

/** Each delivery that is set aside now and was once the kept row, with `_daybook_until`: the first interval to deliver a better one. */
function onceKept(table: KeyedRows): string {
  const { tables, columns, keying } = table;
  const aside = `select ${rowList(columns)}, ${isLive(table)} as _daybook_shown from ${tables.superseded}`;
  const kept = withKeysOf(keying.columns, `select ${rowList(columns)}, false from ${tables.main}`, aside);
  const better = `partition by ${nameList(keying.columns)} order by ${preference(keying)} rows between unbounded preceding and 1 preceding`;
  return `select * from (select *, min(${INTERVAL_COLUMN}) over (${better}) as _daybook_until from (${aside} union all ${kept}) c) s
    where _daybook_shown and coalesce(_daybook_until > ${INTERVAL_COLUMN}, true)`;
}

/** The rows that the table would hold if only the intervals that start before an instant had run. */
export function keptBefore(table: KeyedRows, instant: string): string {
  const { tables, columns, keying } = table;
  const where = `${INTERVAL_COLUMN} < ${instant}`;
  const named = (names: readonly string[]): Column[] => columns.filter(({ name }) => names.includes(name));
  if (!keying.isSnapshot)
    table.dialect.demandRankable?.(named(keying.columns), named(keying.keep.map(({ column }) => column)));
  if (tables.hasVersions) return dumpBefore(tables.superseded ?? "", columns, instant);
  if (keying.isSnapshot) {
    const deliveries = deliveriesOf(tables, columns, where);
    return `select * from (${deliveries}) d where ${INTERVAL_COLUMN} = (select max(${INTERVAL_COLUMN}) from (${deliveries}) l) and ${isLive(table)}`;
  }
  // A row that is kept now has been its key's best since it came, so only the keys in the side table need ranking.
  return `select ${rowList(columns)} from ${tables.main} where ${where}
    union all select ${rowList(columns)} from (${onceKept(table)}) o where ${where} and coalesce(_daybook_until >= ${instant}, true)`;
}

/**
 * For each interval among some deliveries, `_daybook_until`: the start of the interval from which none of them is, or was,
 * the kept row. It is NULL if one still is. They need not be in the table any more.
 */
export function lastStanding(table: KeyedRows, changed: string): string {
  const { tables, columns, keying } = table;
  const deliveries = deliveriesOf(tables, columns, "true");
  if (keying.isSnapshot)
    return `select ${INTERVAL_COLUMN}, (select min(d.${INTERVAL_COLUMN}) from (${dumpsOf(tables.superseded ?? "")}) d where d.${INTERVAL_COLUMN} > c.${INTERVAL_COLUMN}) as _daybook_until
      from (select distinct ${INTERVAL_COLUMN} from (${changed}) c) c`;
  const list = nameList([...new Set([...keying.columns, ...keying.keep.map(({ column }) => column)]), INTERVAL_COLUMN]);
  const rivals = withKeysOf(keying.columns, `select ${list}, false from (${deliveries}) d`, changed);
  // Only a delivery that is strictly better ends another's time, so the changed ones go first among equals, and end none.
  const better = `partition by ${nameList(keying.columns)} order by ${preference(keying)}, _daybook_changed desc rows unbounded preceding`;
  return `select ${INTERVAL_COLUMN}, case when count(_daybook_until) = count(*) then max(_daybook_until) end as _daybook_until from (
      select *, min(case when not _daybook_changed then ${INTERVAL_COLUMN} end) over (${better}) as _daybook_until
      from (select ${list}, true as _daybook_changed from (${changed}) c union all ${rivals}) c) s
    where _daybook_changed group by ${INTERVAL_COLUMN}`;
}

/** A delivery begins a version if it was its key's best when it came, and differs from the best before it. */
function versionsOfDeliveries(table: KeyedRows, byKey: string, where: string): string {
  const { dialect, tables, columns } = table;
  const print = fingerprintOfRow(dialect, tables.marksDeletes ? [...columns, DELETED] : columns);
  const best = `select *, ${print} as _daybook_print from (
      select *, min(_daybook_rank) over (${byKey}) as _daybook_best from ${ranked(table, where)}) b where _daybook_rank = _daybook_best`;
  return `select * from (
      select *, lead(${INTERVAL_COLUMN}) over (${byKey}) as _daybook_until from (
        select *, lag(_daybook_print) over (${byKey}) as _daybook_before from (${best}) p) c
      where _daybook_print is distinct from _daybook_before) v
    where ${isLive(table)}`;
}

/** For an older ledger's table, until a run converts it. A version stands unchanged in some dumps in a row, and ends with the next. */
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

export function refuseValidityColumns(columns: readonly Column[]): void {
  const taken = columns.find(({ name }) => /^_valid_(from|to)$/i.test(name));
  if (taken !== undefined)
    throw failure(
      "reserved_column",
      `versions() adds a column "${taken.name}", and the table has one already.`,
      "Give the table's another name.",
    );
}

/** Each version, from its interval until `_daybook_until`. */
function versionRows(table: KeyedRows, where: string): string {
  const byKey = `partition by ${nameList(table.keying.columns)} order by ${INTERVAL_COLUMN}`;
  return table.tables.hasVersions
    ? `select * from ${table.tables.superseded} where ${IS_VERSION} and ${isLive(table)}`
    : (table.keying.isSnapshot ? versionsOfDumps : versionsOfDeliveries)(table, byKey, where);
}

/** Each row that `keptBefore` gives for some interval, with when it began and ceased to. `where` picks keys, but not of dumps. */
export function versionsOf(table: KeyedRows, where: string = "true"): string {
  refuseValidityColumns(table.columns);
  return `select ${nameList(table.columns)}, ${INTERVAL_COLUMN} as _valid_from, _daybook_until as _valid_to from (${versionRows(table, where)}) h`;
}

/** For each interval that changed the table, its start `at`, and how many keys it `added`, `changed` and `deleted`. */
export function changesByInterval(table: KeyedRows): string {
  const key = nameList(table.keying.columns);
  const edges = `select ${key}, case when _daybook_side = 1 then ${INTERVAL_COLUMN} else _daybook_until end as _daybook_at, _daybook_side
    from (${versionRows(table, "true")}) v cross join (values (1), (-1)) sides (_daybook_side)`;
  // Where one version of a key ends and the next begins, the two sides cancel.
  return `select ${table.dialect.epochMs("_daybook_at")} as at, count(*) filter (where net > 0) as added,
    count(*) filter (where net = 0) as changed, count(*) filter (where net < 0) as deleted
    from (select _daybook_at, sum(_daybook_side) as net from (${edges}) e where _daybook_at is not null group by ${key}, _daybook_at) n
    group by _daybook_at`;
}
