import { groupBy } from "../collections.ts";
import type { Planner, Snapshot } from "../plan/planner.ts";
import type { Selection, Work } from "../plan/selection.ts";
import { canRun, type IsSpent, runnableWork } from "../plan/work.ts";
import type { Step } from "../project/step.ts";
import { batchesOf } from "./execute/batches.ts";
import type { Run } from "./run.ts";

/** Some of a run's work on one step. */
export interface Task {
  readonly run: Run;
  readonly step: Step;
  readonly selection: Selection;
  /** It is the step's last in the run, so it also rebuilds, waits for other commands, and reports what could not run. */
  readonly isLast: boolean;
  /** The most intervals in a batch, and the most that may wait on the outside at once. */
  readonly batch?: number | undefined;
  readonly concurrency?: number | undefined;
  /** If present, it may start as soon as these have finished. Otherwise it keeps its place in the queue. */
  readonly after?: readonly Task[] | undefined;
  /** Asked before each batch. */
  readonly mustStop?: (() => boolean) | undefined;
  readonly signal: AbortSignal;
}

/** All of a run's work on a step. */
export function taskFor(run: Run, step: Step): Task {
  const { selection, signal, settings } = run;
  return { run, step, selection, signal, isLast: true, batch: settings.batch, concurrency: settings.concurrency };
}

/** Intervals that one attempt takes. */
export type WorkBatch = readonly [Work, ...Work[]];

/** Cuts work into batches, each of one definition. */
export function* batchesOfWork(task: Task, snapshot: Snapshot, cells: readonly Work[]): Generator<WorkBatch> {
  for (const [earlier = task.step, own] of groupBy(cells, (cell) => cell.earlier)) {
    for (const batch of batchesOf(snapshot, earlier instanceof Error ? task.step : earlier, own, task.batch)) {
      if (task.mustStop?.()) return;
      yield batch as unknown as WorkBatch;
    }
  }
}

/** The batches of a task that can run now. Each must have been carried out before the next is asked for, if the step reads its own past. */
export function* batchesOfTask(task: Task, planner: Planner, isSpent: IsSpent): Generator<WorkBatch> {
  const { run, step, selection } = task;
  if (step.readsOwnPast) {
    // Each interval may make the next ones stale, or hold them back, so each is planned after the one before.
    for (const index of selection.indexesOnward(planner, step)) {
      const cell = selection.wanted(planner, planner.cell(step, index));
      if (cell === undefined || !canRun(planner, cell, isSpent)) continue;
      if (task.mustStop?.()) return;
      yield [cell];
      planner.forget(step, index);
    }
    return;
  }
  const cells = runnableWork(planner, selection, step, isSpent);
  const goesLast = ({ state }: Work): boolean => run.policy.retriesLast === true && state === "failed";
  yield* batchesOfWork(
    task,
    planner.snapshot,
    cells.filter((cell) => !goesLast(cell)),
  );
  yield* batchesOfWork(task, planner.snapshot, cells.filter(goesLast));
}
