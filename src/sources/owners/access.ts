// A URL's or a key's environment values may decide whose rows an origin gives, as with a staging server or a test key. The
// owner may change a server or a key freely. Another warehouse takes its answers only while it has the same values, or none.

import { listOf } from "../../collections.ts";
import { shortHash } from "../../hash.ts";
import { hiddenRecordOf } from "../../ingest/locations.ts";
import { readDocument, writeDocument } from "../../ingest/stores/documents.ts";
import { driverVariablesOf } from "../../origins/postgres/variables.ts";
import { hashesByVariable, hashesForFunction, hashOf } from "../../project/environment.ts";
import type { Step } from "../../project/step.ts";

/** A hash of each variable's value. */
export type Access = Readonly<Record<string, string>>;

/** The text of the functions among a step's options. */
export function codeOfStep({ options }: Step): string {
  return String(Object.values(options).filter((each) => typeof each === "function"));
}

/** As `StepRecord.code`. */
export function codeHashOf(step: Step): string | undefined {
  return step.runsFunction ? shortHash(codeOfStep(step).replace(/\s/g, "")) : undefined;
}

function accessOf(step: Step): Access {
  const { pipeline, origin, templates } = step;
  if (origin === undefined) return {};
  const { defining = [], access = [], address } = templates;
  const code = codeOfStep(step);
  return {
    ...hashesByVariable(pipeline, [...defining, ...access, ...listOf(address)]),
    ...Object.fromEntries(driverVariablesOf(step).map((name) => [name, hashOf(pipeline, [name])])),
    ...(code !== "" && hashesForFunction(pipeline, code)),
  };
}

/** A hash of the code and the environment values with which a step asks its origin. */
export function askerOf(step: Step): string {
  return shortHash(JSON.stringify([accessOf(step), codeOfStep(step), step.runsFunction && step.pipeline.code]));
}

export function agrees(own: Access, recorded: Access = {}): boolean {
  return Object.entries(own).every(([name, hash]) => (recorded[name] ?? hash) === hash);
}

/** No variable has this name. */
const CODE = "()";

/** What a warehouse records in its own folder. A developer's function may be a stub, so its text counts too. */
export function ownAccessOf(step: Step): Access {
  const code = codeHashOf(step);
  return { ...accessOf(step), ...(code && { [CODE]: code }) };
}

export function hasSameCode(step: Step, recorded: Access | undefined): boolean {
  return (recorded?.[CODE] ?? codeHashOf(step)) === codeHashOf(step);
}

export function hasAccess(step: Step, recorded: Access | undefined): boolean {
  const own = ownAccessOf(step);
  // A function may give other rows for a variable's being set at all.
  return agrees(own, recorded) && !(step.runsFunction && Object.keys(recorded ?? {}).some((name) => !(name in own)));
}

export async function recordAccess(step: Step): Promise<void> {
  const own = Object.entries(accessOf(step));
  const recorded = own.length === 0 ? undefined : await readDocument<Access>(hiddenRecordOf(step, "access"));
  if (own.some(([name, hash]) => recorded?.[name] !== hash))
    await writeDocument(hiddenRecordOf(step, "access"), { ...recorded, ...Object.fromEntries(own) });
}

export async function hasOwnersAccess(step: Step): Promise<boolean> {
  const own = accessOf(step);
  return Object.keys(own).length === 0 || agrees(own, await readDocument(hiddenRecordOf(step, "access")));
}
