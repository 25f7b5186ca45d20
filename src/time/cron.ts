import { Cron } from "croner";
import { bisect } from "../collections.ts";
import { messageOf, refusal } from "../errors.ts";
import { DAY_MS, HOUR_MS, MINUTE_MS } from "./interval.ts";
import type { Zone } from "./zone.ts";

const PRESETS: Record<string, string> = {
  "@hourly": "0 * * * *",
  "@daily": "0 0 * * *",
  "@midnight": "0 0 * * *",
  "@weekly": "0 0 * * 0",
  "@monthly": "0 0 1 * *",
  "@quarterly": "0 0 1 */3 *",
  "@yearly": "0 0 1 1 *",
  "@annually": "0 0 1 1 *",
};

const CRON_HINT =
  'Write five fields (minute, hour, day, month, weekday), such as "0 6 * * *", or a preset such as "@daily".';

/** A cron expression on wall time, which knows nothing of zones. */
export interface WallCron {
  /** The first match after `wallMs`, if there is one. */
  after(wallMs: number): number | undefined;
  readonly coversEveryHour: boolean;
}

export function parseCron(expression: string): WallCron {
  const fields = (PRESETS[expression.trim().toLowerCase()] ?? expression).trim().split(/\s+/);
  const [minute = "", hour = "", day = "", month = "", weekday = ""] = fields;
  const bad = (reason: string, hint: string = CRON_HINT): Error =>
    refusal("bad_cron", `"${expression}" is not a usable cron expression: ${reason}.`, hint);
  if (fields.length !== 5) throw bad("it needs five fields", `${CRON_HINT} For seconds, use every("PT10S").`);
  if (day !== "*" && /#|L/i.test(weekday)) {
    throw bad("a day of the month cannot be combined with # or L in the weekday", "Put * as the day of the month.");
  }
  // The usual timetables, which need not wait for the matcher.
  if (/^([0-5]?\d) (\*|[01]?\d|2[0-3]) \* \* \*$/.test(fields.join(" "))) {
    const hours = hour === "*" ? Array.from({ length: 24 }, (_, at) => at) : [Number(hour)];
    const times = hours.map((each) => each * HOUR_MS + Number(minute) * MINUTE_MS);
    return { after: atTimesOfDay(times, (ms) => ms + DAY_MS), coversEveryHour: hour === "*" };
  }

  let cron: WallCron;
  try {
    const numbers = (pattern: string, unitMs: number, count: number): number[] => {
      const after = matcher(pattern);
      return Array.from({ length: count }, (_, at) => at * unitMs).filter(
        (ms) => after(DAY_MS + ms - 1000) === DAY_MS + ms,
      );
    };
    const hours = numbers(`0 ${hour} * * *`, HOUR_MS, 24);
    const minutes = numbers(`${minute} * * * *`, MINUTE_MS, 60);
    const isEveryDay = [day, month, weekday].every((field) => field === "*");
    const days = matcher(["0 0", day, month, weekday.replace(/\bL(\d)/gi, "$1L")].join(" "));
    cron = {
      after: atTimesOfDay(
        hours.flatMap((ms) => minutes.map((each) => ms + each)),
        isEveryDay ? (ms): number => ms + DAY_MS : days,
      ),
      coversEveryHour: hours.length === 24,
    };
  } catch (error) {
    throw bad(messageOf(error).replace(/^CronPattern: |\.$/g, ""));
  }
  if (cron.after(0) === undefined) throw bad("no date ever matches it");
  return cron;
}

function matcher(pattern: string): WallCron["after"] {
  // Croner's own zone handling differs from the rule for clock changes, so it sees wall time only.
  const cron = new Cron(pattern, { utcOffset: 0, sloppyRanges: true });
  return (wallMs) => cron.nextRun(new Date(wallMs))?.getTime();
}

/** Matching is slow, so only days are matched, and the times within them are arithmetic. `dayAfter` gives the next midnight that matches. */
function atTimesOfDay(times: readonly number[], dayAfter: WallCron["after"]): WallCron["after"] {
  let known: { readonly dayMs: number; readonly firstMs: number | undefined } | undefined;
  const firstDayFrom = (dayMs: number): number | undefined => {
    if (known?.dayMs !== dayMs) known = { dayMs, firstMs: dayAfter(dayMs - DAY_MS) };
    return known.firstMs;
  };
  return (wallMs) => {
    const dayMs = Math.floor(wallMs / DAY_MS) * DAY_MS;
    const later = times[bisect(times.length, (at) => dayMs + (times[at] as number) > wallMs)];
    if (later !== undefined && firstDayFrom(dayMs) === dayMs) return dayMs + later;
    const nextMs = firstDayFrom(dayMs + DAY_MS);
    return nextMs === undefined || times[0] === undefined ? undefined : nextMs + times[0];
  };
}

/** The instants at which `cron` fires in `zone`, from `fromMs` on, in order and each once. */
export function* cronTicks(cron: WallCron, zone: Zone, fromMs: number): Generator<number> {
  // A tick moved out of a gap can pass a later one, so ticks are held until none can still precede them.
  const held: number[] = [];
  let lastMs = fromMs - 1;
  let wallMs = cron.after(fromMs + Math.min(...zone.offsetsAround(fromMs)) - 1000);
  for (; wallMs !== undefined; wallMs = cron.after(wallMs)) {
    const [before, after] = zone.offsetsAround(wallMs);
    if (before === after && held.length === 0) {
      if (wallMs - before <= lastMs) continue;
      lastMs = wallMs - before;
      yield lastMs;
      continue;
    }
    if (cron.coversEveryHour) held.push(...zone.instantsOf(wallMs));
    else held.push(zone.instantOf(wallMs));
    if (held.length > 1) held.sort((a, b) => a - b);
    const settledMs = wallMs - Math.max(before, after);
    while (held[0] !== undefined && held[0] <= settledMs) {
      const tickMs = held.shift() as number;
      if (tickMs <= lastMs) continue;
      lastMs = tickMs;
      yield tickMs;
    }
  }
}
