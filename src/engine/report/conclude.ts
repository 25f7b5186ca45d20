import { settleAccounts } from "../../accounts/after-run.ts";
import type { Count } from "../../accounts/counts.ts";
import { describeFault } from "../../faults.ts";
import { checksOfScope } from "../../project/step.ts";
import { startsInside } from "../../time/interval.ts";
import { describeCheck, standingChecks } from "../checks/standing.ts";
import { makeTableChecks } from "../checks/table-checks.ts";
import { keepDeclared } from "../declared.ts";
import type { Run } from "../run.ts";
import type { Driven } from "../settings.ts";
import { noteAftermath } from "./notes.ts";
import { packEntries } from "./pack.ts";
import { isTrouble, type RunReport } from "./reports.ts";

/** The reasons of failures that are a step's as a whole. */
export const COUNTING = "accountsFor";
export const TABLE_CHECK = "a check of the whole table";

async function count({ snapshot, settings, policy, selection, journal, uncounted }: Run): Promise<Count[]> {
  const { counts, uncountable, notes } = await settleAccounts(snapshot.deployment, snapshot, {
    written: journal.written,
    uncounted,
    recounts: (step, interval) =>
      !policy.reportsOnlyNews && selection.isAskedFor(step) && startsInside(interval, settings.range),
    retriesCounts: !policy.reportsOnlyNews,
    signal: settings.signal,
  });
  for (const [step, why] of uncountable) journal.upkeepFailed(step, COUNTING, why);
  for (const note of notes) journal.note(note);
  return counts;
}

/** A check of a whole table fails every command until it passes. */
async function reportChecks({ snapshot, policy, journal, steps, signal }: Run): Promise<void> {
  // Another pipeline of this command may have changed a table that a check reads.
  if (steps.some((step) => checksOfScope(step, "table").length > 0)) await snapshot.refresh();
  for (const step of steps) {
    const made = await makeTableChecks(snapshot, step, !policy.reportsOnlyNews, signal);
    for (const standing of standingChecks(snapshot.ledger, [step])) {
      const { check } = standing;
      const isNew = made.includes(check) || (check.scope === "rows" && journal.written.has(step));
      if (policy.reportsOnlyNews && !isNew) continue;
      if (!check.isWarning) journal.stepFailed(step, TABLE_CHECK, describeCheck(standing));
      else journal.note(describeCheck(standing));
    }
  }
}

/** The run's work is committed whatever becomes of this, and the next run tries again. */
async function tidy({ snapshot, journal, signal }: Run): Promise<void> {
  await snapshot.deployment.warehouse.tidy?.(signal).catch((error: unknown) => {
    signal.throwIfAborted();
    journal.note(`The lake was not compacted and swept: ${describeFault(error)}`);
  });
}

/** Ends a run with its count of arrived against loaded. Lost rows fail it, however green its work was. */
export async function conclude(run: Run, { workflow }: Driven = {}): Promise<RunReport> {
  const { journal, settings } = run;
  await journal.background;
  await noteAftermath(run);
  const isDetached = settings.detach === true && workflow !== undefined;
  if (!isDetached) await keepDeclared(run);
  if (!isDetached) await reportChecks(run);
  const steps = isDetached ? [] : await count(run);
  if (!isDetached) await packEntries(run);
  await tidy(run);
  const audit = { ok: steps.every(({ lost }) => lost === 0), steps };
  return {
    ok: audit.ok && !journal.work.some((item) => isTrouble(item.state)),
    work: journal.work,
    audit,
    notes: journal.notes,
  };
}
