import type { Selection, Work } from "../../plan/selection.ts";
import { canRun } from "../../plan/work.ts";
import type { Step } from "../../project/step.ts";
import { awaitOthers, carryOutCells, enterStep, leaveStep, type Pace } from "../execute/stages.ts";
import type { Run } from "../run.ts";

/** Each interval may make the next ones stale, or hold them back, so each is planned after the one before. */
async function carryOutInTurn(run: Run, step: Step, selection: Selection, pace: Pace): Promise<void> {
  const planner = run.snapshot.planner();
  for (const index of selection.indexesOnward(planner, step)) {
    const cell = selection.wanted(planner, planner.cell(step, index));
    if (cell === undefined || !canRun(planner, cell, run.isSpent)) continue;
    if (pace.mustStop?.()) return;
    await carryOutCells(run, step, [cell], pace);
    planner.forget(step, index);
  }
}

/** Carries out the selected intervals of a step that can run now. */
export async function carryOutSelected(run: Run, step: Step, selection: Selection, pace: Pace): Promise<void> {
  if (step.readsOwnPast) return carryOutInTurn(run, step, selection, pace);
  const cells = run.runnable(step, selection);
  // Under a scheduler, an interval that has failed before must not hold up one that is new.
  const goesLast = ({ state }: Work): boolean => run.policy.sliceMs !== undefined && state === "failed";
  for (const some of [cells.filter((cell) => !goesLast(cell)), cells.filter(goesLast)])
    await carryOutCells(run, step, some, pace);
}

/** One step's whole part of a run, in this process. */
export async function passStep(run: Run, step: Step, pace: Pace): Promise<void> {
  if (!(await enterStep(run, step))) return;
  await carryOutSelected(run, step, run.selection, pace);
  for (const sinceMs = performance.now(); await awaitOthers(run, step, sinceMs); )
    await carryOutSelected(run, step, run.selection, pace);
  run.reportHeld(step);
  await leaveStep(run, step);
}
