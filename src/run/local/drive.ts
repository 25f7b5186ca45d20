import type { Cell } from "../../plan/planner.ts";
import { isStrict, type Step } from "../../project/step.ts";
import type { Interval } from "../../time/interval.ts";
import { noteConsent } from "../prepare/consent.ts";
import type { Run } from "../run.ts";

/** Under a scheduler, an interval that has failed before must not hold up one that is new. */
function freshFirst(run: Run, cells: Cell[]): Cell[][] {
  if (run.settings.sliceMs === undefined) return [cells];
  return [cells.filter(({ state }) => state !== "failed"), cells.filter(({ state }) => state === "failed")];
}

/** One step's part of a run. */
export async function pass(run: Run, step: Step, window?: Interval): Promise<void> {
  if (!(await run.enter(step, window))) return;
  do {
    if (step.readsOwnPast) await run.carryOutInTurn(step, window);
    else
      for (const cells of freshFirst(run, run.runnable(run.snapshot.planner(), step, window)))
        await run.carryOut(step, cells);
  } while (window === undefined && (await run.awaitOthers(step)));
  if (window !== undefined) return;
  run.reportHeld(step);
  await run.leave(step);
}

/** Carries out a run in this process. Marks only flow downstream, so one pass in dependency order leaves nothing stale. */
export function driveLocally(run: Run): Promise<void> {
  return run.during(async () => {
    await noteConsent(run, true);
    for (const window of isStrict(run.snapshot.pipeline) ? run.windows() : []) {
      for (const step of run.steps) await pass(run, step, window);
    }
    for (const step of run.steps) await pass(run, step);
    await noteConsent(run, false);
  });
}
