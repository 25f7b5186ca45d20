// What an environment's own sources have saved in its folder, and when that gives way to what the base has saved.

import { existsSync, rmSync } from "node:fs";
import { LiveSnapshot } from "../engine/snapshot/snapshot.ts";
import { type Note, textNote } from "../ledger/notes.ts";
import { holdsWork } from "../ledger/records.ts";
import type { Step } from "../project/step.ts";
import { asksOtherwise } from "../sources/asking.ts";
import { hasOwnersAccess } from "../sources/owners/access.ts";
import { sandboxFolderOf } from "../sources/owners/folders.ts";
import { Ownership, savesInput } from "../sources/owners/ownership.ts";
import type { Deployment } from "../tables/deployment.ts";
import { stampBeneath } from "./borrow.ts";

/** The state of the step in the base, when the environment last looked. */
export function seenNote({ name }: Step): Note<string> {
  return textNote(`seen ${name}`);
}

export async function forgetAnswers({ pipeline, warehouse }: Deployment, { name }: Step): Promise<void> {
  rmSync(await sandboxFolderOf(pipeline, name, warehouse), { recursive: true, force: true });
}

/** The ledger has a function ask otherwise as soon as any var differs. An extract knows which vars it read. */
async function asksAsBase(base: Deployment, step: Step): Promise<boolean> {
  const { ledger } = base.store;
  if (!asksOtherwise(step, ledger)) return true;
  const loaded = ledger
    .entriesOf(step.id)
    .values()
    .findLast((entry) => holdsWork(entry) && step.grid.has(entry));
  if (loaded === undefined || step.extracts === undefined) return false;
  const { finder, inputs } = new LiveSnapshot(base);
  await finder.list(step, [loaded]);
  const input = inputs.get(step.id)?.get(loaded.startMs);
  return input?.files.length === 1 && !input.answersOther;
}

/** Whether it has saved answers to the base's own request, and the base, whose extracts are at hand, has loaded since. */
export async function isOvertaken(own: Deployment, base: Deployment, step: Step): Promise<boolean> {
  const { ledger } = base.store;
  return (
    savesInput(step) &&
    ledger.hasWork(step.id) &&
    own.store.ledger.note(seenNote(step)) !== stampBeneath(ledger, step.id) &&
    existsSync(await sandboxFolderOf(own.pipeline, step.name, own.warehouse)) &&
    (await Ownership.of(step, base.warehouse)).standing === "owner" &&
    (await hasOwnersAccess(step)) &&
    (await asksAsBase(base, step))
  );
}
