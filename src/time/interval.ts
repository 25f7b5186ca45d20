/** Half-open: `startMs` is inside and `endMs` is not. Only `cronTrigger` makes the two equal. */
export interface Interval {
  readonly startMs: number;
  readonly endMs: number;
}

export const MINUTE_MS: number = 60_000;
export const HOUR_MS: number = 3_600_000;
export const DAY_MS: number = 86_400_000;

/** 0001-01-01T00:00:00Z, where the opening interval starts. */
export const OPENING_MS: number = -62_135_596_800_000;
/** 9999-12-31T00:00:00Z, later than any interval. */
export const FOREVER_MS: number = 253_402_214_400_000;
/** The one interval of a `table` step. */
export const ALL_TIME: Interval = { startMs: OPENING_MS, endMs: FOREVER_MS };

export function isOpening(interval: Interval): boolean {
  return interval.startMs === OPENING_MS && interval.endMs !== FOREVER_MS;
}

/** The end to test overlap with: an instant reaches one millisecond, so that equal instants overlap. */
export function reachMs(interval: Interval): number {
  return Math.max(interval.endMs, interval.startMs + 1);
}

export function overlaps(a: Interval, b: Interval): boolean {
  return a.startMs < reachMs(b) && b.startMs < reachMs(a);
}

export function startsInside(interval: Interval, range: Interval): boolean {
  return interval.startMs >= range.startMs && interval.startMs < range.endMs;
}

/** As `2026-09-01T00:00:00Z`. */
export function formatInstant(ms: number): string {
  return new Date(ms).toISOString().replace(".000Z", "Z");
}

/** An interval as JSON shows it. The opening interval has no `start`, and a whole table has neither bound. */
export interface Bounds {
  readonly start: string | null;
  readonly end: string | null;
}

export function boundsOf(interval: Interval): Bounds {
  return {
    start: interval.startMs === OPENING_MS ? null : formatInstant(interval.startMs),
    end: interval.endMs === FOREVER_MS ? null : formatInstant(interval.endMs),
  };
}

export function intervalOf(bounds: Bounds): Interval {
  return {
    startMs: bounds.start === null ? OPENING_MS : Date.parse(bounds.start),
    endMs: bounds.end === null ? FOREVER_MS : Date.parse(bounds.end),
  };
}

export function describeInterval(interval: Interval): string {
  return `[${interval.startMs === OPENING_MS ? "the beginning" : formatInstant(interval.startMs)}, ${formatInstant(interval.endMs)})`;
}
