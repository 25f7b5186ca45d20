import { codeOf, messageOf } from "../../errors.ts";
import { Scratch } from "../../files/scratch.ts";
import type { Column } from "../../sql/column.ts";
import { quoteText } from "../../sql/text.ts";
import { formatInstant } from "../../time/interval.ts";
import { selectOf } from "../duckdb/differences.ts";
import { Duck } from "../duckdb/duck.ts";
import { OWN_PARQUET, writeRowsTo } from "../duckdb/write-file.ts";
import { Session } from "./session.ts";
import { describeSelect, unload } from "./unload.ts";

/** A `numeric` of no stated scale needs one type for every interval, so it cannot be fitted to the rows. */
export const OPEN_SCALE = 18;
const INSUFFICIENT_PRIVILEGE = "42501";

export interface OriginQuery {
  readonly url: string;
  readonly select: string;
  readonly zone: string;
  /** The end of the interval that is asked for. */
  readonly untilMs: number;
  /** Told why rows may be hidden from this reading. */
  readonly warn: (message: string) => void;
}

/** A standby has all of an interval only once it has replayed something from after it. */
async function warnOfLag(session: Session, { untilMs, warn }: OriginQuery): Promise<void> {
  const [standby] = await session.rows<{ ms: number | null }>(
    "select floor(extract(epoch from pg_last_xact_replay_timestamp()) * 1000) as ms where pg_is_in_recovery()",
  );
  if (standby === undefined || (standby.ms !== null && standby.ms >= untilMs)) return;
  const last =
    standby.ms === null
      ? "has replayed no transaction since it started"
      : `last replayed a transaction of ${formatInstant(standby.ms)}`;
  warn(
    `its origin is a standby that ${last}, so it may lag and lack rows from before ${formatInstant(untilMs)}. Once it has caught up, pass --refetch. A \`delay\` or \`refresh\` gives it time.`,
  );
}

/** With `row_security` off, a query that a policy would filter fails instead, and names the table. */
async function warnOfRowSecurity(session: Session, { select, warn }: OriginQuery): Promise<void> {
  try {
    await session.run("savepoint unfiltered; set local row_security = off");
    await session.run(`select from (${select}\n) q limit 0`);
  } catch (error) {
    if (codeOf(error) !== INSUFFICIENT_PRIVILEGE) throw error;
    warn(`row security may hide rows from its role: ${messageOf(error)}. To read them all, give the role BYPASSRLS.`);
  }
  await session.run("rollback to unfiltered");
}

/** Gives `use` a session in one read-only snapshot. `table` is locked before that is taken, so that no rewrite of it can fall between. */
export async function inSnapshot<T>(
  query: OriginQuery,
  table: string | undefined,
  signal: AbortSignal,
  use: (session: Session, columns: Column[]) => Promise<T>,
): Promise<T> {
  const session = await Session.connect(query.url);
  // All is inside one transaction, which is the only time that a pooler keeps a backend for one client.
  const read = async (): Promise<T> => {
    await session.run(`begin isolation level repeatable read read only; set local timezone = ${quoteText(query.zone)}`);
    // A materialized view cannot be locked, and a table that is not there is reported by the SELECT.
    if (table !== undefined)
      await session
        .run(`savepoint unlocked; lock table ${table} in access share mode`)
        .catch(() => session.run("rollback to unlocked"));
    await warnOfLag(session, query);
    await session.settle("local");
    const columns = await describeSelect(session, query.select);
    await warnOfRowSecurity(session, query);
    return use(session, columns);
  };
  return session.obeying(signal, read).finally(async () => {
    if (!session.isBroken) await session.rollBack();
    await session.close();
  });
}

/** Saves a SELECT's rows from a PostgreSQL database as Parquet, reading in a transaction that cannot write. */
export async function saveQuery(query: OriginQuery, path: string, signal: AbortSignal): Promise<void> {
  await Scratch.during(async (scratch) => {
    const rows = await inSnapshot(query, undefined, signal, (session, columns) =>
      unload(session, query.select, columns, scratch.path(".csv"), () => OPEN_SCALE),
    );
    await Duck.borrow(async (duck) => {
      duck.obey(signal);
      await writeRowsTo(duck, selectOf(rows), path, OWN_PARQUET).finally(() => duck.obey(undefined));
    });
  });
}
