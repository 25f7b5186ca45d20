import { messageOf } from "../../errors.ts";
import type { Dialect } from "../../sql/dialect.ts";
import { quoteText } from "../../sql/text.ts";
import { exactBytes, formerDigest } from "./fingerprint.ts";

export const DUCKDB: Dialect = {
  // Raise the number whenever an upgrade of DuckDB changes create_sort_key().
  digestKind: "d2",
  grammar: "duckdb",
  mostRedone: 0.3,
  unionAll: "union all by name",
  allowsBareSubquery: true,
  plainText: (value) => `${value} collate "binary"`,
  typeSql: (type) => type,
  storedType: (type) => type,
  faultOfName: () => undefined,
  // ALTER also converts rows that this transaction has deleted, which need not fit.
  retyped: (value, type) => `try_cast(${value} as ${type})`,
  movesTables: false,
  zoneSql: quoteText,
  instant: (ms) => `make_timestamptz(${ms}000::bigint)`,
  epochMs: (instant) => `cast(floor(epoch_us(${instant}) / 1000.0) as bigint)`,
  fingerprint: (columns) => `md5_number(${exactBytes(columns)})`,
  sha256: (text) => `sha256(${text})`,
  once: (value) => value,
  sumOfFingerprints: (fingerprint) => `sum(${fingerprint}::bignum)::varchar`,
  returnsStoredRows: true,
  formerDigest: { kind: "d1", of: formerDigest },
  // Scans skip by each row group's minimum and maximum. An index made files 8 times larger, and merges slower.
  index: () => [],
  looksUpByIndex: false,
  lookUpIndex: () => [],
  favourIndexes: () => [],
  equals: (column, value) => `${column} = ${value}`,
  isUnbound: (error) => /^(Binder Error|Catalog Error: \w+ Function)/.test(messageOf(error)),
  readyForChanges: () => [],
};
