// A URL's or a key's environment values may decide whose rows an origin gives, as with a staging server or a test key. The
// owner may change them freely. Another warehouse takes its answers only while it has the same values, or none.

import { listOf } from "../../collections.ts";
import { hiddenRecordOf } from "../../ingest/locations.ts";
import { readDocument, writeDocument } from "../../ingest/stores/documents.ts";
import { environmentOf, UNSET } from "../../project/environment.ts";
import type { Step } from "../../project/step.ts";

function accessOf({ pipeline, origin, templates: { defining = [], access = [], address } }: Step): string | undefined {
  const hash = origin && environmentOf(pipeline, [...defining, ...access, ...listOf(address)]);
  return hash === UNSET ? undefined : hash;
}

export async function recordAccess(step: Step): Promise<void> {
  const own = accessOf(step);
  if (own !== undefined && (await readDocument(hiddenRecordOf(step, "access"))) !== own)
    await writeDocument(hiddenRecordOf(step, "access"), own);
}

export async function hasOwnersAccess(step: Step): Promise<boolean> {
  const own = accessOf(step);
  return own === undefined || ((await readDocument(hiddenRecordOf(step, "access"))) ?? own) === own;
}
