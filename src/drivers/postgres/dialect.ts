import { codeOf } from "../../errors.ts";
import { shortHash } from "../../hash.ts";
import { nameList } from "../../sql/clauses.ts";
import type { Column } from "../../sql/column.ts";
import { INSTANT_TYPE } from "../../sql/columns.ts";
import type { Dialect } from "../../sql/dialect.ts";
import { quoteName, quoteText } from "../../sql/text.ts";
import { formatInstant } from "../../time/interval.ts";
import { storedInPostgres, toPostgres } from "./types.ts";

const MOST_NAME_BYTES = 63;
const SYSTEM_COLUMNS = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

/** The checksum of ledger format 1, kept only so that `audit` can check what that format wrote. */
function formerDigest(columns: readonly Column[]): string {
  const parts = columns.map(({ name, type }) => {
    const seed = Number.parseInt(shortHash(name.toLowerCase()).slice(0, 7), 16);
    // Text would follow the session's zone.
    const value =
      type === INSTANT_TYPE
        ? `timestamp_hash_extended(${quoteName(name)} at time zone 'UTC', ${seed})`
        : `hashtextextended(${quoteName(name)}::text, ${seed})`;
    return `coalesce(${value}, 0)`;
  });
  return `sum(hashint8extended(${parts.join(" # ")}, 0))::text`;
}

/** Begins the name of an index that `rows_per` reads by. */
export const LOOK_UP_INDEX = "_daybook_look_up_";

/** Long values are indexed by how they begin. A hash index would take any length, but is very slow for a value with many rows. */
function indexed(value: string, type: string): string {
  return type === "VARCHAR" || type === "BLOB" ? `substr(${value}, 1, 64)` : value;
}

export const POSTGRES: Dialect = {
  digestKind: "p2",
  grammar: "postgres",
  mostRedone: 0.1,
  unionAll: "union all",
  allowsBareSubquery: false,
  plainText: (value) => `${value} collate "default"`,
  sha256: (text) => `encode(sha256(convert_to(${text}, 'UTF8')), 'hex')`,
  typeSql: toPostgres,
  storedType: storedInPostgres,
  faultOfName(name): string | undefined {
    if (Buffer.byteLength(name) > MOST_NAME_BYTES)
      return `is longer than the ${MOST_NAME_BYTES} bytes that PostgreSQL allows`;
    return SYSTEM_COLUMNS.includes(name) ? "is that of one of PostgreSQL's system columns" : undefined;
  },
  retyped: (value, type) => `cast(${value} as ${toPostgres(type)})`,
  movesTables: true,
  // A bare name such as CET would be taken for an abbreviation, which has one offset all year.
  zoneSql: (zone) => quoteText(zone === "UTC" || zone.includes("/") ? zone : `:${zone}`),
  instant: (ms) => `timestamptz '${formatInstant(ms)}'`,
  epochMs: (instant) =>
    `cast(floor(extract(epoch from nullif(nullif(${instant}, 'infinity'), '-infinity')) * 1000) as bigint)`,
  fingerprint(columns): string {
    // An instant's text would follow the session's zone.
    const values = columns.map(
      ({ name, type }) => quoteName(name) + (type === INSTANT_TYPE ? " at time zone 'UTC'" : ""),
    );
    return `md5(row(${values.join(", ")})::text)`;
  },
  // OFFSET 0 would do too, but leaves the scan to one process.
  once: (value) => `unnest(array[${value}])`,
  sumOfFingerprints(fingerprint): string {
    const half = (from: number): string => `sum(('x' || substr(${fingerprint}, ${from}, 16))::bit(64)::bigint)`;
    return `(${half(1)} * 18446744073709551616 + ${half(17)})::text`;
  },
  // A trigger may change the rows afterwards.
  returnsStoredRows: false,
  formerDigest: { kind: "p1", of: formerDigest },
  index(table, columns): string[] {
    // A B-tree refuses a value past about 2.7 kB, and a hash index takes any. It can have only one column.
    const isLong = ({ type }: Column): boolean => ["VARCHAR", "BLOB", "JSON"].includes(type) || type.endsWith("]");
    const short = columns.filter((column) => !isLong(column));
    return [
      ...(short.length > 0 ? [`create index on ${table} (${nameList(short)})`] : []),
      ...columns.filter(isLong).map(({ name }) => `create index on ${table} using hash (${quoteName(name)})`),
    ];
  },
  looksUpByIndex: true,
  // The default cost is a spinning disk's, by which it scans millions of rows to find thousands.
  // A small sample is enough for the statistics of a temporary copy.
  favourIndexes: (isOn) => [
    `set local random_page_cost to ${isOn ? "1.1" : "default"}; set local default_statistics_target to ${isOn ? "10" : "default"}`,
  ],
  lookUpIndex(table, columns): string[] {
    const list = columns.map(({ name, type }) => indexed(quoteName(name), type)).join(", ");
    const [name, id] = [quoteText(`${LOOK_UP_INDEX}${shortHash(list)}_`), `${quoteText(table)}::regclass::oid`];
    // Looked for first, since `if not exists` would lock the table. The table's number keeps the name unique in its schema.
    const body = `begin
      if not exists (select from pg_index join pg_class c on c.oid = indexrelid where indrelid = ${id} and starts_with(relname, ${name}))
      then execute 'create index ' || ${name} || ${id} || ${quoteText(` on ${table} (${list})`)}; analyze ${table}; end if;
    exception when insufficient_privilege then null; end`;
    return [`do ${quoteText(body)}`];
  },
  equals: (column, value, type) =>
    [...new Set([`${indexed(column, type)} = ${indexed(value, type)}`, `${column} = ${value}`])].join(" and "),
  // An unknown column or function, a column outside its GROUP BY, an ambiguous column, and types that do not match.
  isUnbound: (error) => ["42703", "42883", "42803", "42702", "42804"].includes(codeOf(error) ?? ""),
  // A publication FOR ALL TABLES forbids both on a table with no replica identity. Only its owner can give it one,
  // and one that a user has chosen stays.
  readyForChanges: (table) => [
    `do $ready$ begin
      if exists (select from pg_class t where oid = ${quoteText(table)}::regclass and relreplident = 'd'
        and not exists (select from pg_index where indrelid = t.oid and indisprimary))
      then alter table ${table} replica identity full; end if;
    exception when insufficient_privilege then null; end $ready$`,
  ],
};
