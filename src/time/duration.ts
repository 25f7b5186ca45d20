import { refusal } from "../errors.ts";
import { DAY_MS, HOUR_MS, MINUTE_MS, OPENING_MS } from "./interval.ts";
import type { Zone } from "./zone.ts";

/** Months and days follow a zone's calendar; `ms` is elapsed time. */
export interface Duration {
  readonly months: number;
  readonly days: number;
  readonly ms: number;
}

export const NO_TIME: Duration = { months: 0, days: 0, ms: 0 };

const ISO_DURATION =
  /^P(?=.)(?:(\d{1,3})Y)?(?:(\d{1,4})M)?(?:(\d{1,4})W)?(?:(\d{1,5})D)?(?:T(?=.)(?:(\d{1,6})H)?(?:(\d{1,8})M)?(?:(\d{1,9}(?:\.\d{1,3})?)S)?)?$/;

export function parseDuration(text: string): Duration {
  const match = ISO_DURATION.exec(text);
  if (match === null) {
    throw refusal(
      "bad_duration",
      `"${text}" is not a duration.`,
      'Write it in ISO 8601: "PT30S", "PT30M", "PT6H", "P7D" or "P1M".',
    );
  }
  const part = (group: number): number => Number(match[group] ?? 0);
  return {
    months: part(1) * 12 + part(2),
    days: part(3) * 7 + part(4),
    ms: part(5) * HOUR_MS + part(6) * MINUTE_MS + Math.round(part(7) * 1000),
  };
}

/** For waits and limits, where a day is 24 hours and a month 30 days. */
export function roughMs(duration: Duration): number {
  return (duration.months * 30 + duration.days) * DAY_MS + duration.ms;
}

/** The same, from its text. */
export function lengthMs(text: string): number {
  return roughMs(parseDuration(text));
}

/** `instantMs` plus `times` durations. A month after 31 January is the last day of February. */
export function addDuration(instantMs: number, duration: Duration, zone: Zone, times: number = 1): number {
  if (instantMs === OPENING_MS) return instantMs;
  if (times === 0 || (duration.months === 0 && duration.days === 0)) return instantMs + duration.ms * times;
  return addToWall(zone.wallMs(instantMs), duration, zone, times);
}

export function addToWall(wallMs: number, duration: Duration, zone: Zone, times: number): number {
  const wall = new Date(wallMs);
  const dayOfMonth = wall.getUTCDate();
  wall.setUTCMonth(wall.getUTCMonth() + duration.months * times + 1, 0);
  wall.setUTCDate(Math.min(dayOfMonth, wall.getUTCDate()) + duration.days * times);
  return zone.instantOf(wall.getTime()) + duration.ms * times;
}

/** A length of time in its two largest units: "45s", "23h", "2d 6h". */
export function formatLength(ms: number): string {
  if (Math.abs(ms) < 1000) return ms === 0 ? "0s" : `${Math.round(ms)}ms`;
  const seconds = Math.round(Math.abs(ms) / 1000);
  const parts: [number, string][] =
    seconds < 2 * 86_400
      ? [
          [Math.floor(seconds / 3600), "h"],
          [Math.floor(seconds / 60) % 60, "m"],
          [seconds % 60, "s"],
        ]
      : [
          [Math.floor(seconds / 86_400), "d"],
          [Math.floor(seconds / 3600) % 24, "h"],
        ];
  const shown = parts.filter(([amount]) => amount > 0).slice(0, 2);
  return (ms < 0 ? "-" : "") + shown.map(([amount, unit]) => `${amount}${unit}`).join(" ");
}

/** The wait before another try: `firstMs` after one failure, and twice as long after each further one. */
export function backoffMs(firstMs: number, failures: number, mostMs: number = Number.POSITIVE_INFINITY): number {
  return Math.min(mostMs, firstMs * 2 ** (failures - 1));
}
