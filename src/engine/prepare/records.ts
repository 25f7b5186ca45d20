import { hasInput, type Step } from "../../project/step.ts";
import { sourceOf } from "../../sources/source.ts";
import { writerOf } from "../../writers/writer.ts";
import type { Run } from "../run.ts";
import { mayLose } from "../settings.ts";

/** Has each source add what is new to its record, for good. From then on the run goes by the records alone. */
export async function updateRecords(
  { snapshot, settings, policy, journal }: Run,
  steps: readonly Step[],
): Promise<void> {
  if (policy.isTrial) return;
  const keepers = steps.filter((step) => hasInput(step) && sourceOf(step).keepsRecord);
  // This is how a record that is lost is begun again.
  for (const step of keepers)
    if (mayLose(settings, step) && settings.rebuild?.includes(step.name)) snapshot.askRebuild(step);
  snapshot.finder.unrecorded = "left out";
  for (const step of keepers) {
    const note = await sourceOf(step).record?.(step, snapshot.finder.lookAt(step));
    if (note !== undefined && !policy.reportsOnlyNews) journal.note(note);
    const stranded = await sourceOf(step).strandedFiles?.(step, snapshot.finder.lookAt(step));
    if (stranded !== undefined && policy.reportsOnlyNews) journal.note(stranded);
    else if (stranded !== undefined) journal.upkeepFailed(step, "its files", stranded);
  }
}

/** For a source whose files an earlier step of the run may have made. A later one may take them away. */
export async function recordAgain({ snapshot, selection, policy }: Run, step: Step): Promise<void> {
  if (!policy.isTrial && hasInput(step) && selection.isAskedFor(step))
    await sourceOf(step).record?.(step, snapshot.finder.lookAt(step));
}

/** Has each step that acts outside the warehouse mark what it owes there. */
export async function markOwed({ snapshot, settings, policy }: Run, steps: readonly Step[]): Promise<void> {
  if (policy.isTrial || settings.sideEffects === false) return;
  for (const step of steps) {
    const writer = writerOf(step);
    if ("markOwed" in writer)
      await writer.markOwed?.(snapshot.deployment, step, settings.rebuild?.includes(step.name) === true);
  }
}
