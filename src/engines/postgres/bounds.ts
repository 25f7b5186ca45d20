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

/** The wall times that a SELECT compares a column with no zone to. Its plan shows them however they were spelt, and through views. */
async function zonelessComparisons(session: Session, select: string): Promise<{ column: string; wall: string }[]> {
  const [row] = await session.rows<Record<string, string>>(`explain (verbose, costs off, format json) ${select}\n`);
  const nodes = nodesIn(JSON.parse(row?.["QUERY PLAN"] ?? "")[0].Plan);
  const scans = nodes.flatMap(({ Schema: schema, "Relation Name": table, Alias: alias }) =>
    table === undefined
      ? []
      : `(${quoteText(`${quoteName(String(schema))}.${quoteName(String(table))}`)}::regclass, ${quoteText(String(alias))})`,
  );
  if (scans.length === 0) return [];
  const columns = await session.rows<{ name: string }>(
    `select quote_ident(alias) || '.' || quote_ident(attname) as name from (values ${scans.join(", ")}) s (id, alias)
     join pg_attribute on attrelid = id join pg_type t on t.oid = atttypid where 'timestamp'::regtype in (t.oid, typbasetype)`,
  );
  const conditions = nodes
    .flatMap((node) => Object.entries(node).flatMap(([key, text]) => (/(Cond|Filter)$/.test(key) ? String(text) : [])))
    .flatMap((text) => text.split(/ (?:AND|OR) /));
  return conditions.flatMap((condition) => {
    const column = columns.find(({ name }) => condition.split(name).some((rest, at) => at > 0 && !/^\w/.test(rest)));
    if (column === undefined || /AT TIME ZONE|timezone\(/.test(condition)) return [];
    return [...condition.matchAll(/'(\d{4}-\d\d-\d\d)( [\d:]{8})?/g)].map(([, day, time = " 00:00:00"]) => ({
      column: column.name,
      wall: day + time,
    }));
  });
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
  const wrong = [...wallsIn("UTC"), ...wallsIn(zone)].filter((wall) => !wallsIn(rowsZone).includes(wall));
  const found =
    wrong.length > 0 && (await zonelessComparisons(session, select)).find(({ wall }) => wrong.includes(wall));
  if (found)
    throw doubt(
      `${found.column}, a timestamp without time zone that the step's \`timezone\` reads in ${rowsZone}, and gives them in another zone`,
      `(timestamptz '{{ data_interval_end }}' at time zone '${rowsZone}')`,
    );
}
