import type { DeclaredColumn } from "../../project/step.ts";
import { quoteText } from "../../sql/text.ts";
import { CLOCK, DATE, EXCEL_SERIAL, PLAIN_TIME } from "../spellings.ts";
import { AMBIGUOUS, inFiles, instantIn, matches } from "./sql.ts";

const PARTS = String.raw`(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?(.*?)(?:(?:T|,? +| at )(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([ap])\.?m\.?)? ?(?:(Z|UTC|GMT)|(?:UTC|GMT)?([+-]\d\d(?::?\d\d)?))?)?$`;
const PART_NAMES = "['day', 'hour', 'minute', 'second', 'fraction', 'half', 'utc', 'shift']";
const SURE_ZONE = "UTC|GMT|[A-Z][a-z]+/[A-Z]";
const COMPACT = String.raw`^(\d{8})T(\d\d)(\d\d)(\d\d)`;
const EITHER_ORDER = String.raw`^(\d\d?)[/-](\d\d?)[/-](\d{4})`;
/** It would only be rejected, while the same file's 01.02.2024 loaded as the wrong day. */
const DOTTED_MONTH_FIRST = String.raw`(0?[1-9]|1[0-2])\.(1[3-9]|2\d|3[01])\.\d{4}`;
/** Dots mean day first nearly everywhere. */
const DAY_FORMATS = [
  "%Y-%m-%d",
  "%Y/%m/%d",
  "%Y.%m.%d",
  "%d.%m.%Y",
  "%d %b %Y",
  "%d %B %Y",
  "%d-%b-%Y",
  "%d/%b/%Y",
  "%b %d %Y",
  "%B %d %Y",
];

function field(value: string, group: number): string {
  return `try_cast(regexp_extract(${value}, ${quoteText(EITHER_ORDER)}, ${group}) as integer)`;
}

/** SQL for whether a column proves its dates to be day first, or month first. */
export function orderEvidence(value: string): { dayFirst: string; monthFirst: string } {
  const proves = (day: number, month: number): string =>
    `bool_or(${field(value, day)} between 13 and 31 and ${field(value, month)} <= 12)`;
  return { dayFirst: proves(1, 2), monthFirst: proves(2, 1) };
}

/** The files in which a column's order is beyond doubt. */
export interface Orders {
  readonly dayFirst: readonly number[];
  readonly monthFirst: readonly number[];
}

export function timeParts(value: string): string {
  return `regexp_extract(regexp_replace(${value}, ${quoteText(COMPACT)}, '\\1T\\2:\\3:\\4'), ${quoteText(PARTS)}, ${PART_NAMES})`;
}

/** Rewrites a common spelling, cut up by `timeParts`, as `PLAIN_TIME`. NULL if it is not one. */
export function plainTime(value: string, parts: string, orders: Orders): string {
  const day = `${parts}.day`;
  const [first, second] = [field(day, 1), field(day, 2)];
  const isEitherOrder = matches(day, EITHER_ORDER);
  const dayFirst = `(${inFiles(orders.dayFirst)} or ${first} > 12)`;
  const numeric = (format: string): string => `try_strptime(replace(${day}, '-', '/'), '${format}')`;
  const tidy = String.raw`regexp_replace(regexp_replace(${day}, '(?i)(\d)(st|nd|rd|th)\b', '\1'), '[., ]* ', ' ', 'g')`;
  const date = String.raw`case when ${isEitherOrder} then case when ${dayFirst} then ${numeric("%d/%m/%Y")} else ${numeric("%m/%d/%Y")} end
    when ${matches(day, String.raw`[12]\d{7}`)} then try_strptime(${day}, '%Y%m%d')
    when regexp_matches(${day}, '^[1-9]\d{3}\D|\D[1-9]\d{3}$') then try_strptime(${tidy}, [${DAY_FORMATS.map(quoteText).join(", ")}]) end`;
  const hour = `try_cast(${parts}.hour as integer)`;
  const hour24 = `case when ${parts}.half = '' then ${hour} when ${hour} between 1 and 12 then ${hour} % 12 + if(lower(${parts}.half) = 'p', 12, 0) end`;
  const clock = `' ' || lpad((${hour24})::varchar, 2, '0') || ':' || ${parts}.minute || ':' || lpad(${parts}.second, 2, '0')
    || '.' || rpad(${parts}.fraction, 6, '0') || if(${parts}.utc = '', ${parts}.shift, 'Z')`;
  const isSettled = inFiles([...orders.dayFirst, ...orders.monthFirst]);
  return `case when ${matches(value, PLAIN_TIME)} then ${value}
    when ${isEitherOrder} and not ${isSettled} and ${first} <> ${second} and greatest(${first}, ${second}) <= 12 then ${AMBIGUOUS}
    when ${matches(day, DOTTED_MONTH_FIRST)} then ${AMBIGUOUS}
    else strftime(${date}, '%Y-%m-%d') || if(${parts}.hour = '', '', ${clock}) end`;
}

