import type { ColumnOptions } from "../project/options.ts";
import { PLAIN_NUMBER, PLAIN_TIME } from "./spellings.ts";

const NUMBER = new RegExp(`^${PLAIN_NUMBER}$`);
const GROUPED = /^[+-]?\d{1,3}([., ']\d{3})*([.,]\d+)?$|^[+-]?\d+,\d+$/;
const ISO = new RegExp(`^${PLAIN_TIME}$`);
const NUMERIC_DATE = /^(\d\d?)([/.-])(\d\d?)\2(\d\d|\d{4})( \d\d?:\d\d(:\d\d)?( [AP]M)?)?$/i;
const WORDED_DATE =
  /^(\d\d?[ -][a-z]{3,9}[ -]\d{4}|[a-z]{3,9} \d\d?, \d{4}|\d{4}[/-]\d\d?[/-]\d\d?)([T ]\d\d?:\d\d.*)?$/i;

function patternOf(value: string, isDayFirst: boolean): string {
  const [, , separator = "", , year = "", clock, seconds, half] = NUMERIC_DATE.exec(value) ?? [];
  if (separator === "") {
    const [, between, fraction, offset] = /^.{10}(?:([T ])\d\d:\d\d:\d\d(\.\d+)?(.+)?)?$/.exec(value) ?? [];
    return `%Y-%m-%d${between ? `${between}%H:%M:%S` : ""}${fraction ? ".%f" : ""}${offset ? "%z" : ""}`;
  }
  const date = [...(isDayFirst ? ["%d", "%m"] : ["%m", "%d"]), year.length === 2 ? "%y" : "%Y"].join(separator);
  return clock === undefined ? date : `${date} ${half ? "%I" : "%H"}:%M${seconds ? ":%S" : ""}${half ? " %p" : ""}`;
}

function guessTime(values: readonly string[]): ColumnOptions | undefined {
  if (!values.every((value) => ISO.test(value) || NUMERIC_DATE.test(value) || WORDED_DATE.test(value)))
    return undefined;
  const type = values.some((value) => value.includes(":")) ? "timestamp" : "date";
  const numeric = values.map((value) => NUMERIC_DATE.exec(value)).filter((match) => match !== null);
  const isDayFirst = numeric.some((match) => Number(match[1]) > 12 || match[2] === ".");
  // With no proof of the order, the load asks for it rather than this guessing it.
  if (isDayFirst === numeric.some((match) => Number(match[3]) > 12)) return { type };
  return { type, formats: [...new Set(values.map((value) => patternOf(value, isDayFirst)))] };
}

/** The narrowest type that all the values fit, erring towards text. */
export function guessType(name: string, values: readonly string[]): ColumnOptions {
  const all = (pattern: RegExp): boolean => values.every((value) => pattern.test(value));
  // 007, +4930123456 and 12E3 are codes, which a number would spell another way.
  if (values.length === 0 || values.some((value) => /^(0\d+|\+\d{7,}|\d\d+E\d+)$/.test(value))) return { type: "text" };
  if (all(/^(true|false|yes|no)$/i)) return { type: "boolean" };
  if (/time|date|updated|created|_at$/.test(name)) {
    if (all(/^1\d{12}$/)) return { type: "timestamp", formats: ["epoch_ms"] };
    if (all(/^1\d{9}$/)) return { type: "timestamp", formats: ["epoch_s"] };
  }
  if (all(/^[+-]?\d+$/)) return { type: all(/^[+-]?\d{1,18}$/) ? "bigint" : "text" };
  if (values.every((value) => NUMBER.test(value) || GROUPED.test(value))) {
    return {
      type: all(/^[^.,eE]*([.,]\d{3})*([.,]\d\d)?$/) && !all(/^[^.,]*([.,]\d{3})?$/) ? "decimal(18,2)" : "double",
    };
  }
  return guessTime(values) ?? { type: "text" };
}
