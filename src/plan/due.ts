import { bisect } from "../collections.ts";
import { isWhole, type Pipeline, type Step } from "../project/step.ts";
import { addDuration, roughMs } from "../time/duration.ts";
import { DAY_MS, type Interval } from "../time/interval.ts";

export function dueAtMs(step: Step, interval: Interval): number {
  return addDuration(interval.endMs, step.pipeline.delay, step.grid.zone);
}

/** How many of a step's intervals have fallen due. */
export function dueCount(step: Step, nowMs: number): number {
  const { delay } = step.pipeline;
  if (delay.months === 0 && delay.days === 0) return step.grid.countEndedBy(nowMs - delay.ms);
  const most = step.grid.countEndedBy(Math.min(nowMs, nowMs - roughMs(delay) + (2 * delay.months + 1) * DAY_MS));
  return bisect(most, (index) => dueAtMs(step, step.grid.at(index)) > nowMs);
}

/** When a pipeline's next interval falls due, unless it has ended. */
export function nextDueMs(pipeline: Pipeline, nowMs: number): number | undefined {
  const times = [...pipeline.steps.values()].flatMap((step) => {
    const next = step.grid.at(dueCount(step, nowMs));
    return isWhole(step) || next.startMs >= step.grid.limitMs ? [] : dueAtMs(step, next);
  });
  return times.length === 0 ? undefined : Math.min(...times);
}
