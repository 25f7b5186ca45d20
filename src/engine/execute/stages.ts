// A step's part of a run, in the stages that every driver goes through: enter, carry out, wait for others, leave.

import { setTimeout as sleep } from "node:timers/promises";
import { groupBy, inParallel } from "../../collections.ts";
import { explain } from "../../errors.ts";
import { packableRuns, stretchesOf } from "../../ledger/stretch.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import type { Earlier } from "../../plan/definitions.ts";
import type { State } from "../../plan/own-state.ts";
import type { Cell } from "../../plan/planner.ts";
import type { Selection, Work } from "../../plan/selection.ts";
import { hasTable, type Step } from "../../project/step.ts";
import { transact } from "../../tables/deployment.ts";
import { listSome } from "../../text.ts";
import { formatLength } from "../../time/duration.ts";
import { nameOf } from "../../time/format.ts";
import { lackOfConsent } from "../prepare/consent.ts";
import { register } from "../prepare/register.ts";
import { recordTouchedFiles } from "../prepare/touched-files.ts";
import type { Run } from "../run.ts";
import { batchesOf } from "./batches.ts";
import { Executor } from "./executor.ts";
import { finishRebuild, passOverHistory } from "./rebuild.ts";

/** The reason given with a failure of a rebuild as a whole. */
export const REBUILDING: string = "its table must be rebuilt";
const POLL_MS = 200;
/** A shorter wait is not worth a word. */
const QUIET_WAIT_MS = 600;

/** How a driver bounds a step's work. */
export interface Pace {
  readonly batch?: number | undefined;
  readonly concurrency?: number | undefined;
  /** Asked before each batch. */
  readonly mustStop?: () => boolean;
}

/** Whether the step's table is to be built afresh, because it must be or because the user asked. */
export function isToBeRebuilt({ snapshot, settings }: Run, step: Step): boolean {
  if (settings.rebuild?.includes(step.name)) snapshot.askRebuild(step);
  return snapshot.rebuilds.has(step.id);
}

/** Brings a step's record and tables in line with its definition, and finds its files. */
export async function prepareStep({ snapshot, signal }: Run, step: Step, selection: Selection): Promise<void> {
  const isRebuild = snapshot.rebuilds.has(step.id);
  if (isRebuild && !snapshot.isRebuildUnderWay(step)) snapshot.forgetFiles(step);
  await register(snapshot, step, signal);
  if (isRebuild) await passOverHistory(snapshot, step);
  await snapshot.listSelected(selection, step);
  await recordTouchedFiles(snapshot, step, signal);
}

/** Readies a step for its work. Says whether the command has any business with it. */
export async function enterStep(run: Run, step: Step): Promise<boolean> {
  const { snapshot, selection, settings } = run;
  if (!selection.concerns(step)) return false;
  await snapshot.refresh([step], true);
  // A write in this run has made the rebuild necessary. Other steps have committed, so only this one fails.
  const lack = isToBeRebuilt(run, step) ? lackOfConsent(snapshot, settings, step) : undefined;
  if (lack !== undefined) run.journal.stepFailed(step, REBUILDING, explain(lack));
  else await prepareStep(run, step, selection);
  return lack === undefined;
}

function* whileAllowed(batches: Iterable<Cell[]>, { mustStop }: Pace): Generator<Cell[]> {
  for (const batch of batches) {
    if (mustStop?.()) return;
    yield batch;
  }
}

export async function carryOutCells(run: Run, step: Step, cells: readonly Work[], pace: Pace): Promise<void> {
  for (const [earlier, own] of groupBy(cells, (cell) => cell.earlier)) await carryOutBy(run, step, earlier, own, pace);
  const restated = cells.filter((cell) => cell.isRestated && run.journal.outcomeOf(step, cell.index) === "done");
  if (restated.length === 0) return;
  const names = listSome(restated.map(({ interval }) => nameOf(interval, step.grid.zone)));
  run.journal.note(
    `"${step.name}" was redone for ${names} by its current definition, as the one that built it is not stored.`,
  );
}

