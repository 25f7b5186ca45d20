import type { Step } from "../../project/step.ts";
import { recordArrivals } from "../../sources/arrivals/record.ts";
import { listSome } from "../../text.ts";
import type { Run } from "../run.ts";

/** Gives new files their intervals, for good. From then on the run goes by the record alone. */
export async function settleArrivals(
  { snapshot, settings, policy, journal }: Run,
  steps: readonly Step[],
): Promise<void> {
  if (policy.isTrial) return;
  // This is how a record that is lost is begun again.
  for (const step of steps.filter(({ byArrival, origin }) => byArrival || origin?.isChain))
    if (settings.allowLoss && settings.rebuild?.includes(step.name)) snapshot.askRebuild(step);
  snapshot.unrecorded = "left out";
  const mayAdd = settings.sideEffects !== false;
  for (const step of steps.filter(({ byArrival }) => byArrival)) {
    const left = await recordArrivals(step, snapshot.entriesOf(step), snapshot.nowMs, mayAdd);
    if (left.length === 0 || settings.isPoll) continue;
    const why = mayAdd
      ? "no interval is due that is as late as the last one recorded"
      : "--no-side-effects records no arrival";
    journal.note(`"${step.name}" leaves out ${listSome(left, 3)} for now, as ${why}.`);
  }
}
