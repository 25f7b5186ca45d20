import { Cron } from "croner";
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
  const plain = /^([0-5]?\d) (\*|[01]?\d|2[0-3]) \* \* \*$/.test(fields.join(" "));
  if (plain) return periodic(Number(minute), hour === "*" ? undefined : Number(hour));

  let cron: WallCron;
  try {
    const hours = matcher(`0 ${hour} * * *`);
    cron = {
      after: matcher([minute, hour, day, month, weekday.replace(/\bL(\d)/gi, "$1L")].join(" ")),
      coversEveryHour: Array.from({ length: 24 }).every((_, at) => hours(at * HOUR_MS) === (at + 1) * HOUR_MS),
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

/** Plain hourly and daily expressions are arithmetic, which is far quicker than matching. */
function periodic(minute: number, hour: number | undefined): WallCron {
  const periodMs = hour === undefined ? HOUR_MS : DAY_MS;
  const phaseMs = (hour ?? 0) * HOUR_MS + minute * MINUTE_MS;
  return {
    after: (wallMs) => (Math.floor((wallMs - phaseMs) / periodMs) + 1) * periodMs + phaseMs,
    coversEveryHour: hour === undefined,
  };
}

/** The instants at which `cron` fires in `zone`, from `fromMs` on, in order and each once. */
export function* cronTicks(cron: WallCron, zone: Zone, fromMs: number): Generator<number> {
  // A tick moved out of a gap can pass a later one, so ticks are held until none can still precede them.
  const held: number[] = [];
  let lastMs = fromMs - 1;
  let wallMs = cron.after(fromMs + Math.min(...zone.offsetsAround(fromMs)) - 1000);
  for (; wallMs !== undefined; wallMs = cron.after(wallMs)) {
    if (cron.coversEveryHour) held.push(...zone.instantsOf(wallMs));
    else held.push(zone.instantOf(wallMs));
    if (held.length > 1) held.sort((a, b) => a - b);
    const settledMs = wallMs - Math.max(...zone.offsetsAround(wallMs));
    while (held[0] !== undefined && held[0] <= settledMs) {
      const tickMs = held.shift() as number;
      if (tickMs <= lastMs) continue;
      lastMs = tickMs;
      yield tickMs;
    }
  }
}
