// Where an environment and its base have run different intervals, so that whole tables differ whatever the edit does.

import type { Ledger } from "../../ledger/ledger.ts";
import type { Entry } from "../../ledger/records.ts";
import { stepWithId, withAncestors } from "../../project/graph.ts";
import { isWhole, type Pipeline, type Step } from "../../project/step.ts";
import { type Interval, startsInside } from "../../time/interval.ts";

/** A step's intervals that have rows in one ledger, and have not run in another. */
function onlyIn(some: Ledger, other: Ledger, { id }: Step): Entry[] {
  return some
    .entriesOf(id)
    .values()
    .filter(({ startMs, built }) => built?.rows && other.entry(id, startMs) === undefined);
}

/** Whether the environment has loaded a later interval than the base has run. */
export function isAhead(step: Step, own: Ledger, base: Ledger): boolean {
  const ran = base.entriesOf(step.id).values();
  return ran.length > 0 && onlyIn(own, base, step).some(({ startMs }) => ran.every(({ endMs }) => endMs <= startMs));
}

/** A step that is read whole on the way to this one, and that the environment has not built outside `range`. */
export function partialInputOf(
  pipeline: Pipeline,
  step: Step,
  range: Interval,
  own: Ledger,
  base: Ledger,
): Step | undefined {
  const readWhole = [...withAncestors(pipeline, [step])].flatMap((each) =>
    each.reads
      .filter(({ extent }) => isWhole(each) || extent !== "window")
      .map(({ from }) => stepWithId(pipeline, from)),
  );
  return [...withAncestors(pipeline, readWhole)].find(
    (each) => !each.isBorrowed && onlyIn(base, own, each).some((entry) => !startsInside(entry, range)),
  );
}
