// Which of a step's intervals are old enough to be sealed, or to expire.

import { bisect } from "../../collections.ts";
import { type Fate, isExpired } from "../../plan/fates.ts";
import type { Cell, Planner, Snapshot } from "../../plan/planner.ts";
import type { IsoDuration } from "../../project/options.ts";
import type { Step } from "../../project/step.ts";
import { sourceOf } from "../../sources/source.ts";
import { addDuration, lengthMs, parseDuration } from "../../time/duration.ts";
import { OPENING } from "../../time/grid.ts";
import { type Interval, isOpening, OPENING_MS, startsInside } from "../../time/interval.ts";

/** Nothing is sealed or given up by a clock that is ahead of the real one. */
export function isAheadOfClock({ nowMs }: Pick<Snapshot, "nowMs">): boolean {
  return nowMs > Date.now();
}

/** How many of its due intervals ended at least this long ago, or -1 if not even the opening one did. */
export function countOlder(planner: Planner, step: Step, age: IsoDuration): number {
  const duration = parseDuration(age);
  const isYoung = (at: number): boolean =>
    addDuration(step.grid.at(at + OPENING).endMs, duration, step.grid.zone) > planner.snapshot.nowMs;
  return bisect(planner.dueCount(step) - OPENING, isYoung) + OPENING;
}

function cellsOlder(
  planner: Planner,
  step: Step,
  age: IsoDuration | undefined,
  isLeft: (interval: Interval) => boolean,
): Cell[] {
  const cells: Cell[] = [];
  const count = age === undefined || isAheadOfClock(planner.snapshot) ? OPENING : countOlder(planner, step, age);
  for (let index = OPENING; index < count; index++) {
    const interval = step.grid.at(index);
    const cell =
      isLeft(interval) && !isExpired(planner.snapshot, step.id, interval) ? planner.cell(step, index) : undefined;
    if (cell !== undefined && cell.state !== "skipped") cells.push(cell);
  }
  return cells;
}

export function cellsToFreeze(planner: Planner, step: Step, range: Interval): Cell[] {
  return cellsOlder(
    planner,
    step,
    step.freeze,
    (interval) => (isOpening(interval) || startsInside(interval, range)) && !planner.sealAt(step, interval),
  ).filter(({ isHidden }) => !isHidden);
}

/** For a step that keeps its current rows, these are the intervals whose changes ended the versions that are to go. */
export function cellsToExpire(planner: Planner, step: Step, expire: IsoDuration | undefined): Cell[] {
  const { versionsBeforeMs = OPENING_MS } = planner.snapshot.fates?.get(step.id)?.expiry ?? {};
  return cellsOlder(planner, step, expire, ({ endMs }) => endMs > versionsBeforeMs).filter(({ isHidden }) => !isHidden);
}

/** Whether its `expire` would remove more than the user has agreed to. */
export function lacksConsent({ expire }: Step, fate: Fate | undefined): boolean {
  return expire !== undefined && (fate?.expire === undefined || lengthMs(expire) < lengthMs(fate.expire));
}

/** The `expire` that holds: an edit that shortens it waits, as any edit does. */
export function expireInForce(step: Step, fate: Fate | undefined): IsoDuration | undefined {
  return lacksConsent(step, fate) ? fate?.expire : step.expire;
}

/** A step that has neither loaded nor saved anything has nothing to lose by a new `expire`. */
export function hasNothingYet({ ledger, inputs, fates }: Snapshot, step: Step): boolean {
  const files = [...(inputs.get(step.id)?.values() ?? [])].flatMap((input) => input.files);
  const hasSaved = files.some((file) => step.origin !== undefined || sourceOf(step).hasSaved?.(file));
  return (
    !ledger.hasWork(step.id) &&
    !hasSaved &&
    fates?.get(step.id)?.seals === undefined &&
    fates?.get(step.id)?.expire === undefined
  );
}
