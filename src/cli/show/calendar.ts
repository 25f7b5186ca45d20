import { groupBy } from "../../collections.ts";
import type { StatusItem } from "../../engine/report/reports.ts";
import { plural } from "../../text.ts";
import { strftime } from "../../time/format.ts";
import { DAY_MS, HOUR_MS, intervalOf } from "../../time/interval.ts";
import type { Zone } from "../../time/zone.ts";
import { STATE_LOOKS, type Terminal } from "../terminal.ts";

/** Older rows are left out when all in them is done. */
const MOST_ROWS = 14;

interface Scale {
  readonly row: string;
  readonly ruler: string;
  /** A cell's column, where the calendar fixes it. */
  readonly column?: (startMs: number) => number;
}

function ruler(first: number, last: number, every: number): string {
  const labels = Array.from({ length: last - first + 1 }, (_, at) =>
    (at === 0 || (first + at) % every === 0 ? String(first + at) : "").padEnd(2),
  );
  return labels.join("");
}

function scaleOf(starts: readonly number[], lengthMs: number, zone: Zone): Scale {
  const gapMs = starts.reduce(
    (least, startMs, at) => (at === 0 ? least : Math.min(least, startMs - (starts[at - 1] as number))),
    lengthMs || 366 * DAY_MS,
  );
  const part =
    (format: string, first: number) =>
    (startMs: number): number =>
      Number(strftime(startMs, format, zone)) - first;
  if (gapMs >= 27 * DAY_MS) return { row: "%Y", ruler: ruler(1, 12, 3), column: part("%m", 1) };
  if (gapMs >= 23 * HOUR_MS) return { row: "%b %Y", ruler: ruler(1, 31, 5), column: part("%d", 1) };
  return gapMs >= HOUR_MS
    ? { row: "%a %F", ruler: ruler(0, 23, 3), column: part("%H", 0) }
    : { row: "%F %H:00", ruler: "" };
}

/** One step's intervals: a row for each month of days, or each day of hours. */
export function showCalendar(out: Terminal, items: readonly StatusItem[], zone: Zone): void {
  const dated = items.filter((item) => item.start !== null).map((item) => ({ item, ...intervalOf(item) }));
  if (dated[0] === undefined) return;
  const scale = scaleOf(
    dated.map(({ startMs }) => startMs),
    dated[0].endMs - dated[0].startMs,
    zone,
  );
  const rows = [...groupBy(dated, ({ startMs }) => strftime(startMs, scale.row, zone))];
  const troubled = rows.slice(0, -MOST_ROWS).filter(([, cells]) => cells.some(({ item }) => item.state !== "done"));
  const shown = [...troubled.slice(-MOST_ROWS), ...rows.slice(-MOST_ROWS)];
  const width = shown[0]?.[0].length ?? 0;
  if (shown.length < rows.length)
    out.line(
      out.paint("dim", `  ${plural(rows.length - shown.length, "earlier row")} left out; --from and --to show them`),
    );
  if (scale.ruler !== "") out.line(out.paint("dim", `  ${" ".repeat(width)}  ${scale.ruler}`));
  for (const [label, cells] of shown) {
    const marks: string[] = [];
    for (const { item, startMs } of cells.slice(0, 360)) {
      while (marks.length < (scale.column?.(startMs) ?? 0)) marks.push(" ");
      marks.push(out.paint(STATE_LOOKS[item.state].colour, STATE_LOOKS[item.state].mark));
    }
    out.line(`  ${label}  ${marks.join(scale.column === undefined ? "" : " ")}`);
  }
}