/** A timestamp in a date column would lose its time of day, so it must have none. */
function asDate(wall: string): string {
  return `case when ${wall} = date_trunc('day', ${wall}) then (${wall})::date end`;
}

export function castTime(value: string, column: DeclaredColumn, zone: string): string {
  if (column.type === "date") {
    return `case when ${matches(value, String.raw`${DATE}([T ]00:00:00(\.0+)?(Z|\+00(:?00)?)?)?`)} then try_cast(left(${value}, 10) as date) end`;
  }
  const wall = `try_cast(${value} as timestamp)`;
  return `case when ${matches(value, `${DATE}(${CLOCK})?`)} then ${instantIn(zone, wall)}
    when ${matches(value, `${DATE}${CLOCK}Z`)} then ${instantIn("UTC", wall)}
    when ${matches(value, PLAIN_TIME)} then try_cast(${value} as timestamptz) end`;
}

/** In minutes. A zone in a pattern's own text is no directive, but a value that matches it is in that zone. */
function offsetStatedIn(format: string): number | undefined {
  const [, sign, hours, minutes = 0] =
    /(?:UTC|GMT|%[MSTXfgnpY] ?\(?)([+-])(\d\d?)(?::?(\d\d))?(?![\d%])/.exec(format) ?? [];
  if (sign !== undefined) return Number(`${sign}1`) * (60 * Number(hours) + Number(minutes));
  return /(?<!%)Z$|%[MSTXfgn]Z|UTC|GMT/.test(format) ? 0 : undefined;
}

function byFormat(value: string, format: string, column: DeclaredColumn, zone: string): string {
  const fromInstant = (instant: string): string =>
    column.type === "date" ? asDate(`timezone(${quoteText(zone)}, ${instant})`) : instant;
  if (format === "epoch_ms" || format === "epoch_s") {
    const micros = `floor(try_cast(${value} as decimal(28, 9)) * ${format === "epoch_s" ? 1_000_000 : 1000})`;
    const inRange = `${micros} between -62135596800000000 and 253402300799999999`;
    // Seconds from 1973 to 2103 would be milliseconds of early 1970. A birthday then is on the quarter hour.
    const isBirthday = column.formats.includes("epoch_s") ? "false" : `${micros} % 900000000 = 0`;
    const areSeconds = format === "epoch_ms" ? `${micros} between 1e11 and 4.2e12 and not (${isBirthday})` : "false";
    return `case when ${matches(value, String.raw`-?\d{1,16}(\.\d{1,9})?`)} and ${inRange} and not (${areSeconds}) then ${fromInstant(`make_timestamptz(${micros}::bigint)`)} end`;
  }
  if (format === EXCEL_SERIAL) {
    // To the millisecond, which is all that a spreadsheet keeps. Programs disagree on the days before 1 March 1900.
    const days = `try_cast(${value} as double)`;
    const wall = `(timestamp '1899-12-30' + to_milliseconds(round(${days} * 86400000)::bigint))`;
    const time = column.type === "date" ? asDate(wall) : instantIn(zone, wall);
    return `case when ${matches(value, String.raw`\d{1,7}(\.\d+)?`)} and ${days} between 61 and 2958465 then ${time} end`;
  }
  const parsed = `try_strptime(${value}, ${quoteText(format)})`;
  const wall = format.includes("%n") ? `make_timestamp(epoch_ns(${parsed}) // 1000)` : parsed;
  const offset = offsetStatedIn(format);
  const instant = offset === undefined ? instantIn(zone, wall) : instantIn("UTC", `(${wall} - to_minutes(${offset}))`);
  const zoneless = column.type === "date" ? asDate(wall) : instant;
  // DuckDB's %Z takes "BST" for Bangladesh, and "CST" for Chicago even in summer.
  const isZoneSure = format.includes("%Z") ? ` and regexp_matches(${value}, ${quoteText(SURE_ZONE)})` : "";
  // Its %Y takes "20" for the year 20, and any pattern takes "infinity" and "epoch".
  return `case when (year(${parsed}) >= 1000 or contains(${value}, lpad(year(${parsed})::varchar, 4, '0'))) and regexp_matches(${value}, '[0-9]')${isZoneSure} then ${/%[zZ]/.test(format) ? fromInstant(parsed) : zoneless} end`;
}

export function castByFormats(value: string, column: DeclaredColumn, zone: string): string {
  return `coalesce(${column.formats.map((format) => byFormat(value, format, column, zone)).join(", ")})`;
}
