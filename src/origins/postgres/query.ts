import { Duck } from "../../drivers/duckdb/duck.ts";
import { OWN_PARQUET, writeRowsTo } from "../../drivers/duckdb/write-file.ts";
import type { Session } from "../../drivers/postgres/session.ts";
import { TransientError } from "../../errors.ts";
import { describeSelect, selectOf, unload } from "../../ingest/typing/postgres-rows.ts";
import type { DoubtRule, Silence } from "../../project/doubts.ts";
import { Scratch } from "../../scratch.ts";
import type { Column } from "../../sql/column.ts";
import { quoteText } from "../../sql/text.ts";
import { type Bounds, refuseZonelessBounds } from "./bounds.ts";
import { withSession } from "./connections.ts";
import { refusePartialBounds } from "./coverage.ts";
import {
  awaitStandby,
  awaitWriters,
  unfiltered,
  wasRewritten,
  writersBefore,
  writersOfOwnTables,
} from "./hidden-rows.ts";
import { planOf } from "./plan.ts";

/** A `numeric` of no stated scale needs one type for every interval, so it cannot be fitted to the rows. */
export const OPEN_SCALE = 18;
const MOST_READS = 3;

export interface OriginQuery {
  readonly url: string;
  readonly select: string;
  readonly zone: string;
  /** The end of the interval that is asked for. */
  readonly untilMs: number;
  /** It is not read again, so a row that commits later would be missed for good. */
  readonly isReadOnce: boolean;
  /** For a query by interval. */
  readonly bounds?: Bounds;
  readonly silence: Silence;
}

/** Reads a SELECT in one read-only snapshot, which is taken once nothing is known to hide rows from it. */
export function inSnapshot<T>(
  query: OriginQuery,
  signal: AbortSignal,
  selectFor: (session: Session) => Promise<string>,
  use: (session: Session, select: string, columns: Column[]) => Promise<T>,
): Promise<T> {
  return withSession(query.url, signal, (session) => readSnapshot(session, query, signal, selectFor, use));
}

function readSnapshot<T>(
  session: Session,
  query: OriginQuery,
  signal: AbortSignal,
  selectFor: (session: Session) => Promise<string>,
  use: (session: Session, select: string, columns: Column[]) => Promise<T>,
): Promise<T> {
  const heeds = (rule: DoubtRule): boolean => !query.silence?.includes(rule);
  // Settings go inside a transaction, which is the only time that a pooler keeps a backend for one client.
  const inTransaction = async <R>(
    level: string,
    action: (select: string, columns: Column[]) => Promise<R>,
  ): Promise<R> => {
    await session.run(`begin isolation level ${level} read only; set local timezone = ${quoteText(query.zone)}`);
    await session.settle("local");
    const act = async (): Promise<R> => {
      const select = await selectFor(session);
      return action(select, await describeSelect(session, select));
    };
    const result = await (heeds("row-security") ? unfiltered(session, act) : act());
    await session.rollBack();
    session.pid = 0;
    return result;
  };
  const read = async (): Promise<T> => {
    if (heeds("standby-lag")) await awaitStandby(session, query.untilMs);
    for (let reads = 0; reads < MOST_READS; reads++) {
      // To describe the SELECT takes its locks, and so waits out whoever is rewriting a table.
      const [writers, known] = await inTransaction("read committed", async () => {
        const { bounds } = query;
        if (bounds !== undefined && (heeds("zoneless-bounds") || heeds("partial-bounds"))) {
          const plan = await planOf(session, query.select);
          if (heeds("zoneless-bounds")) await refuseZonelessBounds(session, query, bounds, plan);
          if (heeds("partial-bounds"))
            await refusePartialBounds(session, plan, bounds.interval, ["UTC", query.zone, bounds.rowsZone]);
        }
        const all = query.isReadOnce && heeds("open-transactions") ? await writersBefore(session, query.untilMs) : [];
        return [all, await writersOfOwnTables(session, all)] as const;
      });
      await awaitWriters(session, known);
      const [result, isStale, found] = await inTransaction(
        "repeatable read",
        async (select, columns) =>
          [
            await use(session, select, columns),
            await wasRewritten(session),
            await writersOfOwnTables(session, writers),
          ] as const,
      );
      // A function's tables show only once it has run.
      const missed = found.filter((id) => !known.includes(id));
      await awaitWriters(session, missed);
      if (!isStale && missed.length === 0) return result;
    }
    const message = `A table of the origin was rewritten, or written late, during each of ${MOST_READS} reads, so nothing was saved.`;
    throw new TransientError({ code: "origin_rewritten", message, hint: "Run again once that has ended." });
  };
  return session.obeying(signal, read).finally(async () => {
    if (!session.isBroken) await session.rollBack();
    await session.close();
  });
}

/** Saves a SELECT's rows from a PostgreSQL database as Parquet, reading in a transaction that cannot write. */
export async function saveQuery(query: OriginQuery, path: string, signal: AbortSignal): Promise<void> {
  await Scratch.during(async (scratch) => {
    const rows = await inSnapshot(
      query,
      signal,
      async () => query.select,
      (session, select, columns) =>
        unload(session, select, columns, scratch.path(".csv"), { openScaleOf: () => OPEN_SCALE }),
    );
    await Duck.borrow(async (duck) => {
      duck.obey(signal);
      await writeRowsTo(duck, selectOf(rows), path, OWN_PARQUET).finally(() => duck.obey(undefined));
    });
  });
}
