import { isBeyondReach } from "../../plan/own-state.ts";
import { APPLIES_EDIT } from "../../plan/request.ts";
import type { Step } from "../../project/step.ts";
import { describeCopies } from "../../sources/twins.ts";
import { listSome, plural } from "../../text.ts";
import type { Run } from "../run.ts";
import { describeGoneFiles, warningsOfInputs } from "./gone-files.ts";
import { describePartialTables } from "./partial.ts";
import { describeWorkPastEnd } from "./past-end.ts";

function noteOutdated(run: Run): void {
  const { ledger } = run.snapshot;
  const isEdited = (step: Step): boolean =>
    step.extracts !== undefined || Object.keys(ledger.records.get(step.id)?.subscriptions ?? {}).length > 1;
  const planner = run.snapshot.planner();
  const counts = run.steps.filter(isEdited).flatMap((step) => {
    const count = planner.openCellsOf(step).filter((cell) => cell.state === "outdated").length;
    return count === 0 ? [] : [`"${step.name}" (${plural(count, "interval")})`];
  });
  if (counts.length > 0)
    run.journal.note(
      `Built by an earlier definition: ${listSome(counts)}. \`daybook run --apply-changes\` rebuilds that.`,
    );
}

function noteEditsForced({ journal }: Run): void {
  const forced = journal.work.filter(({ state, reason }) => state === "done" && reason.endsWith(APPLIES_EDIT));
  const names = [...new Set(forced.map(({ step }) => `"${step}"`))];
  if (names.length > 0) journal.note(`--force has applied the edit of ${listSome(names)} to what it ran.`);
}

/** Rows that a clean rebuild would no longer give. */
function noteLeftovers({ snapshot, steps, journal }: Run): void {
  const gone = steps.flatMap((step) => describeGoneFiles(snapshot, step));
  for (const note of [...gone, ...describeWorkPastEnd(snapshot.pipeline, snapshot.ledger)]) journal.note(note);
}

function noteUnreachable(run: Run): void {
  for (const step of run.steps.filter((each) => run.selection.isAskedFor(each))) {
    const cells = run.snapshot.planner().cellsOf(step, run.settings.range);
    const kept = cells.filter(
      ({ interval, wasBuilt }) => wasBuilt && isBeyondReach(step, interval, run.snapshot.nowMs),
    );
    if (kept.length > 0)
      run.journal.note(
        `"${step.name}" keeps its extracts of ${plural(kept.length, "interval")} that the origin's \`retention\` has passed.`,
      );
  }
}

/** Tells what the user should know after a run, and is no failure. */
export async function noteAftermath(run: Run): Promise<void> {
  const { snapshot, journal, settings, policy } = run;
  noteEditsForced(run);
  noteOutdated(run);
  for (const note of await describePartialTables(
    snapshot,
    [...journal.written.keys()],
    policy.reportsOnlyNews === true,
  ))
    journal.note(note);
  if (!policy.reportsOnlyNews) noteLeftovers(run);
  for (const step of run.steps.filter((each) => !policy.reportsOnlyNews || journal.written.has(each)))
    for (const note of [...describeCopies(snapshot.ledger, step), ...warningsOfInputs(snapshot, step)])
      journal.note(note);
  if (settings.refetch) noteUnreachable(run);
}
