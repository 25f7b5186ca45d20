// A ledger knows what a step asked its origin, so that a checkout with no extracts can tell an edit of that.

import type { Ledger } from "../ledger/ledger.ts";
import type { Step } from "../project/step.ts";
import { requestHashOf } from "./owners/requests.ts";
import { sourceOf } from "./source.ts";

/** Absent for a step with no origin. */
export function askedBy(step: Step): string | undefined {
  return step.origin && requestHashOf(step, sourceOf(step).question);
}

export function asksOtherwise(step: Step, ledger: Ledger): boolean {
  const recorded = ledger.record(step.id)?.request;
  return step.origin !== undefined && recorded !== undefined && recorded !== askedBy(step);
}
