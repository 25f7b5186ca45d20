import { setTimeout as sleep } from "node:timers/promises";
import { Session } from "../../drivers/postgres/session.ts";

/** How long a writer may hold up the others while it sends nothing. */
export const STALL_SECONDS: number = 8;

/** The COPYs of other Daybook processes that hold this session up, and are waiting on their own client. */
async function blockers(session: Session, pid: number): Promise<string[]> {
  const rows = await session.rows<{ state: string }>(
    `select pid || ' ' || bytes_processed || ' ' || query_start as state from pg_stat_progress_copy join pg_stat_activity using (pid)
     where pid = any (pg_blocking_pids(${pid})) and application_name = 'daybook' and wait_event = 'ClientRead'`,
  );
  return rows.map(({ state }) => state);
}

async function watch(url: string, pid: number, signal: AbortSignal): Promise<void> {
  let before: string[] = [];
  for (let waitMs = 1000; ; waitMs = STALL_SECONDS * 1000) {
    await sleep(waitMs, undefined, { signal, ref: false });
    const session = await Session.connect(url);
    try {
      const now = await blockers(session, pid);
      for (const state of now.filter((each) => before.includes(each)))
        await session.run(`select pg_terminate_backend(${Number.parseInt(state, 10)})`);
      before = now;
    } finally {
      await session.close();
    }
  }
}

/**
 * The server cuts off a writer that stalls between statements, but has no limit for one that stalls inside COPY.
 * So while `action` runs, a writer that blocks it and makes no progress is ended, which rolls its commit back.
 */
export async function endingStalledWriters<T>(url: string, pid: number, action: () => Promise<T>): Promise<T> {
  const control = new AbortController();
  // With no right to end it, the only course is to wait.
  watch(url, pid, control.signal).catch(() => undefined);
  return action().finally(() => control.abort());
}
