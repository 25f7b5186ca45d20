// What an environment's own sources have saved in its folder, and when that gives way to what the base has saved.

import { existsSync, rmSync } from "node:fs";
import { type Note, textNote } from "../ledger/notes.ts";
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

/** Whether it has saved answers to the base's own request, and the base, whose extracts are at hand, has loaded since. */
export async function isOvertaken(own: Deployment, base: Deployment, step: Step): Promise<boolean> {
  const { ledger } = base.store;
  return (
    savesInput(step) &&
    ledger.hasWork(step.id) &&
    own.store.ledger.note(seenNote(step)) !== stampBeneath(ledger, step.id) &&
    !asksOtherwise(step, ledger) &&
    existsSync(await sandboxFolderOf(own.pipeline, step.name, own.warehouse)) &&
    (await Ownership.of(step, base.warehouse)).standing === "owner" &&
    (await hasOwnersAccess(step))
  );
}
