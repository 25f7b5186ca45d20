import { inOrder } from "../../plan/request.ts";
import { isWhole, type Step } from "../../project/step.ts";
import { OPENING_MS } from "../../time/interval.ts";
import { isToBeRebuilt, type Pace, prepareStep } from "../execute/stages.ts";
import type { Run } from "../run.ts";
import type { Driven, Driver } from "./driver.ts";
import { carryOutSelected, passStep } from "./pass.ts";

const ONE_AT_A_TIME: Pace = { batch: 1, concurrency: 1 };

/** The starts of the intervals that have work, in the order asked for. The opening one comes first. */
function startsWithWork({ snapshot, selection }: Run, steps: readonly Step[]): number[] {
  const cells = steps.flatMap((step) => (isWhole(step) ? [] : selection.cellsOf(snapshot.planner(), step)));
  const starts = new Set(cells.map(({ interval }) => interval.startMs));
  const opening = starts.delete(OPENING_MS) ? [OPENING_MS] : [];
  return [
    ...opening,
    ...inOrder(
      [...starts].sort((a, b) => a - b),
      selection.request,
    ),
  ];
}

/**
 * For a pipeline with `allow`, whose result depends on order: each interval in turn, through all the steps, as a
 * scheduler of tasks would run it. Whole tables, rebuilds and whatever was reopened follow, a step at a time.
 */
export const byInterval: Driver = {
  catchUpOrder: "oldest",
  goesByStep: false,
  async drive(run, steps): Promise<Driven> {
    const { snapshot } = run;
    for (const startMs of startsWithWork(run, steps)) {
      const selection = run.selection.narrowedTo({ startMs, endMs: startMs + 1 });
      for (const step of steps.filter((each) => !isWhole(each) && selection.isAskedFor(each))) {
        // Each commit takes in the ledger anyway, so these many short passes need not.
        if (!snapshot.isInspected(step)) await snapshot.refresh([step], true);
        if (isToBeRebuilt(run, step)) continue;
        await prepareStep(run, step, selection);
        await carryOutSelected(run, step, selection, ONE_AT_A_TIME);
      }
    }
    for (const step of steps) await passStep(run, step, ONE_AT_A_TIME);
    return {};
  },
};
