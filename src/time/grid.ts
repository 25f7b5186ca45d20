import { bisect } from "../collections.ts";
import { refusal } from "../errors.ts";
import { formatCount } from "../text.ts";
import { cronTicks, parseCron } from "./cron.ts";
import { addToWall, type Duration, parseDuration, roughMs } from "./duration.ts";
import { FOREVER_MS, formatInstant, type Interval, OPENING_MS, reachMs } from "./interval.ts";
import { beginningMs, type Moment } from "./range.ts";
import type { Timetable } from "./timetable.ts";
import { type Zone, zoneNamed } from "./zone.ts";

const MAX_INTERVALS: number = 2_000_000;
/** The index of the opening interval. The first real one is 0. */
export const OPENING: number = -1;

function* everyTicks(duration: Duration, zone: Zone, start: Moment): Generator<number> {
  const calendar = duration.months > 0 || duration.days > 0;
  const startMs = beginningMs(start, zone);
  // A midnight that a gap moved to 01:00 must not move every later midnight too.
  const wallMs = start.offsetMs === undefined ? start.wallMs : zone.wallMs(startMs);
  let lastMs = startMs;
  yield startMs;
  for (let times = 1; ; times++) {
    const tickMs = calendar ? addToWall(wallMs, duration, zone, times) : startMs + times * duration.ms;
    if (tickMs <= lastMs) continue;
    lastMs = tickMs;
    yield tickMs;
  }
}

/** A timetable laid from a start: every interval that a step has, by index. */
export class Grid {
  readonly timetable: Timetable;
  readonly zone: Zone;
  /** No interval starts at or after this. */
  readonly limitMs: number;
  private readonly start: Moment;
  private readonly source: Iterator<number>;
  private readonly ticks: number[] = [];

  constructor(timetable: Timetable, start: Moment, limitMs: number = FOREVER_MS) {
    this.start = start;
    this.timetable = timetable;
    this.zone = zoneNamed(timetable.timezone);
    this.limitMs = limitMs;
    if (timetable.kind !== "every") {
      this.source = cronTicks(parseCron(timetable.expression), this.zone, beginningMs(start, this.zone));
      return;
    }
    const duration = parseDuration(timetable.expression);
    if (roughMs(duration) === 0) {
      throw refusal(
        "empty-interval",
        `every("${timetable.expression}") makes windows of no length.`,
        'Give a length, such as "PT1H".',
      );
    }
    this.source = everyTicks(duration, this.zone, start);
  }

  /** The same intervals, for SQL and templates that go by another zone. */
  inZone(zone: Zone): Grid {
    return zone === this.zone ? this : Object.assign(new Grid(this.timetable, this.start, this.limitMs), { zone });
  }

  get hasWindows(): boolean {
    return this.timetable.kind !== "trigger";
  }

  at(index: number): Interval {
    if (index === OPENING) return { startMs: OPENING_MS, endMs: this.tick(0) };
    return { startMs: this.tick(index), endMs: this.tick(this.hasWindows ? index + 1 : index) };
  }

  /** How many ticks come before an instant, which is the index of the first interval to start at or after it. */
  ticksBefore(instantMs: number): number {
    const { ticks } = this;
    while ((ticks.at(-1) ?? OPENING_MS) < instantMs) this.tick(ticks.length);
    return bisect(ticks.length, (index) => (ticks[index] as number) >= instantMs);
  }

  /** The index of the last interval to start at or before an instant. */
  indexOf(instantMs: number): number {
    return this.ticksBefore(instantMs + 1) - 1;
  }

  /** The last interval to start at or before an instant. */
  holding(instantMs: number): Interval {
    return this.at(this.indexOf(instantMs));
  }

  /** How many intervals have ended by an instant. */
  countEndedBy(instantMs: number): number {
    const ended = this.ticksBefore(Math.min(instantMs, this.lastEndMs(instantMs)) + 1) - (this.hasWindows ? 1 : 0);
    return Math.max(0, ended);
  }

  /** The indexes `[first, last]` of the intervals that overlap a window, the opening one included. */
  overlapping(window: Interval): [number, number] {
    const holder = this.indexOf(Math.min(window.startMs, this.limitMs));
    const first = reachMs(this.at(holder)) > window.startMs ? holder : holder + 1;
    return [first, this.ticksBefore(Math.min(reachMs(window), this.limitMs)) - 1];
  }

  /** Whether the timetable makes exactly this interval, whatever the pipeline's `end`. */
  has(interval: Interval): boolean {
    const own = this.holding(interval.startMs);
    return own.startMs === interval.startMs && own.endMs === interval.endMs;
  }

  private lastEndMs(instantMs: number): number {
    return instantMs < this.limitMs ? instantMs : this.at(this.ticksBefore(this.limitMs) - 1).endMs;
  }

  private tick(index: number): number {
    const { ticks } = this;
    while (ticks.length <= index) {
      if (ticks.length > MAX_INTERVALS) {
        throw refusal(
          "too_many_intervals",
          `"${this.timetable.expression}" makes more than ${formatCount(MAX_INTERVALS)} intervals from ${formatInstant(this.tick(0))}.`,
          "Use a later start or a coarser timetable, and load older rows with `history`.",
        );
      }
      const next = this.source.next();
      ticks.push(next.done === true ? FOREVER_MS : next.value);
    }
    return ticks[index] as number;
  }
}
