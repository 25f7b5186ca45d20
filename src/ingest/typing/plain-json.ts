import { pathList } from "../../drivers/duckdb/duck.ts";
import { nullsOf } from "../../project/columns.ts";
import type { DeclaredColumn, FileReading } from "../../project/step.ts";
import { quoteText } from "../../sql/text.ts";
import type { Prepared } from "../prepare.ts";
import type { ColumnMatcher } from "../text/header.ts";
import { isJsonObject } from "../text/json-values.ts";
import { matches } from "./sql.ts";
import { COLUMNS_AT_ONCE } from "./survey.ts";

// DuckDB's own reader, for JSON Lines. It rounds long numbers and hides repeated keys, so each line must first match a
// pattern that leaves no room for those.

const HEX = "[0-9a-fA-F]";
/** Any escape but a NUL, or half of a surrogate pair. */
const ESCAPE = String.raw`\\(["\\/bfnrt]|u([1-9a-ce-fA-CE-F]${HEX}{3}|[dD][0-7]${HEX}{2}|0[1-9a-fA-F]${HEX}{2}|00[1-9a-fA-F]${HEX}|000[1-9a-fA-F]|[dD][89abAB]${HEX}{2}\\u[dD][c-fC-F]${HEX}{2}))`;
const STRING = String.raw`"([^"\\]|${ESCAPE})*"`;
const WHOLE = String.raw`0|-?[1-9]\d*`;
const ANY_NUMBER = String.raw`-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d\d?)?`;
/** How deep a value that no column takes may be nested. */
const DEPTH = 3;

/** The numbers that DuckDB gives back with the value that the column would take from their own digits. */
function numbersFor(column: DeclaredColumn, reading: FileReading): string {
  const { type } = column;
  // `nulls` goes by the digits as they are written, and DuckDB prints a fraction in its own way.
  if (nullsOf(column, reading).some((word) => /\d/.test(word))) return WHOLE;
  // A bare -0 would come back as 0.
  if (type === "double") return String.raw`${WHOLE}|-?(0|[1-9]\d*)(\.\d+([eE][+-]?\d\d?)?|[eE][+-]?\d\d?)`;
  // A double keeps 15 digits.
  return type.startsWith("decimal") ? String.raw`${WHOLE}|-?(0|[1-9]\d{0,8})\.\d{1,6}` : WHOLE;
}

function valueFor(column: DeclaredColumn | undefined, reading: FileReading): string {
  if (column !== undefined) return `(${STRING}|null|true|false|${numbersFor(column, reading)})`;
  let value = `(${STRING}|null|true|false|${ANY_NUMBER})`;
  const scalar = value;
  for (let depth = 0; depth < DEPTH; depth++) value = String.raw`(${scalar}|[\[{](${value}|[ ,:])*[\]}])`;
  return value;
}

function keysOfFirstLine({ head }: Prepared): string[] | undefined {
  try {
    const row: unknown = JSON.parse(head.slice(0, head.indexOf("\n")));
    return isJsonObject(row) ? Object.keys(row) : undefined;
  } catch {
    return undefined;
  }
}

export interface JsonLines {
  readonly from: string;
  /** SQL for a declared column's text, unless the rows lack it. */
  readonly fieldOf: (at: number) => string | undefined;
  readonly undeclared: readonly string[];
}

/** Absent unless the first line is a row in which each column's key is beyond doubt. Every other line must have the same keys. */
export function plainJsonLines(
  files: readonly Prepared[],
  matcher: ColumnMatcher,
  reading: FileReading,
): JsonLines | undefined {
  const { columns } = matcher;
  const keys = reading.rowsPath === undefined ? keysOfFirstLine(files[0] as Prepared) : undefined;
  if (keys === undefined || keys.length > COLUMNS_AT_ONCE || !keys.every((key) => /^[\w -]+$/.test(key)))
    return undefined;
  const isNested = ({ type, name, from }: DeclaredColumn): boolean =>
    type === "json" || [name, ...from].some((each) => each.includes("."));
  const own = columns.map((column) => keys.filter((key) => matcher.named(key).includes(column)));
  const isSure = own.every((found, at) => found.length === 1 || (found.length === 0 && columns[at]?.optional));
  const taken = keys.filter((key) => matcher.named(key).length > 0);
  if (columns.some(isNested) || !isSure || taken.length === 0 || taken.some((key) => matcher.named(key).length > 1))
    return undefined;
  const line = String.raw`\{ ?${keys.map((key) => `"${key}": ?${valueFor(matcher.named(key)[0], reading)}`).join(", ?")} ?\}`;
  const values = `json_extract_string(json, [${taken.map((key) => quoteText(`$."${key}"`)).join(", ")}])`;
  const lines = `read_ndjson_objects(${pathList(files.map(({ path }) => path))}, compression = 'uncompressed', hive_partitioning = false)`;
  return {
    from: `(select file_index, case when ${matches("json", line)} then ${values} else error('a line is in doubt') end as fields from ${lines})`,
    fieldOf: (at) => own[at]?.[0] && `fields[${taken.indexOf(own[at][0]) + 1}]`,
    undeclared: keys.filter((key) => !taken.includes(key)),
  };
}
