// Every file in the lake that no table has is on record: as a writer's from before it is written, or else as garbage.
// A commit and the sweeper both take a writer's records from it, so only one of them can win.

import { chunks } from "../../collections.ts";
import type { Session } from "../../drivers/postgres/session.ts";
import { quoteText } from "../../sql/text.ts";
import { LAKE_SCHEMA } from "../postgres/names.ts";
import { Conflict } from "./conflict.ts";

const FILES = `${LAKE_SCHEMA}.files`;
/** How long a reader may go on with the files that a table had when it began. */
const GRACE = "interval '1 hour'";

export const CREATE_FILE_RECORDS: string = `create table ${FILES} (location text primary key, writer text, since timestamptz not null);
  create index on ${FILES} (since)`;

function arrayOf(locations: Iterable<string>): string {
  return `array[${[...new Set(locations)].sort().map(quoteText)}]::text[]`;
}

/** With no `writer` they are garbage from now on. */
export async function recordFiles(session: Session, locations: readonly string[], writer?: string): Promise<void> {
  if (locations.length === 0) return;
  await session.run(
    `insert into ${FILES} select unnest(${arrayOf(locations)}), ${writer === undefined ? "null" : quoteText(writer)}, clock_timestamp()
     on conflict (location) do update set writer = excluded.writer, since = excluded.since`,
  );
}

/** Inside the commit that gives them to a table. */
export async function claimFiles(session: Session, locations: readonly string[], writer: string): Promise<void> {
  if (locations.length === 0) return;
  const claimed = await session.run(
    `delete from ${FILES} where location = any (${arrayOf(locations)}) and writer = ${quoteText(writer)}`,
  );
  if (claimed < new Set(locations).size) throw new Conflict("its new files were taken for a failed writer's");
}

/** Makes garbage of the files of writers that are not among `live`, a SELECT. */
export async function abandonFiles(session: Session, live: string): Promise<void> {
  await session.run(
    `update ${FILES} set writer = null, since = now() where writer is not null and writer not in (${live})`,
  );
}

export async function dueGarbage(session: Session): Promise<string[]> {
  const rows = await session.rows<{ location: string }>(
    `select location from ${FILES} where writer is null and since < now() - ${GRACE}`,
  );
  return rows.map(({ location }) => location);
}

export async function forgetGarbage(session: Session, locations: readonly string[]): Promise<void> {
  for (const some of chunks(locations, 5000))
    await session.run(`delete from ${FILES} where location = any (${arrayOf(some)}) and since < now() - ${GRACE}`);
}

/** Makes all garbage due, for an erasure, which cannot wait. */
export async function hastenGarbage(session: Session): Promise<void> {
  await session.run(`update ${FILES} set since = now() - 2 * ${GRACE} where writer is null`);
}
