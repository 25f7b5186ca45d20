// A ledger knows what a step asked its origin, so that a checkout with no extracts can tell an edit of that.

import { listOf } from "../collections.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Step } from "../project/step.ts";
import { requestHashOf } from "./owners/requests.ts";
import { sourceOf } from "./source.ts";

/** Absent for a step with no origin. */
export function askedBy(step: Step): string | undefined {
  return step.origin && requestHashOf(step, sourceOf(step).question);
}

/** A mirror's key is found at its first read, so it is no part of its definition. */
function hasOtherKey({ id, options }: Step, ledger: Ledger): boolean {
  const [given, found] = [
    listOf((options as { key?: string | readonly string[] }).key),
    ledger.record(id)?.shape.foundKey,
  ];
  const textOf = (names: readonly string[]): string =>
    names
      .map((name) => name.toLowerCase())
      .sort()
      .join();
  return found !== undefined && given.length > 0 && textOf(given) !== textOf(found);
}

export function asksOtherwise(step: Step, ledger: Ledger): boolean {
  const recorded = ledger.record(step.id)?.request;
  return (
    step.origin !== undefined && ((recorded !== undefined && recorded !== askedBy(step)) || hasOtherKey(step, ledger))
  );
}
