// A function can end the whole process. Each start would then run it again, and nothing else would ever get done.

import { Executor } from "../../engine/execute/executor.ts";
import type { Run } from "../../engine/run.ts";
import { taskFor } from "../../engine/task.ts";
import { failure } from "../../errors.ts";
import { jsonNote, type Note } from "../../ledger/notes.ts";
import type { StepId } from "../../ledger/step-id.ts";
import type { Cell } from "../../plan/planner.ts";
import { type Deployment, transact } from "../../tables/deployment.ts";
import { isTooSoon } from "./backoff.ts";

/** The intervals whose attempts a scheduler began and did not see end, by start. */
const unendedNote = (id: StepId): Note<Readonly<Record<number, NonNullable<Unended>>>> =>
  jsonNote(`unended ${id.name}`);

/** A restart or two in mid-work is ordinary. */
const MOST_UNENDED = 3;

type Unended = { readonly count: number; readonly atMs: number } | undefined;

function unendedOf({ store }: Deployment, { step, interval }: Cell): Unended {
  return store.ledger.note(unendedNote(step.id))?.[interval.startMs];
}

function noteUnended(deployment: Deployment, { step, interval }: Cell, unended: Unended): Promise<void> {
  return transact(deployment, async (transaction) => {
    const { [interval.startMs]: _, ...others } = transaction.note(unendedNote(step.id)) ?? {};
    const all = unended === undefined ? others : { ...others, [interval.startMs]: unended };
    transaction.setNote(unendedNote(step.id), Object.keys(all).length === 0 ? undefined : all);
  });
}

/** Whether a cell has failed for ending the process, and its next try is not due. */
export function awaitsRetryAfterCrash(deployment: Deployment, cell: Cell): boolean {
  const unended = cell.state === "failed" ? unendedOf(deployment, cell) : undefined;
  if (unended === undefined || unended.count < MOST_UNENDED) return false;
  return isTooSoon({ ...unended, count: unended.count - MOST_UNENDED + 1 }, deployment.clock());
}

/** Does a cell's work under a note that only a crash leaves behind. After too many of those, it fails the cell instead. */
export async function countingCrashes(run: Run, cell: Cell, work: () => Promise<void>): Promise<void> {
  const { deployment } = run.snapshot;
  const count = unendedOf(deployment, cell)?.count ?? 0;
  if (count >= MOST_UNENDED && cell.state !== "failed") {
    const message = `The process ended ${count} times while this interval was running.`;
    await new Executor(taskFor(run, cell.step)).fail(
      cell,
      failure("crashed", message, "Look for process.exit(), or for work that uses up memory."),
    );
    return noteUnended(deployment, cell, { count, atMs: deployment.clock() });
  }
  await noteUnended(deployment, cell, { count: count + 1, atMs: deployment.clock() });
  await work().finally(() => noteUnended(deployment, cell, undefined));
}
