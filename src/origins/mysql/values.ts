// How each of MySQL's types leaves it as text, and how DuckDB takes that back with nothing lost.

import type { Field } from "../../drivers/mysql/session.ts";
import { failure } from "../../errors.ts";
import { castExactly } from "../../ingest/typing/convert.ts";
import { instantIn } from "../../ingest/typing/sql.ts";
import { exactDecimal, orRefuse } from "../../ingest/typing/text-rows.ts";
import { typeNamed } from "../../project/columns.ts";
import { INSTANT_TYPE } from "../../sql/columns.ts";
import { OPEN_SCALE, type Query } from "../query.ts";
import { backticked } from "./sql.ts";
import type { madeOf } from "./times.ts";

/** The protocol's numbers. */
const TYPE = { float: 4, double: 5, null: 6, timestamp: 7, bit: 16, json: 245, decimal: 246 };
const UNSIGNED = 32;
const BINARY_CHARSET = 63;

/** DuckDB's type for each, and for its unsigned form. */
const PLAIN: Readonly<Record<number, readonly [string, string?]>> = {
  1: ["SMALLINT"],
  2: ["SMALLINT", "INTEGER"],
  9: ["INTEGER"],
  3: ["INTEGER", "BIGINT"],
  8: ["BIGINT", "DECIMAL(20,0)"],
  13: ["SMALLINT"],
  10: ["DATE"],
  11: ["TIME"],
  12: ["TIMESTAMP"],
  [TYPE.timestamp]: [INSTANT_TYPE],
};

const WIDE_DECIMAL = "wide decimal";

/** MySQL's SQL for a column as text, and DuckDB's type for it. */
function leaving({ name, columnType = 0, flags, columnLength = 0, decimals, characterSet }: Field): [string, string] {
  const value = backticked(name);
  const isUnsigned = (Number(flags) & UNSIGNED) !== 0;
  const [signed, unsigned = signed] = PLAIN[columnType] ?? [];
  if (signed !== undefined) return [value, (isUnsigned && unsigned) || signed];
  // A FLOAT prints with six digits, and a DOUBLE(m,d) with d places.
  if (columnType === TYPE.float) return [`${value} + 0e0`, "FLOAT"];
  if (columnType === TYPE.double) return [`${value} + 0e0`, "DOUBLE"];
  if (columnType === TYPE.bit)
    return [
      `cast(${value} as unsigned)`,
      columnLength === 1 ? "BOOLEAN" : columnLength < 64 ? "BIGINT" : "DECIMAL(20,0)",
    ];
  if (columnType === TYPE.decimal) {
    // Its length counts the point and the sign.
    const precision = Math.max(1, decimals, columnLength - Number(decimals > 0) - Number(!isUnsigned));
    return [value, precision <= 38 ? `DECIMAL(${precision},${decimals})` : WIDE_DECIMAL];
  }
  if (columnType !== TYPE.json && columnType !== TYPE.null && characterSet === BINARY_CHARSET)
    return [`hex(${value})`, "BLOB"];
  return [`convert(${value} using utf8mb4) collate utf8mb4_bin`, columnType === TYPE.json ? "JSON" : "VARCHAR"];
}

function arriving(column: Field, given: string, field: string, query: Query, made: ReturnType<typeof madeOf>): string {
  const { types, timezone, bounds } = query;
  const asked = typeNamed(types, column.name);
  if (
    made === "both" &&
    (given === "TIMESTAMP" || (given === "VARCHAR" && asked === "timestamp")) &&
    (timezone ?? bounds?.rowsZone ?? "UTC") !== "UTC"
  )
    throw failure(
      "inexact_value",
      `The column "${column.name}" may be made of a TIMESTAMP, which is in UTC, or of a DATETIME, which is in the step's \`timezone\`.`,
      "Work it out from one of them in the outer SELECT, or put it in that zone there with convert_tz(). If it is a view's, grant the role SHOW VIEW.",
    );
  const type = given === "TIMESTAMP" && made === "instants" ? INSTANT_TYPE : given;
  const advice =
    types === undefined ? "Cast it in the SQL, to char." : "Give it another type in `columns`, such as text.";
  const zeroDates = /^(DATE|TIMESTAMP)/.test(type) ? " For a zero date to be NULL, select if(… + 0 = 0, null, …)." : "";
  const orFail = (value: string, what: string): string =>
    orRefuse(column.name, field, value, `which ${what} cannot hold. ${advice}${zeroDates}`);
  if (asked !== undefined) {
    const text = { BLOB: `try(decode(unhex(${field})))`, FLOAT: `(${field}::double::float::varchar)` }[type] ?? field;
    const zone = type === INSTANT_TYPE || made === "instants" ? "UTC" : timezone;
    return orFail(`(${castExactly(text, asked, zone)})`, `the type ${asked}`);
  }
  if (type === "VARCHAR") return field;
  if (type === "BLOB") return `unhex(${field})`;
  if (type === "FLOAT") return `${field}::double::float`;
  if (type === INSTANT_TYPE) return instantIn("UTC", `(${orFail(`try_cast(${field} as timestamp)`, "a timestamp")})`);
  if (type !== WIDE_DECIMAL) return orFail(`try_cast(${field} as ${type})`, `a ${type}`);
  const scale = Math.min(column.decimals, OPEN_SCALE);
  return orFail(exactDecimal(field, scale), `decimal(38,${scale})`);
}

/** MySQL's SQL for a column as a field of CSV, and DuckDB's for that `field` as a value. */
export function passage(column: Field, field: string, query: Query, made: ReturnType<typeof madeOf>): [string, string] {
  const [text, type] = leaving(column);
  const needsQuotes = ["VARCHAR", "JSON", "BLOB"].includes(type);
  const csv = needsQuotes
    ? `concat('"', ${type === "BLOB" ? text : `replace(${text}, '"', '""')`}, '"')`
    : `concat(${text})`;
  // A text that is too long to be sent is NULL too, and must make its line so.
  const orEmpty = needsQuotes ? `if(${backticked(column.name)} is null, '', ${csv})` : `ifnull(${csv}, '')`;
  return [orEmpty, arriving(column, type, field, query, made)];
}
