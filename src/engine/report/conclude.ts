import { settleAccounts } from "../../accounts/after-run.ts";
import type { Count } from "../../accounts/counts.ts";
import { isBeyondReach } from "../../plan/own-state.ts";
import type { Step } from "../../project/step.ts";
import { checksOfScope } from "../../project/step.ts";
import { listSome, plural } from "../../text.ts";
import { startsInside } from "../../time/interval.ts";
import { describeCheck, standingChecks } from "../checks/standing.ts";
import { makeTableChecks } from "../checks/table-checks.ts";
import { packEntries } from "../execute/stages.ts";
import type { Driven } from "../local/driver.ts";
import type { Run } from "../run.ts";
import { describeCopies } from "./copies.ts";
import { describeGoneFiles, warningsOfInputs } from "./gone-files.ts";
import { describePartialTables } from "./partial.ts";
import { describeWorkPastEnd } from "./past-end.ts";
import { isTrouble, type RunReport } from "./reports.ts";

function noteOutdated(run: Run): void {
  const { ledger } = run.snapshot;
  const isEdited = (step: Step): boolean => Object.keys(ledger.records.get(step.id)?.subscriptions ?? {}).length > 1;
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
        `"${step.name}" keeps its saved copies of ${plural(kept.length, "interval")} that the origin's \`retention\` has passed.`,
      );
  }
}

async function count({ snapshot, settings, selection, journal, uncounted }: Run): Promise<Count[]> {
  const { counts, uncountable, notes } = await settleAccounts(snapshot.deployment, snapshot, {
    written: journal.written,
    uncounted,
    recounts: (step, interval) =>
      !settings.isPoll && selection.isAskedFor(step) && startsInside(interval, settings.range),
    retriesCounts: !settings.isPoll,
    signal: settings.signal,
  });
  for (const [step, why] of uncountable) journal.stepFailed(step, "accountsFor", why);
  for (const note of notes) journal.note(note);
  return counts;
}

/** A check of a whole table fails every command until it passes. A scheduler's poll tells only of what is new. */
async function reportChecks({ snapshot, settings, journal, steps, signal }: Run): Promise<void> {
  // Another pipeline of this command may have changed a table that a check reads.
  if (steps.some((step) => checksOfScope(step, "table").length > 0)) await snapshot.refresh();
  for (const step of steps) {
    const made = await makeTableChecks(snapshot.deployment, step, !settings.isPoll, signal);
    for (const standing of standingChecks(snapshot.ledger, [step])) {
      const { check } = standing;
      const isNew = check.scope === "table" ? made.includes(check) : journal.written.has(step);
      if (settings.isPoll && !isNew) continue;
      if (check.scope === "table" && !check.isWarning)
        journal.stepFailed(step, "a check of the whole table", describeCheck(standing));
      else journal.note(describeCheck(standing));
    }
  }
}

/** Ends a run with its count of arrived against loaded. Lost rows fail it, however green its work was. */
export async function conclude(run: Run, { workflow }: Driven = {}): Promise<RunReport> {
  const { journal, settings } = run;
  await journal.background;
  noteOutdated(run);
  for (const note of await describePartialTables(run.snapshot, [...journal.written.keys()])) journal.note(note);
  if (!settings.isPoll) noteLeftovers(run);
  for (const step of run.steps.filter((each) => !settings.isPoll || journal.written.has(each)))
    for (const note of [...describeCopies(run.snapshot.ledger, step), ...warningsOfInputs(run.snapshot, step)])
      journal.note(note);
  if (settings.refetch) noteUnreachable(run);
  const isDetached = settings.detach === true && workflow !== undefined;
  if (!isDetached) await reportChecks(run);
  const steps = isDetached ? [] : await count(run);
  if (!isDetached) await packEntries(run);
  const audit = { ok: steps.every(({ lost }) => lost === 0), steps };
  return {
    ok: audit.ok && !journal.work.some((item) => isTrouble(item.state)),
    work: journal.work,
    audit,
    notes: journal.notes,
  };
}
