import type { Cell } from "../../plan/planner.ts";
import { isView, type Step } from "../../project/step.ts";
import { NOT_MADE } from "../../tables/select/checks.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";
import { unmetChecks } from "./new-checks.ts";
import { type StandingCheck, standingChecks } from "./standing.ts";
import { tableChecksDue } from "./table-checks.ts";

/** A check "passes" only if it has been made on the rows that the table has now. */
export type CheckOutcome = "passes" | "warns" | "fails" | "error" | "not run";

export interface CheckStanding extends StandingCheck {
  readonly outcome: CheckOutcome;
}

/** How each of a step's checks stands. `cells` has every one of its cells that is not done. */
export function outcomesOfChecks(snapshot: LiveSnapshot, step: Step, cells: readonly Cell[]): CheckStanding[] {
  const { ledger } = snapshot;
  const standing = standingChecks(ledger, [step]);
  const owed = [...tableChecksDue(snapshot, step, false), ...unmetChecks(ledger, step.id, step)];
  // A view's checks are made when it is next run, though its readers could already see other rows.
  const isUnchecked =
    !ledger.hasWork(step.id) ||
    snapshot.damageTo(step) !== undefined ||
    (isView(step) && cells.some(({ state }) => state !== "done"));
  // The first check that fails an interval ends its attempt.
  const hasFailedCheck = cells.some(({ entry }) => entry?.state === "failed" && entry.note?.startsWith("The check "));
  return step.checks.map((check) => {
    // A check that fails its interval leaves what it found in that interval's error.
    const lead = `The check "${check.name}" `;
    const failures = cells.flatMap(({ interval, entry }) =>
      entry?.state === "failed" && entry.note?.startsWith(lead)
        ? { interval, message: entry.note.slice(lead.length) }
        : [],
    );
    const found = [...failures, ...(standing.find((each) => each.check === check)?.found ?? [])].sort(
      (a, b) => a.interval.startMs - b.interval.startMs,
    );
    const isError = found.some(({ message }) => message.startsWith(NOT_MADE));
    const ofFound = isError ? "error" : check.isWarning ? "warns" : "fails";
    const isCutShort = check.scope === "rows" && hasFailedCheck;
    const outcome =
      found.length > 0 ? ofFound : isUnchecked || isCutShort || owed.includes(check) ? "not run" : "passes";
    return { step, check, found, outcome };
  });
}
