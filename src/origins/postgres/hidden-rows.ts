// The ways in which a PostgreSQL origin can answer without an error, and yet without some of its rows.

import { setTimeout as sleep } from "node:timers/promises";
import type { Session } from "../../drivers/postgres/session.ts";
import { codeOf, messageOf } from "../../errors.ts";
import { Doubt } from "../../project/doubts.ts";
import { quoteText } from "../../sql/text.ts";
import { formatInstant } from "../../time/interval.ts";

const INSUFFICIENT_PRIVILEGE = "42501";
const LOOK_MS = 100;
const STANDBY_PATIENCE_MS = 3000;
const MOST_SILENCE_MS = 65_000;
const WRITER_PATIENCE_MS = 20_000;

/** The tables that this transaction has touched, however it reached them. */
const OWN_LOCKS = "select relation from pg_locks where pid = pg_backend_pid() and locktype = 'relation'";

/** Looks until `look` finds nothing, and gives what it still finds after `patienceMs`. */
async function outlasting<T>(patienceMs: number, look: () => Promise<T[]>): Promise<T | undefined> {
  for (const untilMs = performance.now() + patienceMs; ; await sleep(LOOK_MS)) {
    const [found] = await look();
    if (found === undefined || performance.now() > untilMs) return found;
  }
}

/** A standby has all of an interval once it has replayed something from after it, or all that a primary has sent. */
export async function awaitStandby(session: Session, untilMs: number): Promise<void> {
  // A stream that hangs looks like a quiet primary, until the standby's timeout has had the time to end it.
  await outlasting(MOST_SILENCE_MS, () =>
    session.rows(
      `select from (select pg_last_xact_replay_timestamp() as last, to_timestamp(${untilMs} / 1000.0) as until where pg_is_in_recovery() offset 0) s
       where coalesce(last < until, true) and clock_timestamp() between until and until + current_setting('wal_receiver_timeout')::interval + interval '1s'`,
    ),
  );
  const lag = await outlasting(STANDBY_PATIENCE_MS, () =>
    session.rows<{ ms: number | null; isConnected: boolean }>(
      `select * from (
         select floor(extract(epoch from pg_last_xact_replay_timestamp()) * 1000) as ms, exists (select from pg_stat_wal_receiver) as "isConnected"
         where pg_is_in_recovery() offset 0) s
       where coalesce(ms < ${untilMs}, true) and (not "isConnected" or pg_last_wal_receive_lsn() > pg_last_wal_replay_lsn())`,
    ),
  );
  if (lag === undefined) return;
  const last =
    lag.ms === null ? "has replayed no transaction" : `last replayed a transaction of ${formatInstant(lag.ms)}`;
  throw new Doubt(
    "standby-lag",
    `The origin is a standby that ${lag.isConnected ? "is behind its primary" : "is not connected to a primary"}, and ${last}, so it may lack rows from before ${formatInstant(untilMs)}.`,
    "Nothing was saved. Run again once it has caught up. If it has all that it ever will",
  );
}

/** An open transaction, with a table that it has written to. */
export interface OpenWriter {
  readonly id: string;
  readonly relation: string;
}

/**
 * The open transactions that may have begun before `untilMs`.
 * Only some roles see when another's began. One that is not seen is taken to be less than a day old.
 */
export function writersBefore(session: Session, untilMs: number): Promise<OpenWriter[]> {
  return session.rows<OpenWriter>(
    `select virtualtransaction as id, relation::text from pg_locks l left join pg_stat_activity a using (pid)
     where mode = 'RowExclusiveLock' and relation is not null and database = (select oid from pg_database where datname = current_database())
       and coalesce(xact_start, now() - interval '1 day') < to_timestamp(${untilMs} / 1000.0)`,
  );
}

/** Those that have written to a table which this transaction has touched. */
export async function writersOfOwnTables(session: Session, writers: readonly OpenWriter[]): Promise<string[]> {
  const own = writers.length === 0 ? [] : await session.rows<OpenWriter>(`select relation::text from (${OWN_LOCKS}) l`);
  return writers.filter((writer) => own.some(({ relation }) => relation === writer.relation)).map(({ id }) => id);
}

export async function awaitWriters(session: Session, writers: readonly string[]): Promise<void> {
  if (writers.length === 0) return;
  const open = await outlasting(WRITER_PATIENCE_MS, () =>
    session.rows<{ pid: number | null }>(
      `select pid from pg_locks where virtualtransaction in (${writers.map(quoteText).join(", ")}) limit 1`,
    ),
  );
  if (open === undefined) return;
  throw new Doubt(
    "open-transactions",
    `A transaction (process ${open.pid ?? "none, prepared"}) has written to the origin's table and is still open, so it may yet commit rows for this interval.`,
    "Nothing was saved. Run again once it has ended, or give the pipeline a `delay`. If it writes no such rows",
  );
}

/** Whether a table that has been read was rewritten or replaced since the snapshot, which then shows it as empty. */
export async function wasRewritten(session: Session): Promise<boolean> {
  const rewritten = await session.rows(
    `select from (${OWN_LOCKS}) l left join pg_class c on c.oid = l.relation
     where c.oid is null or (c.relfilenode <> 0 and c.relfilenode <> pg_relation_filenode(c.oid))
       or c.relname <> (parse_ident(c.oid::regclass::text))[cardinality(parse_ident(c.oid::regclass::text))]`,
  );
  return rewritten.length > 0;
}

/** With `row_security` off, a query that a policy would filter fails instead, and names the table. */
export async function unfiltered<T>(session: Session, read: () => Promise<T>): Promise<T> {
  await session.run("set local row_security = off");
  return read().catch((error: unknown) => {
    if (codeOf(error) !== INSUFFICIENT_PRIVILEGE || (error as { routine?: string }).routine !== "check_enable_rls")
      throw error;
    throw new Doubt(
      "row-security",
      `Row security may hide rows from the role: ${messageOf(error)}.`,
      "Nothing was saved. To read them all, give the role BYPASSRLS. If only the rows that it sees are wanted",
    );
  });
}
