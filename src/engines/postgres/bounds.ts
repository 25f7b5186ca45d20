// An interval's bounds are instants. Compared with a column that has no zone, they become the wall time of some zone, which may not be the column's.

import { Doubt } from "../../project/doubts.ts";
import { quoteName, quoteText, tokenize } from "../../sql/text.ts";
import { strftime } from "../../time/format.ts";
import { type Interval, OPENING_MS } from "../../time/interval.ts";
import { zoneNamed } from "../../time/zone.ts";
import type { Session } from "./session.ts";

interface BoundedQuery {
  readonly select: string;
  /** The timetable's. */
  readonly zone: string;
}

export interface Bounds {
  readonly interval: Interval;
  /** That of the origin's timestamps that carry none. */
  readonly rowsZone: string;
}

/** Whether PostgreSQL takes the interval's end for a date, wherever a SELECT has it as a string. It then drops the time. */
async function takesEndForDate(session: Session, select: string, endMs: number): Promise<boolean> {
  const isEnd = (text: string): boolean =>
    /^'[\d-]+[T ][\d:.]+(\+00:00|Z)'$/.test(text) && Date.parse(text.slice(1, -1).replace(" ", "T")) === endMs;
  const tokens = tokenize(select);
  for (const end of tokens.filter(({ text }) => isEnd(text))) {
    const probe = tokens.map((token) => (token === end ? "$1" : token.text)).join("");
    await session.run("savepoint probe");
    try {
      await session.run(`prepare daybook_probe as ${probe}\n`);
    } catch {
      // A literal such as `timestamptz '…'` can be no parameter, and has its type already.
      await session.run("rollback to probe");
      continue;
    }
    const found = await session.rows(
      "select from pg_prepared_statements where name = 'daybook_probe' and 'date'::regtype = any (parameter_types)",
    );
    await session.run("deallocate daybook_probe");
    if (found.length > 0) return true;
  }
  return false;
}

interface PlanNode {
  readonly Plans?: readonly PlanNode[];
  readonly [field: string]: unknown;
}

const nodesIn = (node: PlanNode): PlanNode[] => [node, ...(node.Plans ?? []).flatMap(nodesIn)];

/** The conditions of a SELECT, and the columns with no zone that it reads. Its plan shows them however they were spelt, and through views. */
async function planOf(session: Session, select: string): Promise<{ conditions: string[]; zoneless: string[] }> {
  const [row] = await session.rows<Record<string, string>>(`explain (verbose, costs off, format json) ${select}\n`);
  const nodes = nodesIn(JSON.parse(row?.["QUERY PLAN"] ?? "")[0].Plan);
  const scans = nodes.flatMap(({ Schema: schema, "Relation Name": table, Alias: alias }) =>
    table === undefined
      ? []
      : `(${quoteText(`${quoteName(String(schema))}.${quoteName(String(table))}`)}::regclass, ${quoteText(String(alias))})`,
  );
  if (scans.length === 0) return { conditions: [], zoneless: [] };
  const columns = await session.rows<{ name: string }>(
    `select quote_ident(alias) || '.' || quote_ident(attname) as name from (values ${scans.join(", ")}) s (id, alias)
     join pg_attribute on attrelid = id join pg_type t on t.oid = atttypid where 'timestamp'::regtype in (t.oid, typbasetype)`,
  );
  const conditions = nodes
    .flatMap((node) => Object.entries(node).flatMap(([key, text]) => (/(Cond|Filter)$/.test(key) ? String(text) : [])))
    .flatMap((text) => text.split(/ (?:AND|OR) /));
  return { conditions, zoneless: columns.map(({ name }) => name) };
}

/** What a condition holds a time against, and the zone of that, if it is a wall time. */
function wallTimeIn(condition: string, zoneless: readonly string[], rowsZone: string): [string, string] | undefined {
  const zones = [...condition.matchAll(/(?:AT TIME ZONE |timezone\()'([^']+)'/g)].map(([, name]) => name);
  const column = zoneless.find((name) => condition.split(name).some((rest, at) => at > 0 && !/^\w/.test(rest)));
  if (zones.length === 0)
    return column
      ? [`${column}, a timestamp without time zone that the step's \`timezone\` reads in ${rowsZone}`, rowsZone]
      : undefined;
  const [zone = ""] = zones;
  const isConverted = column === undefined && zones.length === 1 && Intl.supportedValuesOf("timeZone").includes(zone);
  return isConverted ? [`a wall time in ${zone}`, zone] : undefined;
}

export async function refuseZonelessBounds(
  session: Session,
  { select, zone }: BoundedQuery,
  { interval: { startMs, endMs }, rowsZone }: Bounds,
): Promise<void> {
  const doubt = (what: string, fix: string): Doubt =>
    new Doubt(
      "zoneless-bounds",
      `The SQL compares the interval's bounds with ${what}, so it would pick the rows of other hours.`,
      `Nothing was saved. Write the end as ${fix}, and the start likewise, and pass --refetch. If those rows are meant`,
    );
  const dayIn = (name: string): string => strftime(endMs, "%F", zoneNamed(name));
  if (dayIn(zone) !== dayIn("UTC") && (await takesEndForDate(session, select, endMs)))
    throw doubt("a date, and gives them in UTC", "'{{ data_interval_end | ds }}'");

  const wallsIn = (name: string): string[] =>
    [startMs, endMs].flatMap((ms) => (ms === OPENING_MS ? [] : strftime(ms, "%F %T", zoneNamed(name))));
  const { conditions, zoneless } = await planOf(session, select);
  for (const condition of conditions) {
    const walls = [...condition.matchAll(/'(\d{4}-\d\d-\d\d)( [\d:]{8})?/g)].map(
      ([, day, time = " 00:00:00"]) => day + time,
    );
    if (/ \d\d:\d\d:[\d.]+\+00:00'::text/.test(condition) && walls.some((wall) => wallsIn("UTC").includes(wall)))
      throw new Doubt(
        "zoneless-bounds",
        "The SQL compares the interval's bounds with a text, letter by letter, so a time that is spelt another way would go to the wrong interval.",
        "Nothing was saved. Cast the column to timestamptz, and pass --refetch. If it is spelt just as the bounds are",
      );
    const [what, own] = wallTimeIn(condition, zoneless, rowsZone) ?? [];
    const isWrong = (wall: string): boolean =>
      [...wallsIn("UTC"), ...wallsIn(zone)].includes(wall) && !wallsIn(own ?? "").includes(wall);
    // A local day need not be the timetable's, if its zone is named.
    const isNamedDay = own !== rowsZone && !/\d:\d\d'::timestamp without/.test(condition);
    if (own !== undefined && !isNamedDay && walls.some(isWrong))
      throw doubt(
        `${what}, and gives them in another zone`,
        `(timestamptz '{{ data_interval_end }}' at time zone '${own}')`,
      );
  }
}
