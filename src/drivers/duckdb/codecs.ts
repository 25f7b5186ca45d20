// How values leave DuckDB for each format of file: exactly, or with an error that names their column.

import { failure, messageOf } from "../../errors.ts";
import type { Column } from "../../sql/column.ts";
import { quoteName, quoteText } from "../../sql/text.ts";
import type { FileOptions } from "../file-options.ts";
import { rewriteScalars, type ScalarRewrite } from "./nested.ts";

/** The one field of the struct in which Daybook's own Parquet files hold an interval, as text. */
export const INTERVAL_FIELD = "_daybook_interval";
const MARK = "Daybook: ";

/** SQL that fails for a value that cannot pass. */
export function refuseValue(column: string, value: string, why: string): string {
  return `error(${quoteText(`${MARK}The column "${column}" holds `)} || left(${value}::varchar, 60) || ${quoteText(`, ${why}`)})`;
}

/** The fault that `refuseValue` raised, without the engine's wrapping. */
export function asValueFault(error: unknown): unknown {
  const [, message] = messageOf(error).split(MARK);
  return message === undefined ? error : failure("inexact_value", message.split("\n")[0] ?? "");
}

/** JSON has no NaN or infinity, so they become strings. */
export function forJson(column: string): ScalarRewrite {
  return (value, type) => {
    if (type === "FLOAT" || type === "DOUBLE")
      return `case when isnan(${value}) then to_json('NaN') when isinf(${value}) then to_json(if(${value} > 0, 'Infinity', '-Infinity')) else to_json(${value}) end`;
    if (type !== "JSON") return undefined;
    // DuckDB parses JSON to put it inside other JSON, and rounds a long number as it does.
    const long = String.raw`regexp_extract_all(replace(${value}::varchar, '.', ''), '[1-9]\d{16,}[1-9]')`;
    const isRounded = `list_bool_or(list_transform(${long}, lambda _daybook_digits: not contains(replace(to_json(${value})::varchar, '.', ''), _daybook_digits)))`;
    return `case when ${isRounded} then ${refuseValue(column, value, "with a number that would be rounded. Cast it to text in the SQL.")} else ${value} end`;
  };
}

function forParquet(column: string, isOwnFile: boolean): ScalarRewrite {
  return (value, type) => {
    const unless = (isExact: string, exact: string, why: string): string =>
      `case when ${value} is null or (${isExact}) then ${exact} else ${refuseValue(column, value, `${why} Cast it to text in the SQL.`)} end`;
    if (["HUGEINT", "UHUGEINT", "BIGNUM"].includes(type)) {
      // DuckDB would write a double.
      const decimal = `try_cast(${value}::varchar as decimal(38,0))`;
      return unless(
        `${decimal} is not null`,
        decimal,
        "which has more than the 38 digits that Parquet is written with.",
      );
    }
    if (type === "TIME WITH TIME ZONE")
      return unless(`ends_with(${value}::varchar, '+00')`, value, "and Parquet keeps no offset.");
    if (type !== "INTERVAL") return undefined;
    if (isOwnFile) return `case when ${value} is not null then {${INTERVAL_FIELD}: ${value}::varchar} end`;
    const fits = `not contains(${value}::varchar, '-') and microsecond(${value}) % 1000 = 0 and hour(${value}) < 24`;
    return unless(fits, value, "and Parquet's intervals have no sign, no part of a millisecond, and under 24 hours.");
  };
}

/** SQL for a column as a file of this format is to have it. */
export function encodeColumn({ name, type }: Column, { format, isOwnFile = false }: FileOptions): string {
  const rewrite =
    format === "parquet" ? forParquet(name, isOwnFile) : format.startsWith("json") ? forJson(name) : undefined;
  return `${(rewrite && rewriteScalars(quoteName(name), type, rewrite)) ?? quoteName(name)} as ${quoteName(name)}`;
}
