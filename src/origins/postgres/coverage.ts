// The filters of all the intervals together must take each row once.

import type { Session } from "../../drivers/postgres/session.ts";
import { Doubt } from "../../project/doubts.ts";
import { strftime } from "../../time/format.ts";
import { DAY_MS, isOpening } from "../../time/interval.ts";
import { zoneNamed } from "../../time/zone.ts";
import type { Bounds } from "../query.ts";
import type { Plan, TimeColumn } from "./plan.ts";

const TIME = String.raw`'(\d{4}-\d\d-\d\d)( [\d:]{8})?([+-][\d:]+)?'::(?:date|timestamp with(?:out)? time zone)`;
const COMPARISON = new RegExp(String.raw`^\(*(\S+) ([<>]=?|=) (${TIME})\)*$`);

/** `zones` are those in which a bound's wall time may be written. */
export async function refusePartialBounds(
  session: Session,
  { conditions, columns, sumsUp }: Plan,
  { interval, isDump }: Bounds,
  zones: readonly string[],
): Promise<void> {
  if (isOpening(interval)) return;
  const isAt = (ms: number, wall: string): boolean =>
    zones.some((zone) => strftime(ms, "%F %T", zoneNamed(zone)) === wall);
  const comparisons = conditions.flatMap((condition) => {
    const [, name, operator, literal = "", day, time = " 00:00:00"] = COMPARISON.exec(condition) ?? [];
    return name === undefined ? [] : { name, operator, literal, wall: day + time };
  });
  const find = ({ name }: TimeColumn, operator: string, ms: number): string | undefined =>
    comparisons.find((each) => each.name === name && each.operator === operator && isAt(ms, each.wall))?.literal;
  const doubt = ({ name }: TimeColumn, what: string): Doubt =>
    new Doubt(
      "partial-bounds",
      `The SQL ${what}.`,
      `Nothing was saved. Write ${name.replace(/.*\./, "")} >= '{{ data_interval_start }}' and ${name.replace(/.*\./, "")} < '{{ data_interval_end }}'. If those rows are meant`,
    );
  const { startMs, endMs } = interval;
  for (const column of columns) {
    const { name, relation } = column;
    const [after, from] = [find(column, ">", startMs), find(column, ">=", startMs)];
    if (after && find(column, "<", endMs))
      throw doubt(
        column,
        `takes ${name} after the interval's start and before its end, so no interval has a row on the boundary`,
      );
    const times = new Set(conditions.flatMap((condition) => condition.match(/'\d{4}-\d\d-\d\d[^']*'/g) ?? []));
    const asDate = { ...column, name: `${name})::date` };
    const isOpen = [column, asDate].some(
      (each) => (find(each, ">", startMs) ?? find(each, ">=", startMs)) && !find(each, "<=", startMs),
    );
    if (isOpen && times.size === 1)
      throw doubt(
        column,
        `takes ${name} from the interval's start with no end, so it has the rows of every later interval too`,
      );
    if (times.size === 1 && !isDump && !sumsUp && [column, asDate].some((each) => find(each, "<", endMs)))
      throw doubt(
        column,
        `takes ${name} up to the interval's end with no start, so it has the rows of every earlier interval too`,
      );
    const last = find(column, "<=", endMs - 1000);
    const gap = `select from ${relation} where ${name} > ${last} and ${name} < ${last} + interval '1 second' limit 1`;
    if (last && relation !== null && (await session.rows(gap)).length > 0)
      throw doubt(
        column,
        `takes ${name} up to a second before the interval's end, so no interval has a row within that second`,
      );
    const only = find(column, "=", startMs) ?? (from && find(column, "<=", startMs));
    if (!only) continue;
    // A wall time's day is 24 hours long, whatever the clocks do.
    const lengthMs = column.hasZone
      ? endMs - startMs
      : Math.min(endMs - startMs, Math.round((endMs - startMs) / DAY_MS) * DAY_MS || DAY_MS);
    if (column.isDate && lengthMs <= DAY_MS) continue;
    const end = `${only} + interval '${lengthMs} milliseconds'`;
    if (
      relation === null ||
      (await session.rows(`select from ${relation} where ${name} > ${only} and ${name} < ${end} limit 1`)).length > 0
    )
      throw doubt(
        column,
        `takes ${name} only at the instant when the interval starts, and so would miss any row later in it`,
      );
  }
}
