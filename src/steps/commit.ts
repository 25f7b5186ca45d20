import { explain } from "../errors.ts";
import { redact } from "../pipeline/secrets.ts";
import type { Attempt, Built, Entry } from "../plan/ledger.ts";
import { marksByInterval, watchersOf } from "../plan/marks.ts";
import type { Cell } from "../plan/survey.ts";
import { clip } from "../text.ts";
import { applyMarks } from "../warehouse/changes.ts";
import type { LedgerEdit } from "../warehouse/ledger-store.ts";
import type { Connection } from "../warehouse/warehouse.ts";
import type { Job } from "./job.ts";

const MAX_ERROR_LENGTH = 4000;

/** Another command got to an interval first, so the plan for it must be made again. */
export class Superseded extends Error {}

export type Outcome = Omit<Built, "definition">;

/** The fence: nothing may be committed for an interval that has moved on since it was planned. */
function currentEntry(job: Job, edit: LedgerEdit, cell: Cell): Entry | undefined {
  const entry = edit.entry(job.key, cell.interval.startMs);
  const isRedefined = edit.record(job.key)?.subscriptions[job.step.definition] === undefined;
  const claimant = entry?.state === "running" && entry.owner !== job.warehouse.owner ? entry.owner : undefined;
  const isTaken = claimant !== undefined && claimant !== cell.entry?.owner;
  if (isRedefined || isTaken || (entry !== undefined && entry.attempts !== (cell.entry?.attempts ?? 0)))
    throw new Superseded();
  return entry;
}

function attemptOf(job: Job, cell: Cell, entry: Entry, state: Attempt["state"]): Attempt {
  const { startMs, endMs, attempts, atMs } = entry;
  const tookMs = Math.round(performance.now() - job.startedMs);
  return {
    step: job.step.name,
    startMs,
    endMs,
    attempt: attempts,
    state,
    atMs,
    tookMs,
    output: job.output.text ?? job.earlierOutput(cell),
  };
}

/** Runs `work` and records its intervals as done, in one transaction. */
export async function commit(
  job: Job,
  connection: Connection,
  cells: readonly Cell[],
  work: (edit: LedgerEdit) => Promise<(cell: Cell) => Outcome | "given up">,
): Promise<void> {
  await job.store.transact(connection, async (edit) => {
    const before = cells.map((cell) => currentEntry(job, edit, cell));
    const outcomeOf = await work(edit);
    for (const [at, cell] of cells.entries()) {
      const outcome = outcomeOf(cell);
      const base = {
        ...cell.interval,
        attempts: (cell.entry?.attempts ?? 0) + 1,
        atMs: job.clock(),
        settledBy: edit.tag,
      };
      // Work outside a transaction cleared its causes when it began, so any that are there now are news to it.
      const causes = before[at]?.owner === job.warehouse.owner ? before[at]?.causes : undefined;
      const entry: Entry =
        outcome === "given up"
          ? { ...base, state: "skipped", note: "its files are gone, and its rows were given up with --allow-loss" }
          : { ...base, state: "done", built: { definition: job.step.definition, ...outcome }, causes };
      edit.put(job.key, entry);
      if (entry.built?.isVacant !== true) edit.attempts.push(attemptOf(job, cell, entry, "done"));
    }
  });
}

/**
 * For work whose effect is outside the warehouse: claims the intervals, does the work while holding nothing, and
 * records it last. A crash in between leaves a claim that nobody holds, and the work is done again.
 */
export async function claimAndCommit(
  job: Job,
  cells: readonly Cell[],
  work: (cell: Cell) => Promise<Outcome>,
): Promise<void> {
  const { warehouse, store, signal, key, step } = job;
  await warehouse.use({ write: true, signal }, (connection) =>
    store.transact(connection, async (edit) => {
      for (const cell of cells) {
        const { attempts = 0, built } = currentEntry(job, edit, cell) ?? cell.entry ?? {};
        edit.put(key, {
          ...cell.interval,
          state: "running",
          attempts,
          built,
          atMs: job.clock(),
          owner: warehouse.owner,
        });
      }
    }),
  );
  const outcomes = new Map<Cell, Outcome>();
  for (const cell of cells) outcomes.set(cell, await work(cell));
  // Finished work is recorded even if a cancellation has come since.
  await warehouse.use({ write: true }, (connection) =>
    commit(job, connection, cells, async (edit) => {
      const changed = cells.filter((cell) => {
        const hash = outcomes.get(cell)?.files?.[0]?.hash;
        return hash === undefined || hash !== cell.entry?.built?.files?.[0]?.hash;
      });
      const causes = changed.map(({ interval }) => ({
        ...interval,
        step: step.name,
        kind: "ran" as const,
        added: 0,
        removed: 0,
      }));
      for (const watcher of watchersOf(edit.ledger, key)) applyMarks(edit, marksByInterval(watcher, causes));
      return (cell): Outcome => outcomes.get(cell) as Outcome;
    }),
  );
}

export function describeFault(error: unknown): string {
  // An SQL engine quotes the statement, most of which is Daybook's wrapping.
  return clip(
    redact(explain(error))
      .replace(/\n+LINE \d+:[\s\S]*$/, "")
      .replaceAll("\0", ""),
    MAX_ERROR_LENGTH,
  );
}

/** Logs a failed attempt. With `keepsState`, the interval's rows are still good, and it stays as it was. */
export async function recordFailure(job: Job, cell: Cell, error: unknown, keepsState: boolean): Promise<Entry> {
  return job.warehouse.use({ write: true }, (connection) =>
    job.store.transact(connection, async (edit) => {
      const before = currentEntry(job, edit, cell);
      const attempts = (cell.entry?.attempts ?? 0) + 1;
      const failed: Entry = {
        ...cell.interval,
        state: "failed",
        attempts,
        atMs: job.clock(),
        built: before?.built,
        note: describeFault(error),
      };
      const entry = keepsState && before !== undefined ? { ...before, attempts, refusal: failed.note } : failed;
      edit.put(job.key, { ...entry, settledBy: edit.tag });
      edit.attempts.push({ ...attemptOf(job, cell, failed, "failed"), error: failed.note });
      return entry;
    }),
  );
}
