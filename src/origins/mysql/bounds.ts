// The filters of all the intervals together must take each row once, and in the interval that it belongs to.

import type { MysqlSession } from "../../drivers/mysql/session.ts";
import { raiseDoubt } from "../../project/doubts.ts";
import { strftime } from "../../time/format.ts";
import { isOpening, OPENING_MS } from "../../time/interval.ts";
import { zoneNamed } from "../../time/zone.ts";
import type { Bounds, Query } from "../query.ts";
import { COLUMN, type TimeColumn, type TimeColumns, usesInstants } from "./times.ts";

const LITERAL = String.raw`(?:(?:timestamp|date|cast)\s*\(?\s*)?'(\d{4}-\d\d-\d\d)(?:[ T]([\d:]{5,8})[.\d]*)?(?:\+00:00|%)?'`;
/** A column, with the end of a call or a cast around it. */
const WRAPPED = String.raw`(${COLUMN})(\s*(?:as\s+\w+\s*|,\s*'[^']*'\s*|,\s*\d+\s*)?\))?`;
const COMPARED = new RegExp(
  String.raw`${WRAPPED}\s*([<>]=?|=|between\b|like\b)\s*${LITERAL}(?:\s+and\s+${LITERAL}(?!\s*[<>=]))?`,
  "giu",
);
const REVERSED = new RegExp(String.raw`${LITERAL}\s*([<>]=?|=)\s*(?:\w+\s*\(\s*)?${WRAPPED}`, "giu");

interface Comparison extends TimeColumn {
  readonly operator: string;
  readonly wall: string;
  /** It is of the column itself, and not of its date. */
  readonly isBare: boolean;
}

function comparisonsIn(select: string, columns: TimeColumns): Comparison[] {
  const one = (name = "", wrap = "", operator = "", day = "", time = "00:00"): Comparison[] => {
    const column = columns(name);
    const wall = `${day} ${time.padEnd(8, ":00")}`;
    return column === undefined || day === "" ? [] : [{ ...column, operator, wall, isBare: wrap === "" }];
  };
  return [
    ...[...select.matchAll(COMPARED)].flatMap(([, name, wrap, operator, day, time, lastDay, lastTime]) =>
      operator?.toLowerCase() === "between"
        ? [...one(name, wrap, ">=", day, time), ...one(name, wrap, "<=", lastDay, lastTime)]
        : one(name, wrap, operator, day, time),
    ),
    ...[...select.matchAll(REVERSED)].flatMap(([, day, time, operator = "", name, wrap]) =>
      one(name, wrap, operator.replace(/[<>]/, operator.startsWith("<") ? ">" : "<"), day, time),
    ),
  ];
}

function wallOf(ms: number, zone: string): string {
  return strftime(ms, "%F %T", zoneNamed(zone));
}

/** A bound must be the wall time that its column has: UTC for a TIMESTAMP, and the step's `timezone` for a DATETIME. */
function refuseZoneless({ zone, silence }: Query, { interval }: Bounds, own: string, found: Comparison): void {
  const { name, type, wall } = found;
  const isBoundIn = (each: string): boolean =>
    [interval.startMs, interval.endMs].some((ms) => ms !== OPENING_MS && wallOf(ms, each) === wall);
  if (isBoundIn(own) || !["UTC", zone].some(isBoundIn)) return;
  const end =
    own === "UTC"
      ? "'{{ data_interval_end }}'"
      : own === zone
        ? `'{{ var("interval_end") }}'`
        : `convert_tz('{{ data_interval_end }}', '+00:00', '${own}')`;
  raiseDoubt(
    silence,
    "zoneless-bounds",
    `The SQL compares the interval's bounds with ${name}, a ${type.toUpperCase()} that is read in ${own}, and gives them in another zone, so it would pick the rows of other hours.`,
    `Nothing was saved. Write the end as ${end}, and the start likewise${type === "datetime" ? ", or name the column's zone in `timezone`" : ""}. If those rows are meant`,
  );
}

/** How the comparisons of one column leave rows out, or take them twice. */
async function gapIn(
  session: MysqlSession,
  select: string,
  all: readonly Comparison[],
  [start, last, end]: readonly string[],
  { isDump }: Bounds,
): Promise<string | undefined> {
  const [{ table, name, isBare }] = all as [Comparison];
  const has = (operator: string, wall?: string): boolean =>
    all.some((each) => each.operator === operator && each.wall === wall);
  const hasRowAfter = async (wall?: string): Promise<boolean> =>
    (await session.rows(`select 1 from ${table} where ${name} > '${wall}' and ${name} < '${end}' limit 1`)).length > 0;
  if (has(">", start) && all.some(({ operator }) => operator === "<"))
    return "after the interval's start and before its end, so no interval has a row on the boundary";
  if ((has(">", start) || has(">=", start)) && select.match(/'\d{4}-\d\d-\d\d/g)?.length === 1)
    return "from the interval's start with no end, so it has the rows of every later interval too";
  const mayRepeat = isDump || /\b(group\s+by|distinct|limit|(sum|count|min|max|avg|over)\s*\()/i.test(select);
  if (has("<", end) && !mayRepeat && select.match(/'\d{4}-\d\d-\d\d/g)?.length === 1)
    return "up to the interval's end with no start, so it has the rows of every earlier interval too";
  if (isBare && has("<=", last) && (await hasRowAfter(last)))
    return "up to a second before the interval's end, so no interval has a row within that second";
  const isInstant = has("=", start) || (has(">=", start) && has("<=", start));
  return isBare && isInstant && (await hasRowAfter(start))
    ? "only at the instant when the interval starts, and so would miss any row later in it"
    : undefined;
}

export async function refuseWrongBounds(
  session: MysqlSession,
  query: Query,
  bounds: Bounds,
  select: string,
  columns: TimeColumns,
): Promise<void> {
  const { interval, rowsZone } = bounds;
  const comparisons = comparisonsIn(select, columns);
  const start = isOpening(interval) ? "" : wallOf(interval.startMs, query.zone);
  const hasLocalStart =
    start !== "" &&
    [`'${start}'`, `'${start.replace(" 00:00:00", "")}'`, start.slice(0, 10).replaceAll("-", "")].some((wall) =>
      select.includes(wall),
    );
  if (
    comparisons.length === 0 &&
    hasLocalStart &&
    start !== wallOf(interval.startMs, "UTC") &&
    usesInstants(select, columns)
  )
    raiseDoubt(
      query.silence,
      "zoneless-bounds",
      `The SQL has the interval's start as a time in ${query.zone}, and MySQL shows its instants in UTC, so it may pick the rows of other hours.`,
      "Nothing was saved. Compare an instant with '{{ data_interval_start }}' and '{{ data_interval_end }}'. If those rows are meant",
    );
  for (const found of comparisons) {
    const { table, name, type } = found;
    const own = type === "timestamp" ? "UTC" : type === "date" ? query.zone : rowsZone;
    refuseZoneless(query, bounds, own, found);
    if (isOpening(interval) || query.silence?.includes("partial-bounds")) continue;
    const walls = [interval.startMs, interval.endMs - 1000, interval.endMs].map((ms) => wallOf(ms, own));
    const same = comparisons.filter((each) => each.table === table && each.name === name);
    const gap = await gapIn(session, select, same, walls, bounds);
    if (gap !== undefined)
      raiseDoubt(
        query.silence,
        "partial-bounds",
        `The SQL takes ${name} ${gap}.`,
        "Nothing was saved. Take it with >= the interval's start and < its end. If those rows are meant",
      );
  }
}
