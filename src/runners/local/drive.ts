import { runsOf } from "../../collections.ts";
import { noteConsent } from "../../engine/prepare/consent.ts";
import { TaskQueue } from "../../engine/queue.ts";
import type { Run } from "../../engine/run.ts";
import type { Driven } from "../../engine/settings.ts";
import type { Task } from "../../engine/task.ts";
import type { Step } from "../../project/step.ts";
import { goesByInterval, tasksByInterval, tasksByStep } from "./order.ts";
import type { Segment } from "./segments.ts";

/** Says whether a step's time ran out. */
async function runByStep(segments: readonly Segment[]): Promise<boolean> {
  let hasMore = false;
  const mustStopFor = (
    { policy: { sliceMs = Number.POSITIVE_INFINITY }, snapshot }: Run,
    step: Step,
  ): Task["mustStop"] => {
    let begunMs: number | undefined;
    return () => {
      begunMs ??= performance.now();
      // A rebuild that stopped halfway would be reported as failed.
      const isOut = performance.now() - begunMs > sliceMs && !snapshot.rebuilds.has(step.id);
      hasMore ||= isOut;
      return isOut;
    };
  };
  const tasks = tasksByStep(segments, mustStopFor);
  await new TaskQueue(tasks).run();
  // An earlier definition may read a step that now comes after it, and is then given another turn.
  const isStale = ({ run, step }: Task): boolean => run.runnable(step).some(({ state }) => state === "stale");
  // Each round settles one more step of such a chain, at the least.
  let rounds = segments.some(({ run }) => run.snapshot.earlier.size > 0) ? tasks.length : 0;
  for (; rounds > 0 && !hasMore && tasks.some(isStale); rounds--)
    for (const task of tasks) if (isStale(task)) await new TaskQueue([{ ...task, after: undefined }]).run();
  return hasMore;
}

/** Carries out some runs' work in this process. */
export function driveLocally(segments: readonly Segment[]): Promise<Driven> {
  const runs = [...new Set(segments.map(({ run }) => run))];
  const isByStep = ({ run }: Segment): boolean => !goesByInterval(run.snapshot.pipeline);
  const drive = async (): Promise<Driven> => {
    let hasMore = false;
    for (const { snapshot, settings } of runs) await noteConsent(snapshot, settings, true);
    for (const some of runsOf(segments, (a, b) => isByStep(a) && isByStep(b))) {
      if (isByStep(some[0])) hasMore = (await runByStep(some)) || hasMore;
      else await new TaskQueue(tasksByInterval(some[0])).run();
    }
    for (const { snapshot, settings } of runs) await noteConsent(snapshot, settings, false);
    for (const { journal, steps } of runs.filter(({ snapshot }) => !goesByInterval(snapshot.pipeline)))
      journal.sortBy(steps);
    return { hasMore };
  };
  return runs.reduce((inner, run) => () => run.following(inner), drive)();
}
