// The causes at the root of a step's own writes: its files, and its edits.

import { MAX_ROOTS } from "../ledger/causes.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Built, RootCause, RootKind } from "../ledger/records.ts";
import { mergeRoots } from "../ledger/roots.ts";
import type { StepId } from "../ledger/step-id.ts";
import type { Step } from "../project/step.ts";
import { OPENING_MS } from "../time/interval.ts";
import { definitionsInUse } from "./edits.ts";
import { compareFiles } from "./inputs.ts";

export function rootAt({ pipeline, name }: StepId, startMs: number, kind: RootKind, file?: string): RootCause {
  return { pipeline, step: name, startMs, kind, file };
}

export function fileRoots(
  step: Step,
  startMs: number,
  before: Built | undefined,
  after: Built | undefined,
): RootCause[] {
  const { added, changed, gone } = compareFiles(before?.files ?? [], after?.files ?? []);
  const own = step.source?.table !== undefined ? "table" : step.origin && "extract";
  const each = (names: readonly string[], kind: RootKind): RootCause[] =>
    names.slice(0, MAX_ROOTS).map((name) => rootAt(step.id, startMs, kind, name));
  return [
    ...each(added, own ?? "file"),
    ...each(changed, own ?? "correction"),
    ...each(gone, step.origin?.isSequential ? "skip" : "removal"),
  ];
}

/** Whether the step's table was built in another time zone than the step has now. */
export function hasOtherZone(ledger: Ledger, { id, grid }: Step): boolean {
  return Object.values(ledger.record(id)?.subscriptions ?? {}).some(({ zone }) => zone !== grid.zone.name);
}

/** What a rebuild that is about to take the step's place passes on to its readers. */
export function rootsOfRebuild(ledger: Ledger, step: Step): RootCause[] {
  const { id, definition } = step;
  const isEdited = definitionsInUse(ledger, id).some((each) => each !== definition);
  const rebuilt = step.source === undefined || hasOtherZone(ledger, step) ? [] : ledger.entriesOf(id.rebuild).values();
  const roots = mergeRoots([
    ...(isEdited ? [rootAt(id, OPENING_MS, "edit")] : []),
    ...rebuilt.flatMap(({ startMs, built }) => fileRoots(step, startMs, ledger.entry(id, startMs)?.built, built)),
    ...[...ledger.entriesOf(id).loose.values()].flatMap((entry) => entry.roots ?? []),
  ]);
  return roots.length > 0 ? roots : [rootAt(id, OPENING_MS, "rerun")];
}
