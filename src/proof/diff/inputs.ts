// How the input that an environment's source has loaded differs from its base's.

import type { Ledger } from "../../ledger/ledger.ts";
import type { Entry, FileRecord } from "../../ledger/records.ts";
import { compareFiles } from "../../plan/inputs.ts";
import { awaitsFiles, type Step } from "../../project/step.ts";
import { asksOtherwise } from "../../sources/asking.ts";
import { savesInput } from "../../sources/owners/ownership.ts";
import { sourceOf } from "../../sources/source.ts";
import { listSome } from "../../text.ts";

/** Whether a source has saved input of its own, where the base's would have answered, or has a past that it cannot. */
function hasOtherInput(step: Step, own: Ledger, base: Ledger): boolean {
  if (!savesInput(step) || (asksOtherwise(step, base) && !sourceOf(step).keepsRecord)) return false;
  const textOf = (entry: Entry | undefined): string => String(entry?.built?.files?.map(({ hash }) => hash) ?? []);
  return base
    .entriesOf(step.id)
    .values()
    .some(
      (entry) =>
        own.entry(step.id, entry.startMs)?.built && textOf(entry) !== textOf(own.entry(step.id, entry.startMs)),
    );
}

function filesIn(ledger: Ledger, { id }: Step): FileRecord[] {
  return ledger
    .entriesOf(id)
    .values()
    .flatMap(({ built }) => (built?.rows ? (built.files ?? []) : []));
}

/** The files with rows in the base that it no longer loads, under any name. */
export function filesLeftOut(step: Step, own: Ledger, base: Ledger): string[] {
  return step.origin !== undefined || step.reading === undefined
    ? []
    : compareFiles(filesIn(base, step), filesIn(own, step)).gone;
}

export function describeLeftOut({ name }: Step, gone: readonly string[]): string[] {
  return gone.length === 0
    ? []
    : [`"${name}" no longer loads ${listSome(gone, 3)}, so applying the edit needs --allow-loss.`];
}

/** A seed's file is a part of the edit, and a source's is not. */
export function notesOnOtherBytes(step: Step, own: Ledger, base: Ledger): string[] {
  const { changed } = compareFiles(filesIn(base, step), filesIn(own, step));
  return !awaitsFiles(step) || changed.length === 0
    ? []
    : [
        `"${step.name}" has loaded another ${listSome(changed, 3)} than the warehouse has. So not every difference is the edit's.`,
      ];
}

export function notesOnInput(step: Step, own: Ledger, base: Ledger): string[] {
  const gone = filesLeftOut(step, own, base);
  if (gone.length > 0) return describeLeftOut(step, gone);
  return hasOtherInput(step, own, base)
    ? [
        `"${step.name}" has read its origin afresh, and lacks the warehouse's earlier answers. So not every difference is the edit's.`,
      ]
    : notesOnOtherBytes(step, own, base);
}
