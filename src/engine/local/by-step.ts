import type { Step } from "../../project/step.ts";
import type { Run } from "../run.ts";
import type { Driven, Driver } from "./driver.ts";
import { passStep } from "./pass.ts";

/** An earlier definition may read a step that now comes after it, and is then given another turn. */
function* stepsInTurn(run: Run, steps: readonly Step[]): Generator<Step> {
  yield* steps;
  const isReopened = (step: Step): boolean => run.runnable(step).some(({ state }) => state === "stale");
  const first = run.snapshot.earlier.size === 0 || run.policy.sliceMs !== undefined ? -1 : steps.findIndex(isReopened);
  if (first >= 0) for (const step of steps.slice(first)) if (isReopened(step)) yield step;
}

/** Each step in turn, for all its intervals. Marks only flow downstream, so one pass leaves nothing stale. */
export const byStep: Driver = {
  catchUpOrder: "newest",
  goesByStep: true,
  async drive(run, steps): Promise<Driven> {
    const { sliceMs = Number.POSITIVE_INFINITY } = run.policy;
    let hasMore = false;
    for (const step of stepsInTurn(run, steps)) {
      let begunMs: number | undefined;
      const mustStop = (): boolean => {
        begunMs ??= performance.now();
        // A rebuild that stopped halfway would be reported as failed.
        const isOut = performance.now() - begunMs > sliceMs && !run.snapshot.rebuilds.has(step.id);
        hasMore ||= isOut;
        return isOut;
      };
      await passStep(run, step, { ...run.settings, mustStop });
    }
    return { hasMore };
  },
};