function executorFor(
  { snapshot, settings, policy, signal, journal }: Run,
  step: Step,
  earlier: Earlier | undefined,
  pace: Pace,
): Executor {
  return new Executor(snapshot, step, {
    earlier,
    request: settings,
    stopsAtFault: policy.stopsAtFault === true,
    allowLoss: settings.allowLoss === true,
    concurrency: pace.concurrency,
    signal,
    note: (message): void => journal.note(message),
    inBackground: (work): void => journal.awaits(work),
    onDone: (done, tookMs): void =>
      journal.done(
        step,
        done,
        snapshot.ledger.entriesOf(snapshot.planner().idOf(step)),
        Math.round(tookMs / done.length) / 1000,
      ),
    onFailure: (cell, error): void => journal.failed(cell, cell.state === "missing" ? "missing" : "failed", error),
  });
}

export function failCell(run: Run, cell: Cell, error: Error): Promise<void> {
  return executorFor(run, cell.step, undefined, {}).fail(cell, error);
}

async function carryOutBy(
  run: Run,
  step: Step,
  earlier: Earlier | undefined,
  cells: readonly Cell[],
  pace: Pace,
): Promise<void> {
  const { snapshot, policy } = run;
  const executor = executorFor(run, step, earlier, pace);
  const batches = whileAllowed(
    batchesOf(snapshot, earlier instanceof Error ? step : (earlier ?? step), cells, pace.batch),
    pace,
  );
  // Commits take turns, so only work that waits on the outside gains from running at once.
  const { around = (_, work): Promise<void> => work() } = policy;
  await inParallel(batches, hasTable(step) ? 1 : executor.concurrency, (batch) =>
    around(batch, () => executor.carryOut(batch)),
  );
}

/** Waits a moment if another command is running some of the step's intervals. Says whether to look again. `sinceMs` is when the wait began. */
export async function awaitOthers(
  { snapshot, selection, signal, policy, journal }: Run,
  step: Step,
  sinceMs: number,
): Promise<boolean> {
  const planner = snapshot.planner();
  const isRunning = ({ state }: { state: State }): boolean => state === "running";
  const entries = [...snapshot.ledger.entriesOf(planner.idOf(step)).loose.values()];
  const theirs = entries.some(isRunning) ? selection.cellsOf(planner, step).filter(isRunning) : [];
  if (theirs.length === 0) return false;
  const { waitMs } = policy;
  if (waitMs !== undefined && performance.now() - sinceMs >= waitMs) {
    const error = `another command is running it, and did not finish within ${formatLength(waitMs)}. Wait longer with --lock-timeout.`;
    journal.report(theirs.map((cell) => journal.item(cell, "blocked", error)));
    return false;
  }
  const names = listSome(
    theirs.map(({ interval }) => nameOf(interval, step.grid.zone)),
    3,
  );
  if (waitMs !== undefined && performance.now() - sinceMs > QUIET_WAIT_MS)
    journal.note(
      `Waiting up to ${formatLength(waitMs)} for "${step.name}" for ${names}, which another command is running.`,
    );
  await sleep(POLL_MS, undefined, { signal });
  await snapshot.refresh();
  return true;
}

/** Swaps in the step's rebuilt table, if it has one. */
export async function leaveStep({ snapshot, settings, journal }: Run, step: Step): Promise<void> {
  if (!snapshot.ledger.records.has(step.id.rebuild)) return snapshot.endRebuild(step);
  const problem = await finishRebuild(snapshot, step, settings.allowLoss === true);
  if (problem === undefined) return journal.note(`"${step.name}" was rebuilt, and its new table is in place.`);
  journal.written.delete(step);
  journal.stepFailed(step, REBUILDING, problem);
}

/** Packs the entries of the steps that the run wrote to, where enough of them need no more attention. */
export async function packEntries({ snapshot, journal, signal }: Run): Promise<void> {
  const steps = [...journal.written.keys()].filter(
    ({ id, definition }) => packableRuns(snapshot.ledger.entriesOf(id), definition).length > 0,
  );
  const pack = async (transaction: Transaction): Promise<void> => {
    for (const { id, definition } of steps)
      transaction.putStretches(id, stretchesOf(transaction.entriesOf(id), definition));
  };
  if (steps.length > 0) await transact(snapshot.deployment, pack, signal);
}
