import { nameList } from "../../sql/clauses.ts";
import { INSTANT_TYPE } from "../../sql/columns.ts";
import type { Dialect } from "../../sql/dialect.ts";
import { quoteName } from "../../sql/text.ts";
import { shortHash } from "../../text.ts";
import { formatInstant } from "../../time/interval.ts";
import { storedInPostgres, toPostgres } from "./types.ts";

export const POSTGRES: Dialect = {
  digestKind: "p1",
  unionAll: "union all",
  allowsBareSubquery: false,
  plainText: (value) => `${value} collate "default"`,
  typeSql: toPostgres,
  storedType: storedInPostgres,
  instant: (ms) => `timestamptz '${formatInstant(ms)}'`,
  epochMs: (instant) =>
    `cast(floor(extract(epoch from nullif(nullif(${instant}, 'infinity'), '-infinity')) * 1000) as bigint)`,
  digest(columns): string {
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
  },
  indexes: (table, columnLists) => columnLists.map((columns) => `create index on ${table} (${nameList(columns)})`),
};
