import { plural } from "../../text.ts";
import { DAY_MS, HOUR_MS } from "../../time/interval.ts";

export interface Beat {
  /** TypeScript for the timetable. */
  readonly timetable: string;
  readonly path: string;
  readonly firstMs: number;
  readonly doubts: readonly string[];
  /** The days that seem to have no file as a rule. */
  readonly optionalOn?: readonly string[];
}

const WEEKDAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
const LAST_DAY = "macros.ds_add(data_interval_end | ds, -1)";

/** The same path, for files that are named after their interval's last day. */
function byLastDay(path: string): string {
  return path
    .replaceAll("{{ ds }}", `{{ ${LAST_DAY} }}`)
    .replaceAll("ds_nodash", "data_interval_start | strftime('%Y%m%d')")
    .replace(/data_interval_start \| strftime\(/g, `macros.ds_format(${LAST_DAY}, '%Y-%m-%d', `);
}

/** The timetable that the times in files' names follow. `times` are distinct, and in order. */
export function beatOf(times: readonly number[], path: string): Beat {
  const [firstMs = 0] = times;
  const beat = (timetable: string, ...doubts: string[]): Beat => ({ timetable, path, firstMs, doubts });
  const gaps = times.slice(1).map((ms, at) => ms - (times[at] as number));
  const divides = (ms: number): boolean => gaps.every((gap) => gap % ms === 0);
  const opensMonth = (ms: number): boolean => new Date(ms).getUTCDate() === 1 && ms % DAY_MS === 0;
  if (!/%d|\{\{ ds/.test(path) || (times.length > 2 && times.every(opensMonth))) return beat("monthly()");
  if (path.includes("%H")) {
    const minutes =
      [1440, 720, 360, 240, 180, 120, 60, 30, 15, 10, 5].find(
        (each) => divides(each * 60_000) && (gaps.length > 1 || each <= 60),
      ) ?? 1;
    if (minutes === 60 && firstMs % HOUR_MS === 0) return beat("hourly()");
    return beat(`every("${minutes % 60 === 0 ? `PT${minutes / 60}H` : `PT${minutes}M`}")`);
  }
  if (times.length > 1 && times.every((ms) => opensMonth(ms + DAY_MS)))
    return { ...beat("monthly()"), path: byLastDay(path), firstMs: new Date(firstMs).setUTCDate(1) };
  if (gaps.length > 1 && divides(7 * DAY_MS))
    return beat(
      'every("P7D")',
      `The date in a name is taken as its week's first day. If it is the last, move \`start\` six days back, and write path: ${JSON.stringify(byLastDay(path))}.`,
    );
  const seen = new Set(times.map((ms) => new Date(ms).getUTCDay()));
  const spansWeek = (times.at(-1) as number) - firstMs >= 7 * DAY_MS;
  // One Tuesday without a file is a missing file. A weekend without any, or the same weekday for weeks, is a rule.
  const isRule = (day: number): boolean =>
    spansWeek && (day % 6 === 0 || (times.at(-1) as number) - firstMs >= 21 * DAY_MS);
  const optionalOn = [1, 2, 3, 4, 5, 6, 0]
    .filter((day) => !seen.has(day) && isRule(day))
    .map((day) => WEEKDAYS[day] as string);
  const doubts =
    optionalOn.length === 0
      ? []
      : [`No file is from ${optionalOn.join(" or ")}, so \`optionalOn\` lets those days have none.`];
  const skipped = gaps.reduce((count, gap, at) => {
    const days = Array.from({ length: Math.round(gap / DAY_MS) - 1 }, (_, next) =>
      new Date((times[at] as number) + (next + 1) * DAY_MS).getUTCDay(),
    );
    return count + days.filter((day) => !optionalOn.includes(WEEKDAYS[day] as string)).length;
  }, 0);
  if (skipped > 0)
    doubts.push(
      `${plural(skipped, "day has", "days have")} no file, and will be missing. If that is as it should be, add the dates to \`optionalOn\`, or set it to "any".`,
    );
  return { ...beat("daily()", ...doubts), optionalOn };
}
