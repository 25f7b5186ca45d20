import { refusal } from "../errors.ts";
import { DAY_MS, FOREVER_MS, formatInstant, type Interval, MINUTE_MS, OPENING_MS } from "./interval.ts";
import type { Zone } from "./zone.ts";

const MONTHS: readonly string[] =
  "January February March April May June July August September October November December".split(" ");
const WEEKDAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");

function pad(value: number, width: number = 2): string {
  return String(value).padStart(width, "0");
}

function dayOfYear(wall: Date): number {
  return Math.floor((wall.getTime() - new Date(0).setUTCFullYear(wall.getUTCFullYear())) / DAY_MS) + 1;
}

/** ISO weeks belong to the year of their Thursday. */
function thursdayOf(wall: Date): Date {
  return new Date(wall.getTime() + (4 - (wall.getUTCDay() || 7)) * DAY_MS);
}

function formatOffset(offsetMs: number, separator: string): string {
  const minutes = Math.trunc(Math.abs(offsetMs) / MINUTE_MS);
  return `${offsetMs < 0 ? "-" : "+"}${pad(Math.floor(minutes / 60))}${separator}${pad(minutes % 60)}`;
}

const DIRECTIVES: Record<string, (wall: Date, offsetMs: number) => string> = {
  Y: (wall) => pad(wall.getUTCFullYear(), 4),
  y: (wall) => pad(wall.getUTCFullYear() % 100),
  m: (wall) => pad(wall.getUTCMonth() + 1),
  d: (wall) => pad(wall.getUTCDate()),
  H: (wall) => pad(wall.getUTCHours()),
  I: (wall) => pad(wall.getUTCHours() % 12 || 12),
  p: (wall) => (wall.getUTCHours() < 12 ? "AM" : "PM"),
  M: (wall) => pad(wall.getUTCMinutes()),
  S: (wall) => pad(wall.getUTCSeconds()),
  f: (wall) => pad(wall.getUTCMilliseconds() * 1000, 6),
  F: (wall) => wall.toISOString().slice(0, 10),
  T: (wall) => wall.toISOString().slice(11, 19),
  B: (wall) => MONTHS[wall.getUTCMonth()] ?? "",
  b: (wall) => MONTHS[wall.getUTCMonth()]?.slice(0, 3) ?? "",
  A: (wall) => WEEKDAYS[wall.getUTCDay()] ?? "",
  a: (wall) => WEEKDAYS[wall.getUTCDay()]?.slice(0, 3) ?? "",
  w: (wall) => String(wall.getUTCDay()),
  u: (wall) => String(wall.getUTCDay() || 7),
  j: (wall) => pad(dayOfYear(wall), 3),
  U: (wall) => pad(Math.floor((dayOfYear(wall) + 6 - wall.getUTCDay()) / 7)),
  W: (wall) => pad(Math.floor((dayOfYear(wall) + 7 - (wall.getUTCDay() || 7)) / 7)),
  G: (wall) => pad(thursdayOf(wall).getUTCFullYear(), 4),
  V: (wall) => pad(Math.ceil(dayOfYear(thursdayOf(wall)) / 7)),
  z: (_, offsetMs) => formatOffset(offsetMs, ""),
  s: (wall, offsetMs) => String(Math.floor((wall.getTime() - offsetMs) / 1000)),
  "%": () => "%",
};

/** C's and Python's strftime, in a zone. `%-d` drops the padding. */
export function strftime(instantMs: number, format: string, zone: Zone): string {
  const offsetMs = instantMs === OPENING_MS ? 0 : zone.offsetMs(instantMs);
  const wall = new Date(instantMs + offsetMs);
  return format.replace(/%(-?)(.?)/g, (whole, bare: string, letter: string) => {
    const directive = DIRECTIVES[letter];
    if (directive === undefined) {
      const known = Object.keys(DIRECTIVES).map((name) => `%${name}`);
      throw refusal("bad_format", `strftime has no "${whole}".`, `It knows ${known.join(" ")}.`);
    }
    const text = directive(wall, offsetMs);
    return bare === "" ? text : text.replace(/^0+(?=.)/, "");
  });
}

/** Reads a calendar date by a pattern of %Y %y %m %d %b %B, as midnight UTC. */
export function parseDate(text: string, format: string): number {
  const letters: string[] = [];
  const pattern = format.replace(/%([YymdbB])|[^\w\s]/g, (whole, letter: string | undefined) => {
    if (letter === undefined) return `\\${whole}`;
    letters.push(letter);
    return { Y: "(\\d{4})", b: "([a-z]{3})", B: "([a-z]+)" }[letter] ?? "(\\d{1,2})";
  });
  const match = new RegExp(`^${pattern}$`, "i").exec(text);
  const field = (letter: string): string | undefined =>
    letters.includes(letter) ? match?.[letters.indexOf(letter) + 1] : undefined;
  const monthName = (field("b") ?? field("B"))?.toLowerCase();
  const month =
    monthName === undefined
      ? Number(field("m") ?? 1)
      : MONTHS.findIndex((name) => name.toLowerCase().startsWith(monthName)) + 1;
  const shortYear = Number(field("y") ?? Number.NaN);
  const year = field("Y") ?? String(Number.isNaN(shortYear) ? 1900 : shortYear + (shortYear < 69 ? 2000 : 1900));
  const iso = `${year}-${pad(month)}-${pad(Number(field("d") ?? 1))}`;
  const ms = Date.parse(iso);
  if (match === null || Number.isNaN(ms) || !new Date(ms).toISOString().startsWith(iso)) {
    throw refusal("bad_format", `"${text}" is not a date in the format "${format}".`);
  }
  return ms;
}

/** The name of an interval, as `--from` takes it: a date for whole days in the zone, else its first instant. */
export function nameOf(interval: Interval, zone: Zone): string {
  if (interval.startMs === OPENING_MS) return interval.endMs === FOREVER_MS ? "whole table" : "opening interval";
  const wallMs = zone.wallMs(interval.startMs);
  if (wallMs % DAY_MS === 0 && zone.wallMs(interval.endMs) % DAY_MS === 0)
    return strftime(interval.startMs, "%F", zone);
  return formatLocal(interval.startMs, zone);
}

/** An instant on the zone's clock, with its offset: `2024-11-03T01:00-05:00`. */
export function formatLocal(instantMs: number, zone: Zone): string {
  const offsetMs = instantMs === OPENING_MS ? 0 : zone.offsetMs(instantMs);
  const wall = formatInstant(instantMs + offsetMs).replace(/(:00)?Z$/, "");
  return wall + (offsetMs === 0 ? "Z" : formatOffset(offsetMs, ":"));
}

/** What tells an instant from the other with the same wall time, where the clocks go back: " +02:00". Otherwise it is empty. */
export function offsetIfRepeated(instantMs: number, zone: Zone): string {
  return zone.instantsOf(zone.wallMs(instantMs)).length > 1 ? ` ${formatOffset(zone.offsetMs(instantMs), ":")}` : "";
}

/** For use inside a sentence: "20 Sep", or "20 Sep 14:00". */
export function shortNameOf(interval: Interval, zone: Zone): string {
  if (interval.startMs === OPENING_MS) return `the ${nameOf(interval, zone)}`;
  if (nameOf(interval, zone).length === 10) return strftime(interval.startMs, "%-d %b", zone);
  return strftime(interval.startMs, "%-d %b %H:%M", zone) + offsetIfRepeated(interval.startMs, zone);
}
