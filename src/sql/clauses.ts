import { runsOf } from "../collections.ts";
import { DAY_MS, formatInstant, type Interval, OPENING_MS, reachMs } from "../time/interval.ts";
import type { Column } from "./column.ts";
import { INSTANT_TYPE } from "./columns.ts";
import type { Dialect } from "./dialect.ts";
import { INTERVAL_COLUMN, quoteName } from "./text.ts";
import { hasExactEquality } from "./types.ts";

export function nameList(columns: readonly (Column | string)[], prefix: string = ""): string {
  return columns.map((column) => prefix + quoteName(typeof column === "string" ? column : column.name)).join(", ");
}

/** The columns, then the interval. */
export function rowList(columns: readonly Column[], prefix: string = ""): string {
  return nameList([...columns, INTERVAL_COLUMN], prefix);
}

/** Joins intervals that touch, in order. */
export function spansOf(intervals: readonly Interval[]): Interval[] {
  const runs = runsOf(
    intervals.toSorted((a, b) => a.startMs - b.startMs),
    (previous, next) => reachMs(previous) >= next.startMs,
  );
  return runs.map((run) => ({ startMs: run[0].startMs, endMs: reachMs(run.at(-1) ?? run[0]) }));
}

export function inWindow(dialect: Dialect, instant: string, window: Interval): string {
  return `${instant} >= ${dialect.instant(window.startMs)} and ${instant} < ${dialect.instant(reachMs(window))}`;
}

/** Rows of the intervals that start at these instants. The range lets the engine skip the rest of the table. */
export function startingAt(dialect: Dialect, starts: readonly number[], prefix: string = ""): string {
  const column = prefix + INTERVAL_COLUMN;
  const sorted = starts.toSorted((a, b) => a - b).map(dialect.instant);
  if (sorted.length < 2) return sorted.length === 0 ? "false" : `${column} = ${sorted[0]}`;
  return `${column} between ${sorted[0]} and ${sorted.at(-1)} and ${column} in (${sorted.join(", ")})`;
}

export function inIntervals(dialect: Dialect, intervals: readonly Interval[]): string {
  const [span, ...others] = spansOf(intervals);
  if (span !== undefined && others.length === 0) return inWindow(dialect, INTERVAL_COLUMN, span);
  return startingAt(
    dialect,
    intervals.map(({ startMs }) => startMs),
  );
}

/** A date stands for midnight in the zone, and a timestamp with no zone for that wall time. */
export function instantOf(dialect: Dialect, column: Column, zone: string): string {
  const value = quoteName(column.name);
  if (column.type === INSTANT_TYPE) return value;
  const rounded = `cast(${value} as timestamp)`;
  // The cast rounds, which would carry a day's last nanoseconds into the next.
  const wallTime =
    column.type === "TIMESTAMP_NS"
      ? `${rounded} - cast(cast(${rounded} as timestamp_ns) > ${value} as integer) * interval '1 microsecond'`
      : rounded;
  return dialect.instantAt?.(value, zone) ?? `timezone(${dialect.zoneSql(zone)}, ${wallTime})`;
}

export function valueInWindow(dialect: Dialect, column: Column, zone: string, window: Interval): string {
  const instant = instantOf(dialect, column, zone);
  const upper = `${instant} < ${dialect.instant(window.endMs)}`;
  const exact = window.startMs === OPENING_MS ? upper : `${instant} >= ${dialect.instant(window.startMs)} and ${upper}`;
  if (column.type === INSTANT_TYPE || window.startMs === OPENING_MS) return exact;
  // A rough test on the bare column spares most rows the zone arithmetic.
  const day = (ms: number): string => `date '${formatInstant(ms).slice(0, 10)}'`;
  return `${quoteName(column.name)} between ${day(window.startMs - DAY_MS)} and ${day(window.endMs + 2 * DAY_MS)} and ${exact}`;
}

/** NULL equals NULL in a key, but only plain equality is quick, so it is used wherever no key is NULL. */
export function sameKey(key: readonly string[], left: string, right: string, hasNulls: boolean): string {
  return key
    .map((name) => `${left}.${quoteName(name)} ${hasNulls ? "is not distinct from" : "="} ${right}.${quoteName(name)}`)
    .join(" and ");
}

/**
 * The condition that a row number is 1. DuckDB would turn a plain `= 1` into an aggregate, which is quicker, but makes
 * -0.0 into 0.0 inside a list or a struct.
 */
export function isFirst(rowNumber: string, columns: readonly Column[]): string {
  return columns.every(({ type }) => hasExactEquality(type)) ? `${rowNumber} = 1` : `abs(${rowNumber}) = 1`;
}
