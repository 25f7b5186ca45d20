// An interval's bounds are written in UTC. Compared with a column that has no zone, PostgreSQL drops their offset.

import { Doubt } from "../../project/doubts.ts";
import { tokenize } from "../../sql/text.ts";
import { strftime } from "../../time/format.ts";
import { zoneNamed } from "../../time/zone.ts";
import type { Session } from "./session.ts";

interface BoundedQuery {
  readonly select: string;
  /** The timetable's. */
  readonly zone: string;
  readonly untilMs: number;
}

/** The types that PostgreSQL takes the interval's end for, wherever a SELECT has it as a string. */
async function typesOfEnd(session: Session, { select, untilMs }: BoundedQuery): Promise<string[]> {
  const isEnd = (text: string): boolean =>
    /^'[\d-]+[T ][\d:.]+(\+00:00|Z)'$/.test(text) && Date.parse(text.slice(1, -1).replace(" ", "T")) === untilMs;
  const tokens = tokenize(select);
  const types: string[] = [];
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
    const found = await session.rows<{ type: string }>(
      "select unnest(parameter_types)::text as type from pg_prepared_statements where name = 'daybook_probe'",
    );
    await session.run("deallocate daybook_probe");
    types.push(...found.map(({ type }) => type));
  }
  return types;
}

/** `rowsZone` is that of the origin's timestamps that carry none. */
export async function refuseZonelessBounds(session: Session, query: BoundedQuery, rowsZone: string): Promise<void> {
  const { untilMs, zone } = query;
  const wall = (format: string, name: string): string => strftime(untilMs, format, zoneNamed(name));
  const fixes: Record<string, string | false> = {
    "timestamp without time zone":
      wall("%F %T", rowsZone) !== wall("%F %T", "UTC") &&
      `(timestamptz '{{ data_interval_end }}' at time zone '${rowsZone}')`,
    date: wall("%F", zone) !== wall("%F", "UTC") && "'{{ data_interval_end | ds }}'",
  };
  if (!Object.values(fixes).some(Boolean)) return;
  const type = (await typesOfEnd(session, query)).find((each) => fixes[each]);
  if (type === undefined) return;
  throw new Doubt(
    "zoneless-bounds",
    `The SQL compares the interval's bounds, which are in UTC, with a ${type} in another zone, so it would pick the rows of other hours.`,
    `Nothing was saved. Write the end as ${fixes[type]}, and the start likewise, and pass --refetch. If those rows are meant`,
  );
}
