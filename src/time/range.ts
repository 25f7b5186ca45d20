import { refusal } from "../errors.ts";
import { DAY_MS, FOREVER_MS, formatInstant, HOUR_MS, type Interval, MINUTE_MS, OPENING_MS } from "./interval.ts";
import type { Zone } from "./zone.ts";

/** A date or a timestamp as a user gave it, before any zone is applied. */
export interface Moment {
  readonly wallMs: number;
  readonly isDate: boolean;
  readonly offsetMs: number | undefined;
}

const MOMENT =
  /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d)(?::(\d\d)(?::(\d\d)(?:\.(\d{1,3})0*)?)?)?(Z|[+-]\d\d(?::?[0-5]\d)?)?)?$/i;

export function parseMoment(given: string | Date): Moment {
  const text = given instanceof Date && !Number.isNaN(given.getTime()) ? given.toISOString() : String(given).trim();
  const [, date, hour, minute = "00", second = "00", fraction = "", offset] = MOMENT.exec(text) ?? [];
  const iso = `${date}T${hour ?? "00"}:${minute}:${second}.${fraction.padEnd(3, "0")}Z`;
  const wallMs = Date.parse(iso);
  // Date.parse rolls 30 February over into March.
  if (Number.isNaN(wallMs) || new Date(wallMs).toISOString() !== iso || iso < "1000" || iso > "9000") {
    throw refusal(
      "bad_time",
      `"${text}" is not a date or a timestamp.`,
      "Write it as 2026-09-01 or 2026-09-01T06:00:00Z.",
    );
  }
  return { wallMs, isDate: hour === undefined, offsetMs: offset === undefined ? undefined : parseOffset(offset) };
}

function parseOffset(offset: string): number {
  const digits = offset.replace(/\D/g, "").padEnd(4, "0");
  const ms = Number(digits.slice(0, 2)) * HOUR_MS + Number(digits.slice(2)) * MINUTE_MS;
  return offset.startsWith("-") ? -ms : ms;
}

/** Where a moment begins. One with no offset is read in `zone`. */
export function beginningMs(moment: Moment, zone: Zone): number {
  return moment.offsetMs === undefined ? zone.instantsOf(moment.wallMs)[0] : moment.wallMs - moment.offsetMs;
}

/** Where a moment ends: a date is that whole day, and a timestamp is an instant. */
export function endingMs(moment: Moment, zone: Zone): number {
  return beginningMs(moment.isDate ? { ...moment, wallMs: moment.wallMs + DAY_MS } : moment, zone);
}

export interface RangeOptions {
  /** A date (from its beginning, in the pipeline's zone) or an instant. */
  readonly from?: string | Date | undefined;
  /** A date (that whole day is included) or an instant (intervals that start before it). */
  readonly to?: string | Date | undefined;
}

export function resolveRange({ from, to }: RangeOptions, zone: Zone): Interval {
  const startMs = from === undefined ? OPENING_MS : beginningMs(parseMoment(from), zone);
  const endMs = to === undefined ? FOREVER_MS : endingMs(parseMoment(to), zone);
  if (startMs < endMs) return { startMs, endMs };
  throw refusal(
    "empty_range",
    `The range is empty: it begins at ${formatInstant(startMs)} and ends at ${formatInstant(endMs)}.`,
    "Give a --to later than --from. A date stands for its whole day, and a timestamp for an instant.",
  );
}
