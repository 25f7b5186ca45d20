// A seed's columns, with the types that dbt gives them.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { messageOf, refusal } from "../../errors.ts";
import { CLOCK, DATE, PLAIN_NUMBER } from "../../ingest/spellings.ts";
import { hasOddEdge } from "../../ingest/text/edges.ts";
import { quoteName } from "../../sql/text.ts";
import { COMPILE, type DbtNode, type DbtProject, pathOf } from "../manifest.ts";
import type { Code } from "./code.ts";

export interface Seed {
  readonly bytes: Buffer | string;
  /** For `table({ path })`. */
  readonly options: Record<string, Code>;
  /** What a SELECT must list to give dbt's table. Absent if the file's own table is that already. */
  readonly casts: readonly string[] | undefined;
}

/** dbt gives a column the first of these that all its values fit. */
const GUESSES: readonly [string, RegExp][] = [
  ["integer", /^[+-]?\d+(\.0*)?$/],
  ["float8", new RegExp(`^${PLAIN_NUMBER}$`)],
  ["date", new RegExp(`^${DATE}$`)],
  ["timestamp", new RegExp(`^${DATE}(${CLOCK}|T\\d\\d:\\d\\d)?(Z|[+-]\\d\\d(:?\\d\\d)?)?$`)],
  ["boolean", /^(true|false)$/i],
];

/** The warehouse's types that a file's column can have. Daybook's `timestamp` is an instant, and dbt's is not. */
const TWINS: readonly [RegExp, string][] = [
  [/^(text|string|varchar|character varying)( ?\(\d+\))?$/, "text"],
  [/^(integer|int|int4)$/, "integer"],
  [/^(bigint|int8)$/, "bigint"],
  [/^(double|double precision|float8)$/, "double"],
  [/^(boolean|bool)$/, "boolean"],
  [/^date$/, "date"],
  [/^(?:decimal|numeric) ?\((\d|[12]\d|3[0-8]), ?(\d+)\)$/, "decimal($1,$2)"],
];

/** It begins like a date, and has no such month or day. */
const NO_DATE = /^\d{4}-(00|1[3-9]|[2-9]\d|\d\d-(00|3[2-9]|[4-9]\d))/;

const OFFSET = /:\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)\s*$/;

const NULL = /^\s*(null)?\s*$/i;

function rowsOf(project: DbtProject, node: DbtNode): { bytes: Buffer; rows: string[][] } {
  const path = join(project.dir, pathOf(project, node));
  try {
    const bytes = readFileSync(path);
    const options = {
      bom: true,
      delimiter: node.config.delimiter ?? ",",
      relax_quotes: true,
      relax_column_count: true,
    };
    const rows: string[][] = parse(bytes, { ...options, record_delimiter: ["\r\n", "\n", "\r"] });
    if (rows[0]?.every((name) => name.trim() !== "") !== true) throw new Error("its first line must name every column");
    const again = rows.findLastIndex((row) => row.length > 1 && row.join() === rows[0]?.join());
    if (again > 0)
      throw new Error(`its row ${again + 1} repeats its header, which dbt loads as a row and Daybook leaves out`);
    return { bytes, rows };
  } catch (error) {
    throw refusal(
      "bad_file",
      `The seed ${path} cannot be read: ${messageOf(error)}.`,
      `Fix it, or run \`dbt deps\` if it is a package's. Then run \`${COMPILE}\`.`,
    );
  }
}

/** To dbt a row of empty fields is a row of NULLs, and to Daybook a blank line. The copy has this in its first field. */
const EMPTY = "<null>";

function isEmptyRow(row: readonly string[], header: readonly string[]): boolean {
  return row.length === header.length && row.every((field) => field === "");
}

function withEmptyRowsMarked(header: string[], rows: readonly string[][], separator: string): string {
  const cell = (field: string): string =>
    /["\r\n]/.test(field) || field.includes(separator) ? quoteName(field) : field;
  return [header, ...rows]
    .map((row) => `${isEmptyRow(row, header) ? EMPTY : ""}${row.map(cell).join(separator)}\n`)
    .join("");
}

export function seedOf(project: DbtProject, node: DbtNode): Seed {
  const { column_types, quote_columns, delimiter } = node.config;
  const isPostgres = project.metadata.adapter_type === "postgres";
  const {
    bytes,
    rows: [header = [], ...rows],
  } = rowsOf(project, node);
  const hasEmptyRow = rows.some((row) => isEmptyRow(row, header));
  const separator = delimiter ?? ",";
  const columns = header.map((given, at) => {
    const fields = [...new Set(rows.map((row) => row[at] ?? ""))];
    const values = fields.filter((field) => !NULL.test(field));
    const [guess = "text"] =
      GUESSES.find(([, form]) => values.every((value) => form.test(value.trim()) && !NO_DATE.test(value))) ?? [];
    const wanted = (column_types?.[given] ?? guess).trim();
    const [form, twin] = TWINS.find(([each]) => each.test(wanted.toLowerCase())) ?? [];
    const type = form && wanted.toLowerCase().replace(form, twin ?? "");
    // DuckDB's adapter loads the file itself, and keeps the word "null" as text.
    const nulls = isPostgres ? fields.filter((field) => field !== "" && NULL.test(field)) : [];
    if (hasEmptyRow && at === 0) nulls.push(EMPTY);
    const name = isPostgres && quote_columns === false ? given.toLowerCase() : given;
    // A cast straight to a timestamp would drop the offset, where dbt applies it.
    const hasOffsets =
      column_types?.[given] === undefined && guess === "timestamp" && values.some((value) => OFFSET.test(value));
    return { name, wanted, type, nulls, hasOffsets, hasSpaces: fields.some((field) => field !== field.trim()) };
  });
  const declared = Object.fromEntries(
    columns.map(({ name, type = "text", nulls }) => [name, nulls.length > 0 ? { type, nulls } : type]),
  );
  // JavaScript puts a key such as "2024" first.
  const isPlain = Object.keys(declared).every((name, at) => name === columns[at]?.name && columns[at]?.type);
  return {
    bytes: hasEmptyRow ? withEmptyRowsMarked(header, rows, separator) : bytes,
    options: {
      separator,
      decimal: columns.some(({ type }) => /^(double|decimal)/.test(type ?? "")) ? "." : undefined,
      trim: columns.some(({ hasSpaces }) => hasSpaces) ? false : undefined,
      // To dbt every line of a seed is a row.
      silence: hasOddEdge(rows, (row) => row) ? ["totals", "footnotes"] : undefined,
      columns: declared,
    },
    casts: isPlain
      ? undefined
      : columns.map(({ name, wanted, type, hasOffsets }) => {
          const field = quoteName(name);
          const value = hasOffsets
            ? `case when ${field} ~ '^.*:.*[Z+-].*$' then timezone('UTC', cast(${field} as timestamptz)) else cast(${field} as timestamp) end`
            : field;
          return type === undefined ? `cast(${value} as ${wanted}) as ${quoteName(name)}` : value;
        }),
  };
}
