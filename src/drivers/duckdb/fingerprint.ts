import type { Column } from "../../sql/column.ts";
import { quoteName, quoteText } from "../../sql/text.ts";
import { rewriteScalars, type ScalarRewrite } from "./nested.ts";

/** A sort key spells out a value exactly, but for these, in which it keeps only what decides the order. */
const keepWhatSortingIgnores: ScalarRewrite = (value, type) => {
  if (type === "FLOAT" || type === "DOUBLE")
    return `if(${value} = 0 and signbit(${value}), [${value}, ${value}], [${value}])`;
  if (type === "VARIANT") return `[variant_typeof(${value}), ${value}::varchar]`;
  return type === "TIME WITH TIME ZONE" || type.startsWith("UNION")
    ? `struct_pack(key := ${value}, text := ${value}::varchar)`
    : undefined;
};

/** Bytes that differ for any two rows which a query could tell apart. */
export function exactBytes(columns: readonly Column[], prefix: string = ""): string {
  const values = columns.map(({ name, type }) => {
    const value = prefix + quoteName(name);
    return rewriteScalars(value, type, keepWhatSortingIgnores) ?? value;
  });
  // A key of a few bytes would come as a BIGINT, so it ends with some text.
  return `create_sort_key(${[...values, "''"].map((value) => `${value}, 'asc nulls last'`).join(", ")})`;
}

const HASHED_WHOLE = /^(VARCHAR|JSON|BLOB|BOOLEAN|U?(TINYINT|SMALLINT|INTEGER|BIGINT)|FLOAT|DOUBLE|DATE|TIME[A-Z_ ]*)$/;

/** hash() takes -1 for 0 in a 128-bit number, a month for a day, and [0, 1] for [1], so those are hashed by their bytes. */
function hashable({ name, type }: Column): string {
  const isNarrow = Number(/^DECIMAL\((\d+),\d+\)$/.exec(type)?.[1]) <= 18;
  if (isNarrow || HASHED_WHOLE.test(type)) return quoteName(name);
  return type === "INTERVAL" ? `${quoteName(name)}::varchar` : `create_sort_key(${quoteName(name)}, 'asc nulls last')`;
}

/** The checksum of ledger format 1. It misses changes, and is kept only so that `audit` can check what that format wrote. */
export function formerDigest(columns: readonly Column[]): string {
  const parts = columns.map((column) => {
    const hash = `hash(hash(${hashable(column)}, ${quoteText(column.name.toLowerCase())}))`;
    return `case when ${quoteName(column.name)} is null then 0 else ${hash} end`;
  });
  return `hex((sum(hash(${parts.reduce((all, part) => `xor(${all}, ${part})`)})) % 18446744073709551616)::ubigint)`;
}
