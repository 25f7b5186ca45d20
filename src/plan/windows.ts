import { cached } from "../collections.ts";
import type { Read } from "../project/step.ts";
import { addDuration, type Duration, parseDuration } from "../time/duration.ts";
import { type Grid, OPENING } from "../time/grid.ts";
import { type Interval, reachMs } from "../time/interval.ts";
import type { Zone } from "../time/zone.ts";

const lookbacks = new Map<string, Duration>();

/** The time that a read covers. The filter, the wait and the marking all take it from here, so they agree. */
export function windowOf({ lookback }: Pick<Read, "lookback">, interval: Interval, zone: Zone): Interval {
  if (lookback === undefined) return interval;
  const duration = cached(lookbacks, lookback, () => parseDuration(lookback));
  return { startMs: addDuration(interval.startMs, duration, zone, -1), endMs: interval.endMs };
}

/** The index of the last upstream interval to have ended by an instant; below `OPENING` if none has. */
export function lastEndedBy(grid: Grid, instantMs: number): number {
  return grid.at(OPENING).endMs > instantMs ? OPENING - 1 : grid.countEndedBy(instantMs) - 1;
}

/** The indexes `[first, last]` of the upstream intervals that must be there before a window is read. */
export function neededBy(read: Read, window: Interval, upstream: Grid): [number, number] {
  if (read.how === "asOf") return [OPENING, lastEndedBy(upstream, window.endMs)];
  const [first, last] = upstream.overlapping(window);
  if (read.how !== "interval") return [first, last];
  return [upstream.at(first).startMs < window.startMs ? first + 1 : first, last];
}

/** Whether an upstream interval's rows are among those that a window reads. Not for `by`, which goes by value. */
export function reaches(how: Read["how"], window: Interval, upstream: Interval): boolean {
  if (how === "whole") return true;
  if (how === "asOf") return upstream.endMs <= window.endMs;
  if (how === "past") return upstream.startMs < window.startMs;
  return (
    upstream.startMs < reachMs(window) &&
    (how === "interval" ? upstream.startMs >= window.startMs : reachMs(upstream) > window.startMs)
  );
}
