import { isWhole, type Step } from "../project/step.ts";
import type { Read } from "../reads/read.ts";
import { sealAt } from "./fates.ts";
import { isForwardOnly } from "./own-state.ts";
import type { Cell, Snapshot } from "./planner.ts";
import { needsFetch, type Request } from "./request.ts";

/** An earlier definition, compiled from the ledger, or why it no longer compiles. */
export type Earlier = Step | Error;

/** How an interval that another definition built is to be redone. Both are absent if the user asked for the current one. */
export interface Redo {
  readonly earlier?: Earlier | undefined;
  /** Its own definition is not stored, so the current one must stand in. */
  readonly isRestated?: boolean;
}

export function asksForCurrent({ force, applyChanges }: Request, step: Step): boolean {
  // A whole command has no history to keep, and its next run acts on new rows.
  return force === true || (isWhole(step) && step.output === "none") || (applyChanges === true && !isForwardOnly(step));
}

export function redoOf(snapshot: Snapshot, cell: Cell, request: Request): Redo {
  const { step, entry } = cell;
  const built = entry?.built;
  if (
    built === undefined ||
    built.definition === step.definition ||
    built.isVacant ||
    step.isHighWaterMark ||
    step.source?.table !== undefined
  )
    return {};
  if (asksForCurrent(request, step) || sealAt(snapshot.fates?.get(step.id), cell.interval)) return {};
  const earlier = snapshot.earlier.get(step.id)?.get(built.definition);
  // A function, or the request to an API, is there only as it is now.
  const asksAsNow = needsFetch(cell, request, snapshot) && step.sql === undefined && step.extracts !== undefined;
  return earlier === undefined || asksAsNow ? { isRestated: true } : { earlier };
}

/** The reads that a cell's work will make. */
export function readsToWaitFor({ step, earlier }: Cell & Redo): readonly Read[] {
  return earlier === undefined || earlier instanceof Error ? step.reads : earlier.reads;
}
