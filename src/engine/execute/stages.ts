// What comes before and after a step's work: entering it, waiting for other commands, and leaving it.

import { setTimeout as sleep } from "node:timers/promises";
import { explain } from "../../errors.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { hasWorkPastEnd } from "../../plan/edits.ts";
import type { State } from "../../plan/own-state.ts";
import { isForwardOnly } from "../../plan/own-state.ts";
import type { Step } from "../../project/step.ts";
import { listSome } from "../../text.ts";
import { formatLength } from "../../time/duration.ts";
import { nameOf } from "../../time/format.ts";
import { lackOfConsent } from "../prepare/consent.ts";
import { recordAgain } from "../prepare/records.ts";
import { isRegistered, register } from "../prepare/register.ts";
import { recordTouchedFiles, touchedEntries } from "../prepare/touched-files.ts";
import type { Run } from "../run.ts";
import { mayLose } from "../settings.ts";
import type { Task } from "../task.ts";
import { finishRebuild, passOverHistory } from "./rebuild.ts";

/** The reason given with a failure of a rebuild as a whole. */
export const REBUILDING: string = "its table must be rebuilt";
const POLL_MS = 200;
/** A shorter wait is not worth a word. */
const QUIET_WAIT_MS = 600;

function asksForRebuild({ settings, snapshot, rebuilt }: Run, step: Step): boolean {
  if (rebuilt.has(step)) return false;
  const endsEarlier = settings.applyChanges === true && !isForwardOnly(step) && hasWorkPastEnd(snapshot.ledger, step);
  return endsEarlier || settings.rebuild?.includes(step.name) === true;
}

/** Readies a task's step, and finds its files. Says whether the task has any business with it. */
export async function enterStep({ run, step, selection, isLast }: Task): Promise<boolean> {
  const { snapshot, settings, signal } = run;
  if (!selection.concerns(step)) return false;
  await snapshot.refreshFor(step);
  if (asksForRebuild(run, step)) snapshot.askRebuild(step);
  const isRebuild = snapshot.rebuilds.has(step.id);
  if (isRebuild && !isLast) return false;
  // A write in this run has made the rebuild necessary. Other steps have committed, so only this one fails.
  const lack = lackOfConsent(snapshot, settings, step);
  if (lack !== undefined) {
    run.journal.stepFailed(step, REBUILDING, explain(lack));
    return false;
  }
  if (isRebuild && !snapshot.isRebuildUnderWay(step)) snapshot.finder.forget(step);
  await register(snapshot, step, signal);
  if (isRebuild) await passOverHistory(snapshot, step);
  if (snapshot.finder.mayHaveNewFiles(step)) await recordAgain(run, step);
  await snapshot.finder.listSelected(selection, step);
  await recordTouchedFiles(snapshot, step, signal);
  return true;
}

/** Whether entering it would change nothing, even after the writes that `ledger` has. */
export function isEntered({ run, step, selection }: Task, ledger: Ledger): boolean {
  const { snapshot } = run;
  return (
    !asksForRebuild(run, step) &&
    snapshot.isInspected(step, ledger) &&
    isRegistered(snapshot, step) &&
    snapshot.finder.hasListed(selection, step) &&
    touchedEntries(snapshot, step).length === 0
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
export async function leaveStep({ snapshot, settings, journal, rebuilt }: Run, step: Step): Promise<void> {
  if (!snapshot.ledger.records.has(step.id.rebuild)) return snapshot.endRebuild(step);
  rebuilt.add(step);
  const problem = await finishRebuild(snapshot, step, mayLose(settings, step));
  if (problem === undefined) return journal.note(`"${step.name}" was rebuilt, and its new table is in place.`);
  journal.written.delete(step);
  journal.stepFailed(step, REBUILDING, problem);
}
