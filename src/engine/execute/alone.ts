import { inParallel } from "../../collections.ts";
import { hasTable } from "../../project/step.ts";
import { batchesOfTask, type Task, type WorkBatch } from "../task.ts";
import { concurrencyOf, Executor } from "./executor.ts";
import { awaitOthers, leaveStep } from "./stages.ts";

/** Carries out batches of a task, each in a transaction of its own. */
export async function carryOutBatches(task: Task, batches: Iterable<WorkBatch>): Promise<void> {
  const { run, step } = task;
  // Commits are serialized, so only work that waits on the outside gains from running at once.
  const atOnce = hasTable(step) ? 1 : concurrencyOf(step, task.concurrency);
  await inParallel(batches, atOnce, (batch) =>
    run.timing(batch, () => new Executor(task, batch[0].earlier).carryOut(batch)),
  );
}

/** Carries out a task that has been entered. */
export async function carryOutAlone(task: Task): Promise<void> {
  const { run, step } = task;
  const carryOut = (): Promise<void> => carryOutBatches(task, batchesOfTask(task, run.snapshot.planner(), run.isSpent));
  await carryOut();
  if (!task.isLast) return;
  for (const sinceMs = performance.now(); await awaitOthers(run, step, sinceMs); ) await carryOut();
  await finishTask(task);
}

/** Reports what a task could not run, and swaps in its rebuilt table. */
export async function finishTask({ run, step, selection, isLast }: Task): Promise<void> {
  if (!isLast || !selection.concerns(step)) return;
  run.reportRestated(step);
  run.reportHeld(step);
  await leaveStep(run, step);
}
