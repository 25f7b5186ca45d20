// The two orders in which a run's work is queued.

import { listOf } from "../../collections.ts";
import type { Run } from "../../engine/run.ts";
import { type Task, taskFor } from "../../engine/task.ts";
import type { StepId } from "../../ledger/step-id.ts";
import { inOrder } from "../../plan/request.ts";
import { hasTable, isWhole, type Pipeline, type Step } from "../../project/step.ts";
import { OPENING_MS } from "../../time/interval.ts";
import type { Segment } from "./segments.ts";

/** A pipeline with `allow` has a result that depends on order, so it goes an interval at a time. */
export function goesByInterval({ allow }: Pipeline): boolean {
  return allow.length > 0;
}

/** Each interval in turn, through all the steps, as a scheduler of tasks would run it. Whole tables, rebuilds and whatever was reopened follow. */
export function tasksByInterval({ run, steps }: Segment): Task[] {
  const { snapshot, selection } = run;
  const asked = steps.filter((step) => !isWhole(step));
  const starts = new Set(
    asked.flatMap((step) => selection.cellsOf(snapshot.planner(), step)).map(({ interval }) => interval.startMs),
  );
  const opening = starts.delete(OPENING_MS) ? [OPENING_MS] : [];
  const oneAtATime = (step: Step): Task => ({ ...taskFor(run, step), batch: 1, concurrency: 1 });
  const parts = [
    ...opening,
    ...inOrder(
      [...starts].sort((a, b) => a - b),
      selection.request,
    ),
  ].flatMap((startMs) => {
    const within = selection.narrowedTo({ startMs, endMs: startMs + 1 });
    return asked
      .filter((step) => selection.isAskedFor(step))
      .map((step) => ({ ...oneAtATime(step), selection: within, isLast: false }));
  });
  return [...parts, ...steps.map(oneAtATime)];
}

/** Each step in turn, for all its intervals. Marks only flow downstream, so one pass leaves nothing stale. */
export function tasksByStep(
  segments: readonly Segment[],
  mustStopFor: (run: Run, step: Step) => Task["mustStop"],
): Task[] {
  const tasks = new Map<StepId, Task>();
  // A later fetch may need an export's file, or a table that its origin reads, and a function may read what it loads. No fetch overtakes these.
  let barrier: Task | undefined;
  for (const { run, steps } of segments) {
    for (const step of steps) {
      const earlier = [...(run.snapshot.earlier.get(step.id)?.values() ?? [])].flatMap((each) =>
        each instanceof Error ? [] : each,
      );
      const mayOverlap = run.settings.concurrency !== 1 && step.isIndependent;
      // It may read for the later mirrors of its database too, so it waits for what they wait for.
      const together = mayOverlap ? run.steps.filter((other) => step.sharesSnapshot?.(step, other)) : [];
      const awaited = [step, ...earlier, ...together].flatMap(({ reads }) => reads.map(({ from }) => from));
      const before = [...awaited, ...together.map(({ id }) => id)].flatMap((id) => tasks.get(id) ?? []);
      const after = mayOverlap ? [...before, ...listOf(barrier)] : undefined;
      const task = { ...taskFor(run, step), after, mustStop: mustStopFor(run, step) };
      tasks.set(step.id, task);
      const isSeenOutside = !hasTable(step) || step.origin !== undefined || run.snapshot.deployment.warehouse.isServer;
      if (isSeenOutside && !mayOverlap) barrier = task;
    }
  }
  return [...tasks.values()];
}
