import type { Driven, Driver } from "./driver.ts";
import { passStep } from "./pass.ts";

/** Each step in turn, for all its intervals. Marks only flow downstream, so one pass leaves nothing stale. */
export const byStep: Driver = {
  catchUpOrder: "newest",
  goesByStep: true,
  async drive(run): Promise<Driven> {
    const { sliceMs = Number.POSITIVE_INFINITY } = run.policy;
    let hasMore = false;
    for (const step of run.steps) {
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
