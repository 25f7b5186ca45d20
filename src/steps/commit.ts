import type { Attempt, Built, Entry } from "../plan/ledger.ts";
import { GIVEN_UP } from "../plan/ledger.ts";
import type { Cell } from "../plan/survey.ts";
import { describeFault } from "../warehouse/faults.ts";
import type { LedgerEdit } from "../warehouse/ledger-store.ts";
import type { Connection } from "../warehouse/warehouse.ts";
import { editLedger } from "./engine.ts";
import type { Job } from "./job.ts";

/** Another command got to an interval first, so the plan for it must be made again. */
export class Superseded extends Error {}

export type Outcome = Omit<Built, "definition">;

/** The fence: nothing may be committed for an interval that has moved on since it was planned. */
export function currentEntry(job: Job, edit: LedgerEdit, cell: Cell): Entry | undefined {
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
          ? { ...base, state: "skipped", note: GIVEN_UP }
          : { ...base, state: "done", built: { definition: job.step.definition, ...outcome }, causes };
      edit.put(job.key, entry);
      if (entry.built?.isVacant !== true) edit.attempts.push(attemptOf(job, cell, entry, "done"));
    }
  });
}

/** Logs a failed attempt. With `keepsState`, the interval's rows are still good, and it stays as it was. */
export async function recordFailure(job: Job, cell: Cell, error: unknown, keepsState: boolean): Promise<Entry> {
  return editLedger(job, async (edit) => {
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
  });
}
