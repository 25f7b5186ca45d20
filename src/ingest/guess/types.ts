import type { ColumnOptions } from "../../project/options.ts";
import { EXCEL_SERIAL, PLAIN_NUMBER, PLAIN_TIME, SPREADSHEET_ERROR } from "../spellings.ts";

const NUMBER = new RegExp(`^${PLAIN_NUMBER}$`);
const WITH_POINT = /^[+\-−]?(\d+|[1-9]\d{0,2}([,'’\s]\d{3})+)(\.\d+)?$/;
const WITH_COMMA = /^[+\-−]?(\d+|[1-9]\d{0,2}([.'’\s]\d{3})+)(,\d+)?$/;
const ISO = new RegExp(`^${PLAIN_TIME}$`);
const NUMERIC_DATE = /^(\d\d?)([/.-])(\d\d?)\2(\d\d|\d{4})( \d\d?:\d\d(:\d\d)?( [AP]M)?)?$/i;
const WORDED_DATE =
  /^(\d\d?[ -][a-z]{3,9}[ -]\d{4}|[a-z]{3,9} \d\d?, \d{4}|\d{4}[/-]\d\d?[/-]\d\d?)([T ]\d\d?:\d\d.*)?$/i;
const NO_VALUE = /^(n\/?a|n\.a\.|null|none|nil|nan|\\N|[-–—.?]{1,3})$/i;
/** As many as a double always keeps. */
const DOUBLE_DIGITS = 15;

const isNumber = (value: string): boolean => NUMBER.test(value) || WITH_POINT.test(value) || WITH_COMMA.test(value);
const isDate = (value: string): boolean => ISO.test(value) || NUMERIC_DATE.test(value) || WORDED_DATE.test(value);

/** Whether a field is a number or a date. */
export function isValue(field: string): boolean {
  return isNumber(field) || isDate(field);
}

export function isNullWord(field: string): boolean {
  return NO_VALUE.test(field) || SPREADSHEET_ERROR.test(field);
}

/** The decimal mark that some numbers prove, if they prove one. */
export function provenMark(values: readonly string[]): "." | "," | undefined {
  const point = values.some((value) => WITH_POINT.test(value) && !WITH_COMMA.test(value));
  const comma = values.some((value) => WITH_COMMA.test(value) && !WITH_POINT.test(value));
  return point === comma ? undefined : point ? "." : ",";
}

function patternOf(value: string, isDayFirst: boolean): string {
  const [, , separator = "", , year = "", clock, seconds, half] = NUMERIC_DATE.exec(value) ?? [];
  if (separator === "") {
    const [, between, fraction, offset] = /^.{10}(?:([T ])\d\d:\d\d:\d\d(\.\d+)?(.+)?)?$/.exec(value) ?? [];
    return `%Y-%m-%d${between ? `${between}%H:%M:%S` : ""}${fraction ? ".%f" : ""}${offset ? "%z" : ""}`;
  }
  const date = [...(isDayFirst ? ["%d", "%m"] : ["%m", "%d"]), year.length === 2 ? "%y" : "%Y"].join(separator);
  return clock === undefined ? date : `${date} ${half ? "%I" : "%H"}:%M${seconds ? ":%S" : ""}${half ? " %p" : ""}`;
}

function guessTime(values: readonly string[]): ColumnOptions {
  const type = values.some((value) => value.includes(":")) ? "timestamp" : "date";
  const numeric = values.map((value) => NUMERIC_DATE.exec(value)).filter((match) => match !== null);
  const isDayFirst = numeric.some((match) => Number(match[1]) > 12 || match[2] === ".");
  // With no proof of the order, the load asks for it rather than this guessing it.
  if (isDayFirst === numeric.some((match) => Number(match[3]) > 12)) return { type };
  return { type, formats: [...new Set(values.map((value) => patternOf(value, isDayFirst)))] };
}

function guessFraction(values: readonly string[], given: string | undefined): ColumnOptions {
  if (values.some((value) => /e/i.test(value))) return { type: "double" };
  const mark = provenMark(values) ?? given ?? ".";
  const parts = values.map((value) => value.split(mark).map((part) => part.replace(/\D/g, "").length));
  const most = (lengthOf: (each: number[]) => number | undefined): number =>
    parts.reduce((longest, each) => Math.max(longest, lengthOf(each) ?? 0), 0);
  const [whole, scale] = [most((each) => each[0]), most((each) => each[1])];
  if (scale === 2 && whole <= 16) return { type: "decimal(18,2)" };
  // A double prints as up to 17 digits, and comes back from those as it was.
  const losesDigits = (value: string, at: number): boolean =>
    (parts[at]?.[0] ?? 0) + (parts[at]?.[1] ?? 0) > DOUBLE_DIGITS && String(Number(value)) !== value;
  if (!values.some(losesDigits)) return { type: "double" };
  return { type: whole + scale <= 38 ? `decimal(38,${scale})` : "text" };
}

function narrowestType(name: string, values: readonly string[], mark: string | undefined): ColumnOptions {
  const all = (pattern: RegExp): boolean => values.every((value) => pattern.test(value));
  // 007, +4930123456 and 12E3 are codes, which a number would spell another way.
  if (values.length === 0 || values.some((value) => /^(0\d+(\.\d+)?|\+\d{7,}|\d+[Ee]\d+)$/.test(value)))
    return { type: "text" };
  if (/(^|_)(version|zip|zipcode|postcode|postal|plz|phone|tel|telephone|mobile|fax)($|_)/.test(name) || all(/^\+\d+$/))
    return { type: "text" };
  if (all(/^\d{1,3}(\.\d{1,3}){3}$/)) return { type: "text" };
  // "NO" alone may be Norway.
  if (all(/^(true|false|yes|no)$/i) && !all(/^NO$/)) return { type: "boolean" };
  if (/time|(^|_)date|updated|created|_at$/.test(name)) {
    if (all(/^1\d{12}$/)) return { type: "timestamp", formats: ["epoch_ms"] };
    if (all(/^1\d{9}$/)) return { type: "timestamp", formats: ["epoch_s"] };
  }
  if (/(^|_)(date|day|datum)($|_)/.test(name) && all(/^[34]\d{4}$/)) return { type: "date", formats: [EXCEL_SERIAL] };
  if (all(/^[+-]?\d+$/)) return { type: all(/^[+-]?\d{1,18}$/) ? "bigint" : "text" };
  // 1.1 and 1.10 are two codes.
  if (/(^|_)(id|code|sku|section|ref)$/.test(name) && !all(/\.0$/) && values.every(isNumber)) return { type: "text" };
  if (values.every(isNumber)) return guessFraction(values, mark);
  return values.every(isDate) ? guessTime(values) : { type: "text" };
}

/** The narrowest type that all the values fit, erring towards text. `mark` is the decimal mark of the files. */
export function guessType(name: string, values: readonly string[], mark: string | undefined): ColumnOptions {
  const real = values.filter((value) => !isNullWord(value));
  const options = narrowestType(name, real, mark);
  // Among texts "NA" may be Namibia. An error cell is never a value.
  const nulls = values.filter((value) => (options.type === "text" ? SPREADSHEET_ERROR.test(value) : isNullWord(value)));
  return nulls.length === 0 ? options : { ...options, nulls };
}
