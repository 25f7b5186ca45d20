// A fingerprint in PostgreSQL is the MD5 of a row's text. To read rows back for it takes as long as their COPY, so where DuckDB
// can spell that text exactly it does, while the COPY runs.

import { DUCKDB } from "../../drivers/duckdb/dialect.ts";
import type { Duck } from "../../drivers/duckdb/duck.ts";
import type { Session } from "../../drivers/postgres/session.ts";
import type { Column } from "../../sql/column.ts";
import { columnNamed, INSTANT_TYPE } from "../../sql/columns.ts";
import { INTERVAL_COLUMN, quoteName, quoteText } from "../../sql/text.ts";
import type { FingerprintSum } from "../warehouse.ts";

function quoted(text: string): string {
  return `'"' || ${text} || '"'`;
}

/** SQL for a value that is not NULL, as it stands in a row's text. That is NULL where it is in doubt. Absent for a type that always is. */
function spelling(value: string, type: string): string | undefined {
  if (/^(SMALLINT|INTEGER|BIGINT|UUID)$/.test(type)) return `${value}::varchar`;
  if (type === "BOOLEAN") return `if(${value}, 't', 'f')`;
  // DuckDB leaves out the zero before the point where a type has no digit there.
  if (type.startsWith("DECIMAL")) return `regexp_replace(${value}::varchar, '^(-?)\\.', '\\10.')`;
  if (type === "VARCHAR") {
    const escaped = `replace(replace(${value}, '\\', '\\\\'), '"', '""')`;
    return `if(regexp_matches(${value}, '^$|["\\\\(), \\t\\n\\v\\f\\r]'), ${quoted(escaped)}, ${value})`;
  }
  const time = type === INSTANT_TYPE ? `make_timestamp(epoch_us(${value}))` : value;
  const text = type === "DATE" ? `${value}::varchar` : type === INSTANT_TYPE ? quoted(`${time}::varchar`) : undefined;
  return text && `case when isfinite(${value}) then case when year(${time}) between 1 and 9999 then ${text} end end`;
}

/** Whether the table would hold the rows as they are sent, and the server spell them so. */
export async function storesAsSent(session: Session, table: string): Promise<boolean> {
  const [found] = await session.rows<{ is: boolean }>(
    `select not relhastriggers and current_setting('server_encoding') = 'UTF8' and row('\u00e0\u0085')::text = '(\u00e0\u0085)' as is
     from pg_class where oid = ${quoteText(table)}::regclass`,
  );
  return found?.is === true;
}

/** Absent unless `select` has just the table's columns, and DuckDB can spell every value. */
export async function sumFingerprints(
  duck: Duck,
  select: string,
  own: readonly Column[],
  table: readonly Column[],
): Promise<FingerprintSum[] | undefined> {
  const fields = table.flatMap(({ name, type }) => {
    const text = columnNamed(own, name)?.type === type ? spelling(quoteName(name), type) : undefined;
    return text === undefined ? [] : `if(${quoteName(name)} is null, '', ${text})`;
  });
  if (fields.length < table.length) return undefined;
  const half = (from: number): string => `('0x' || substr(print, ${from}, 16))::ubigint`;
  // PostgreSQL takes each half as a signed number.
  const sums = await duck.rows<{ at: number; n: number; spelt: number; high: string; low: string; negative: number }>(
    `select ${DUCKDB.epochMs(INTERVAL_COLUMN)} as "at", count(*) as n, count(print) as spelt, sum(${half(1)})::varchar as high,
       sum(${half(17)})::varchar as low, count(*) filter (print[17] >= '8') as negative
     from (select md5('(' || ${fields.join(" || ',' || ")} || ')') as print, ${INTERVAL_COLUMN} from (${select})) group by ${INTERVAL_COLUMN}`,
  );
  if (sums.some(({ n, spelt }) => spelt < n)) return undefined;
  return sums.map(({ at, n, high, low, negative }) => ({
    at,
    n,
    total: String(((BigInt(high) - BigInt(negative)) << 64n) + BigInt(low)),
  }));
}
