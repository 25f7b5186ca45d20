import { refusal } from "../../errors.ts";
import { shortHash } from "../../hash.ts";
import { type Note, textNote } from "../../ledger/notes.ts";
import { definitionsInUse } from "../../plan/edits.ts";
import { isView, isWhole, type Pipeline, type Step } from "../../project/step.ts";
import { EMPTIED } from "../../tables/damage.ts";
import { transact } from "../../tables/deployment.ts";
import { ALL_TIME } from "../../time/interval.ts";
import type { RunSettings } from "../settings.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";

/** A hash of the definitions that the user agreed to rebuild for. A crash must not take that back. */
const CONSENT: Note<string> = textNote("applying");

function definitionsOf({ steps }: Pipeline, hashOf = (step: Step): string | undefined => step.definition): string {
  return shortHash([...steps.values()].map(hashOf).join());
}

/** Whether an earlier command was told to apply these very changes, and did not finish. */
export function hasStandingConsent({ ledger, pipeline }: LiveSnapshot): boolean {
  const given = ledger.note(CONSENT);
  return (
    given !== undefined &&
    [
      definitionsOf(pipeline),
      ...[0, 1].map((at) => definitionsOf(pipeline, (step) => step.formerDefinitions()[at])),
    ].includes(given)
  );
}

/** Records, or withdraws, the user's agreement to rebuild everything that has changed. */
export async function noteConsent(snapshot: LiveSnapshot, settings: RunSettings, isGiven: boolean): Promise<void> {
  const { applyChanges, steps, range, signal } = settings;
  const value = isGiven ? definitionsOf(snapshot.pipeline) : undefined;
  const isForAll =
    applyChanges === true &&
    steps === undefined &&
    range.startMs === ALL_TIME.startMs &&
    range.endMs === ALL_TIME.endMs;
  if (settings.leavesConsent || (isGiven && !isForAll) || snapshot.ledger.note(CONSENT) === value) return;
  await transact(snapshot.deployment, async (transaction) => void transaction.setNote(CONSENT, value), signal);
}

/** The refusal for a step whose table must be rebuilt, unless the user has agreed to that. */
export function lackOfConsent(snapshot: LiveSnapshot, settings: RunSettings, step: Step): Error | undefined {
  const reason = snapshot.rebuilds.get(step.id);
  if (reason === undefined) return undefined;
  if (settings.applyChanges || settings.rebuild?.includes(step.name) || snapshot.isRebuildUnderWay(step))
    return undefined;
  // A view goes when another tool drops a table beneath it, as dbt does in each run. Some people empty a table to have it built afresh.
  // To make either again loses nothing.
  if (
    (isView(step) || (reason === EMPTIED && isWhole(step))) &&
    definitionsInUse(snapshot.ledger, step.id).every((each) => each === step.definition)
  )
    return undefined;
  return refusal(
    "needs_rebuild",
    `Step "${step.name}" cannot be written beside its old rows: ${reason}.`,
    "Run again with --apply-changes to rebuild it. Readers see the old table until the new one is whole.",
  );
}
