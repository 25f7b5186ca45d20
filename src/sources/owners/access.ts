// A URL's or a key's environment values may decide whose rows an origin gives, as with a staging server or a test key. The
// owner may change them freely. Another warehouse takes its answers only while it has the same values, or none.

import { listOf } from "../../collections.ts";
import { hiddenRecordOf } from "../../ingest/locations.ts";
import { readDocument, writeDocument } from "../../ingest/stores/documents.ts";
import { hashesByVariable } from "../../project/environment.ts";
import type { Step } from "../../project/step.ts";

/** A hash of each variable's value. */
export type Access = Readonly<Record<string, string>>;

export function accessOf({ pipeline, origin, templates: { defining = [], access = [], address } }: Step): Access {
  return origin ? hashesByVariable(pipeline, [...defining, ...access, ...listOf(address)]) : {};
}

export function hasAccess(step: Step, recorded: Access = {}): boolean {
  return Object.entries(accessOf(step)).every(([name, hash]) => (recorded[name] ?? hash) === hash);
}

export async function recordAccess(step: Step): Promise<void> {
  const own = Object.entries(accessOf(step));
  const recorded = own.length === 0 ? undefined : await readDocument<Access>(hiddenRecordOf(step, "access"));
  if (own.some(([name, hash]) => recorded?.[name] !== hash))
    await writeDocument(hiddenRecordOf(step, "access"), { ...recorded, ...Object.fromEntries(own) });
}

export async function hasOwnersAccess(step: Step): Promise<boolean> {
  return (
    Object.keys(accessOf(step)).length === 0 || hasAccess(step, await readDocument(hiddenRecordOf(step, "access")))
  );
}
