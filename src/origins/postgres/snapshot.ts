import type { Session } from "../../drivers/postgres/session.ts";
import { TransientError } from "../../errors.ts";
import { describeSelect } from "../../ingest/typing/postgres-rows.ts";
import type { DoubtRule } from "../../project/doubts.ts";
import type { Column } from "../../sql/column.ts";
import { quoteText } from "../../sql/text.ts";
import type { Query } from "../query.ts";
import { refuseZonelessBounds } from "./bounds.ts";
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

const MOST_READS = 3;

type Action<T> = (query: Query, select: string, columns: Column[]) => Promise<T>;

function heeds({ silence }: Query, rule: DoubtRule): boolean {
  return !silence?.includes(rule);
}

/** Settings go inside a transaction, which is the only time that a pooler keeps a backend for one client. */
async function inTransaction<T>(session: Session, level: string, action: () => Promise<T>): Promise<T> {
  await session.run(`begin isolation level ${level} read only`);
  await session.settle("local");
  const result = await action();
  await session.rollBack();
  session.pid = 0;
  return result;
}

async function refuseWrongBounds(session: Session, query: Query, select: string): Promise<void> {
  const { bounds, zone } = query;
  if (bounds === undefined || !(heeds(query, "zoneless-bounds") || heeds(query, "partial-bounds"))) return;
  const plan = await planOf(session, select);
  if (heeds(query, "zoneless-bounds")) await refuseZonelessBounds(session, { select, zone }, bounds, plan);
  if (heeds(query, "partial-bounds")) await refusePartialBounds(session, plan, bounds, ["UTC", zone, bounds.rowsZone]);
}

/** Reads some SELECTs in one read-only snapshot, which is taken once nothing is known to hide rows from it. Faults are as for `Database`. */
export async function inSnapshot<T>(
  session: Session,
  queries: readonly Query[],
  selectFor: (query: Query) => Promise<string>,
  use: Action<T>,
): Promise<(T | Error)[]> {
  const [first] = queries as [Query];
  const one = async <R>(query: Query, action: Action<R>): Promise<R> => {
    await session.run(`set local timezone = ${quoteText(query.zone)}; set local row_security = on`);
    const act = async (): Promise<R> => {
      const select = await selectFor(query);
      return action(query, select, await describeSelect(session, select));
    };
    return heeds(query, "row-security") ? unfiltered(session, act) : act();
  };
  const each = async <R>(action: Action<R>): Promise<(R | Error)[]> => {
    const results: (R | Error)[] = [await one(first, action)];
    for (const query of queries.slice(1)) {
      await session.run("savepoint other");
      const passOver = (error: Error): Promise<Error> => session.run("rollback to other").then(() => error);
      results.push(await one(query, action).catch(passOver));
    }
    return results;
  };
  const untilMs = Math.max(...queries.flatMap((query) => (heeds(query, "standby-lag") ? query.untilMs : [])));
  if (Number.isFinite(untilMs)) await awaitStandby(session, untilMs);
  for (let reads = 0; reads < MOST_READS; reads++) {
    // To describe a SELECT takes its locks, and so waits out whoever is rewriting a table.
    const [writers, known] = await inTransaction(session, "read committed", async () => {
      await each((query, select) => refuseWrongBounds(session, query, select));
      const mustWait = first.bounds !== undefined && heeds(first, "open-transactions");
      const all = mustWait ? await writersBefore(session, first.untilMs) : [];
      return [all, await writersOfOwnTables(session, all)] as const;
    });
    await awaitWriters(session, known);
    const [results, isStale, found] = await inTransaction(session, "repeatable read", async () => {
      // A later table must not be rewritten while an earlier one is read.
      if (queries.length > 1) await each(async () => undefined);
      return [await each(use), await wasRewritten(session), await writersOfOwnTables(session, writers)] as const;
    });
    // A function's tables show only once it has run.
    const missed = found.filter((id) => !known.includes(id));
    await awaitWriters(session, missed);
    if (!isStale && missed.length === 0) return results;
  }
  const message = `A table of the origin was rewritten, or written late, during each of ${MOST_READS} reads, so nothing was saved.`;
  throw new TransientError({ code: "origin_rewritten", message, hint: "Run again once that has ended." });
}
