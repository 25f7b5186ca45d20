import { dependsOnPast, type Step } from "../../pipeline/model.ts";
import type { Interval } from "../../time/interval.ts";
import type { Run } from "../run.ts";

async function pass(run: Run, step: Step, window?: Interval): Promise<void> {
  if (!(await run.enter(step, window))) return;
  do {
    if (dependsOnPast(step)) await run.carryOutInTurn(step, window);
    else await run.carryOut(step, run.runnable(run.outlook.survey(), step, window));
  } while (window === undefined && (await run.awaitOthers(step)));
  if (window === undefined) await run.leave(step);
}

/** Carries out a run in this process. Marks only flow downstream, so one pass in dependency order leaves nothing stale. */
export function driveLocally(run: Run): Promise<void> {
  return run.during(async () => {
    await run.noteConsent(true);
    for (const window of run.isStrict ? run.windows() : []) {
      for (const step of run.steps) await pass(run, step, window);
    }
    for (const step of run.steps) await pass(run, step);
    await run.noteConsent(false);
  });
}
