import { chunks } from "../../collections.ts";
import { carryOutBatches } from "../../engine/execute/alone.ts";
import { awaitOthers, enterStep, leaveStep, REBUILDING } from "../../engine/execute/stages.ts";
import { recordAgain } from "../../engine/prepare/records.ts";
import { TaskQueue } from "../../engine/queue.ts";
import { Run } from "../../engine/run.ts";
import { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { batchesOfWork, taskFor } from "../../engine/task.ts";
import type { Cell } from "../../plan/planner.ts";
import { canRun } from "../../plan/work.ts";
import { stepNamed } from "../../project/graph.ts";
import { actsOutside, hasEffects, intervalAt, type Step, waitsOnOutside } from "../../project/step.ts";
import type { Deployment } from "../../tables/deployment.ts";
import { driveLocally } from "../local/drive.ts";
import { goesByInterval } from "../local/order.ts";
import type { Round, WorkerReport, WorkOrder } from "./protocol.ts";
import { recall } from "./recall.ts";

/** Temporal runs about 60 activities a second, so each takes many intervals. A round bounds what one payload holds. */
const CHUNKS_A_ROUND = 64;
const MOST_WAITING = 16;
const MOST_WRITING = 250;

/** One attempt at one activity. */
export interface Assignment {
  readonly deployment: Deployment;
  readonly order: WorkOrder;
  readonly signal: AbortSignal;
  readonly isRetry: boolean;
}

/** The run as it stands, by the ledger. */
async function resume({ deployment, order, signal, isRetry }: Assignment): Promise<Run> {
  const snapshot = new LiveSnapshot(deployment, { signal, nowMs: order.nowMs, takesOver: isRetry });
  // The command that started the workflow has recorded the arrivals, unless it was told not to or not to run their step.
  snapshot.finder.unrecorded =
    order.settings.sideEffects === false || order.settings.steps !== undefined ? "left out" : "refused";
  deployment.store.runId = order.tag;
  const deferred = new Map(Object.entries(order.deferred));
  const defers = ({ step, index, state }: Cell): boolean =>
    (order.leavesFailures && state === "failed") ||
    (deferred.get(step.name) ?? []).some(([first, last]) => index >= first && index <= last);
  const run = new Run(snapshot, { ...order.settings, concurrency: 1, signal }, { defers });
  await snapshot.refresh(run.steps, true);
  recall(run, order.tag);
  run.journal.work.length = 0;
  return run;
}

/** An interval's failure is in the ledger. A failed swap is not, so it is passed back. */
function reportOf(run: Run): WorkerReport {
  return { notes: run.journal.notes, failures: run.journal.work.filter(({ reason }) => reason === REBUILDING) };
}

function spread(
  step: Step,
  indexes: readonly number[],
  { order, deployment }: Assignment,
): Pick<Round, "chunks" | "atOnce"> {
  const waits = waitsOnOutside(step);
  const isShared = waits || deployment.warehouse.computesUnlocked?.() === true;
  const size = Math.min(
    waits ? MOST_WAITING : MOST_WRITING,
    Math.ceil(indexes.length / (isShared ? CHUNKS_A_ROUND : 1)),
  );
  // Where a model computes under the lock, more of it at once would only wait.
  const useful = isShared || step.reading !== undefined ? CHUNKS_A_ROUND : 1;
  // The user's own code may keep one scratch file for all its intervals, which is safe in a local run.
  const usual = actsOutside(step) || step.runsFunction ? (step.concurrency ?? 1) : useful;
  const atOnce = Math.min(useful, order.settings.concurrency ?? usual, step.concurrency ?? useful);
  return { chunks: chunks(indexes.slice(0, size * CHUNKS_A_ROUND), size), atOnce };
}

/** Plans a step's next round. Work that must go in order is done right here, as a local run would. */
export async function nextRound(assignment: Assignment, stage: string | null): Promise<Round> {
  const run = await resume(assignment);
  const step = stage === null ? undefined : stepNamed(run.snapshot.pipeline, stage);
  const all = [...run.snapshot.pipeline.graph.values()];
  // Earlier steps ran in other activities, of which this one has no count.
  if (step !== undefined && all.slice(0, all.indexOf(step)).some(hasEffects)) await recordAgain(run, step);
  let indexes: number[] = [];
  const whole = run.steps.filter(({ name }) => assignment.order.steps?.includes(name) ?? true);
  // A last stage for what is left comes after each step's own.
  if (step === undefined && !goesByInterval(run.snapshot.pipeline)) for (const each of whole) run.rebuilt.add(each);
  if (step === undefined) await driveLocally([{ run, steps: whole }]);
  else if (step.readsOwnPast) await run.following(() => new TaskQueue([taskFor(run, step)]).run());
  else if (await enterStep(taskFor(run, step))) {
    do indexes = run.runnable(step).map((cell) => cell.index);
    while (indexes.length === 0 && (await awaitOthers(run, step, performance.now())));
    if (indexes.length === 0) await leaveStep(run, step);
  }
  return {
    ...reportOf(run),
    ...(step === undefined || indexes.length === 0 ? { chunks: [], atOnce: 0 } : spread(step, indexes, assignment)),
  };
}

/** Carries out those of the intervals that are still owed. */
export async function carryOut(
  assignment: Assignment,
  name: string,
  indexes: readonly number[],
): Promise<WorkerReport> {
  const run = await resume(assignment);
  const { snapshot, selection } = run;
  const step = stepNamed(snapshot.pipeline, name);
  await snapshot.finder.lookAtWatched(step);
  await snapshot.finder.list(
    step,
    indexes.map((index) => intervalAt(step, index)),
  );
  const planner = snapshot.planner();
  const cells = indexes
    .flatMap((index) => selection.wanted(planner, planner.cell(step, index)) ?? [])
    .filter((cell) => canRun(planner, cell, run.isSpent));
  const task = taskFor(run, step);
  await run.following(() => carryOutBatches(task, batchesOfWork(task, snapshot, cells)));
  run.reportRestated(step);
  await run.journal.background;
  return reportOf(run);
}
