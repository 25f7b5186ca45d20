import type { Ledger } from "../../ledger/ledger.ts";
import type { Step, StepCheck } from "../../project/step.ts";
import { checkId } from "../../tables/select/checks.ts";
import { listSome } from "../../text.ts";
import { nameOf } from "../../time/format.ts";
import { ALL_TIME, type Interval } from "../../time/interval.ts";
import { unmetChecks } from "./new-checks.ts";
import { lastResultOf } from "./table-checks.ts";

/** A check that does not pass, and fails no interval: it is of the whole table or of rows that were loaded before it, or it only warns. */
export interface StandingCheck {
  readonly step: Step;
  readonly check: StepCheck;
  /** Where it found rows, oldest first. */
  readonly found: readonly { readonly interval: Interval; readonly message: string }[];
}

function foundBy(ledger: Ledger, step: Step, check: StepCheck): StandingCheck["found"] {
  const message = lastResultOf(ledger, step, check)?.message;
  const isClosing =
    check.scope === "table" || (message !== undefined && unmetChecks(ledger, step.id, step).includes(check));
  if (isClosing) return message === undefined ? [] : [{ interval: ALL_TIME, message }];
  const id = checkId(check);
  return [...ledger.entriesOf(step.id).loose.values()]
    .flatMap((entry) =>
      (entry.built?.warnings ?? [])
        .filter((each) => each.check === id)
        .map(({ message }) => ({ interval: entry, message })),
    )
    .sort((a, b) => a.interval.startMs - b.interval.startMs);
}

export function standingChecks(ledger: Ledger, steps: Iterable<Step>): StandingCheck[] {
  return [...steps]
    .flatMap((step) => step.checks.map((check) => ({ step, check, found: foundBy(ledger, step, check) })))
    .filter(({ found }) => found.length > 0);
}

export function describeCheck({ step, check, found }: StandingCheck): string {
  const names = found.map(({ interval }) => nameOf(interval, step.grid.zone));
  const [where, first] =
    found[0]?.interval.endMs === ALL_TIME.endMs
      ? ["", "It"]
      : [` for ${listSome(names, 3)}`, found.length === 1 ? "It" : "For the first, it"];
  return `The check "${check.name}" of "${step.name}" ${check.isWarning ? "warns" : "fails"}${where}. ${first} ${found[0]?.message}.`;
}
