// Brings a warehouse in line with the record of seals and expiry. The record is always written first, so this also finishes what a
// crash cut short, and is all that a warehouse does which only replays.

import { present, refusal } from "../../errors.ts";
import { rebuiltCause } from "../../ledger/causes.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Entry, Expiry, StepRecord } from "../../ledger/records.ts";
import type { StepId } from "../../ledger/step-id.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import { recordsFolderOf, shownFrom } from "../../lifecycle/place.ts";
import { FOLLOWED, LifecycleRecord, TRUSTED } from "../../lifecycle/record.ts";
import { keyingAsBuilt } from "../../plan/edits.ts";
import { type Fate, isExpiredIn, type Seal, sealAt } from "../../plan/fates.ts";
import { Selection } from "../../plan/selection.ts";
import { expiresVersions } from "../../project/lifecycle.ts";
import { hasInput, isDerived, isWhole, type Step } from "../../project/step.ts";
import { claimRecords, otherOwnerOf } from "../../sources/owners/records.ts";
import { sourceOf } from "../../sources/source.ts";
import { spansOf } from "../../sql/clauses.ts";
import { type Deployment, transact } from "../../tables/deployment.ts";
import { ALL_TIME, describeInterval, type Interval, overlaps } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { writeRows } from "../../writers/rows.ts";
import type { Run } from "../run.ts";

/** A step as its table was built, which an edit that is not applied does not change. */
export function asBuilt(step: Step, { shape }: StepRecord): Step {
  return { ...step, keying: keyingAsBuilt(step, shape) };
}

/** Whether the run may write the records, which it claims if nobody has. */
export async function mayRecord({ snapshot: { pipeline, deployment }, settings, policy }: Run): Promise<boolean> {
  return !policy.isTrial && settings.sideEffects !== false && (await claimRecords(pipeline, deployment.warehouse));
}

function expiredEntries(ledger: Ledger, id: StepId, expiry: Expiry | undefined): Entry[] {
  const { compactedRanges, loose } = ledger.entriesOf(id);
  if (expiry === undefined) return [];
  const packed = compactedRanges.filter((range) => expiry.spans.some((span) => overlaps(span, range)));
  return [...packed.flatMap((range) => range.entries()), ...loose.values()].filter((entry) =>
    isExpiredIn(expiry, entry),
  );
}

/** Has the run load again the intervals whose files a source has rewritten. */
export async function reopenRewritten({ snapshot, signal }: Run, step: Step): Promise<void> {
  snapshot.finder.forget(step);
  await snapshot.finder.listSelected(new Selection({ range: ALL_TIME }), step);
  const stale = snapshot
    .planner()
    .openCellsOf(step)
    .filter(({ state }) => state === "stale");
  const marks = stale.map(({ interval }) => ({
    id: step.id,
    startMs: interval.startMs,
    causes: [rebuiltCause(step.name, interval)],
  }));
  if (marks.length > 0) await transact(snapshot.deployment, async (transaction) => transaction.mark(marks), signal);
}

async function removeFiles(run: Run, step: Step, expiry: Expiry): Promise<void> {
  const { snapshot } = run;
  const [source, look] = [sourceOf(step), snapshot.finder.lookAt(step)];
  if (expiry.versionsBeforeMs !== undefined) return source.revise?.(step, { beforeMs: expiry.versionsBeforeMs }, look);
  const known = snapshot.ledger.record(step.id)?.expiry;
  const intervals = snapshot
    .planner()
    .indexesOf(step)
    .map((index) => step.grid.at(index));
  const isLeft = (each: Interval): boolean =>
    !isExpiredIn(known, each) || snapshot.ledger.entry(step.id, each.startMs) !== undefined;
  await source.forget?.(
    step,
    intervals.filter((each) => isExpiredIn(expiry, each) && isLeft(each)),
    look,
  );
}

async function removeRows(
  { store }: Deployment,
  connection: Connection,
  transaction: Transaction,
  step: Step,
  expiry: Expiry,
): Promise<void> {
  await connection.setZone(step.grid.zone.name);
  for (const id of [step.id, step.id.rebuild]) {
    const [record, entries] = [transaction.record(id), expiredEntries(transaction, id, expiry)];
    if (record === undefined || entries.length === 0) continue;
    const intervals = entries.filter(({ built }) => built).map(({ startMs, endMs }) => ({ startMs, endMs }));
    if (intervals.length > 0)
      await writeRows(connection, transaction, { step: asBuilt(step, record), id, intervals, allowLoss: true });
    for (const { startMs } of entries) transaction.remove(id, startMs);
    // They may quote its rows.
    await store.own.removeAttempts(connection, step.name, spansOf(entries));
  }
  const record = transaction.record(step.id);
  if (record !== undefined) transaction.setRecord(step.id, { ...record, expiry });
}

/** Has each interval run again whose seal is not the record's. */
export function unsealOthers(transaction: Transaction, step: Step, fate: Fate | undefined): void {
  for (const id of isDerived(step) ? [step.id, step.id.rebuild] : [])
    for (const entry of transaction.entriesOf(id).values()) {
      const { built, startMs } = entry;
      if (built === undefined || built.seal === sealAt(fate, entry)?.id) continue;
      transaction.put(id, {
        ...entry,
        built: { ...built, definition: step.definition, seal: undefined, drift: undefined },
      });
      transaction.mark([
        { id, startMs, causes: [{ ...rebuiltCause(step.name, { startMs, endMs: entry.endMs }), kind: "reopened" }] },
      ]);
    }
}

/** An edit must not leave sealed rows with no interval to be in. */
function refuseStranded(step: Step, fate: Fate | undefined): void {
  const { grid } = step;
  const isOwed = ({ startMs, endMs }: Seal): boolean =>
    startMs < grid.limitMs && !(step.lacksOpening && endMs <= grid.at(0).startMs);
  const stranded = Object.values(fate?.seals ?? {}).find(
    (each) => !isDerived(step) || (isOwed(each) && !grid.has(each)),
  );
  if (stranded !== undefined)
    throw refusal(
      "sealed",
      `"${step.name}" is sealed for ${describeInterval(stranded)}, which is no longer one of its intervals.`,
      `Undo the edit, or give the seals up with \`daybook reopen\`. A later \`start\` needs \`opening: false\`.`,
    );
}

/** Under a new name with no `was`, a closed period would be worked out again, with every late row. */
function refuseUndeclaredRename({ snapshot: { pipeline, ledger }, steps }: Run, record: LifecycleRecord): void {
  const isNew = (step: Step): boolean => record.fateOf(step) === undefined && !ledger.hasWork(step.id);
  const frozen = steps.filter(
    (step) => step.freeze !== undefined && isNew(step) && !step.options.silence?.includes("renamed"),
  );
  for (const [name, { seals = {} }] of record.fatesBeyond([...pipeline.steps.values()])) {
    const heir = frozen.find(({ grid }) => Object.values(seals).some((seal) => grid.has(seal)));
    if (heir !== undefined)
      throw refusal(
        "sealed",
        `"${name}" has sealed intervals and has left the file, and the new step "${heir.name}" would seal them afresh.`,
        `If it was renamed, give it was: "${name}". If it is another step, give it silence: ["renamed"].`,
      );
  }
}

/** A record removes rows and replaces others, so one that another warehouse wrote, such as a developer's, is not followed unasked. */
async function demandTrust({ snapshot, settings, policy, signal }: Run, record: LifecycleRecord): Promise<void> {
  const { deployment, pipeline, ledger } = snapshot;
  const isTrusted = ledger.note(TRUSTED) === record.id;
  if (policy.isTrial || (isTrusted && record.otherVar === undefined)) return;
  const owner = settings.sideEffects === false ? undefined : await otherOwnerOf(pipeline, deployment.warehouse);
  const steps = [...pipeline.steps.values()];
  const fated = steps.filter((step) => record.fateOf(step)?.seals ?? record.fateOf(step)?.expiry);
  const whose = `What is sealed and what has expired of "${pipeline.name}" was recorded by another warehouse, ${owner},`;
  if (owner !== undefined && record.otherVar !== undefined && fated.length > 0)
    throw refusal(
      "not_owner",
      `${whose} with another value of the var "${record.otherVar}".`,
      "If this one has other data, give it `records` of its own, such as a folder with that var in its name. To follow that record, pass --no-side-effects.",
    );
  const loaded = fated.find(({ id }) => ledger.hasWork(id));
  if (owner !== undefined && !isTrusted && loaded !== undefined)
    throw refusal(
      "not_owner",
      `${whose} and would remove or replace this one's rows of "${loaded.name}".`,
      `To follow it, pass --no-side-effects once, or --adopt to take its place. If it was only a trial, remove lifecycle.json, sealed.rows and .owner from ${shownFrom(pipeline, recordsFolderOf(pipeline))}.`,
    );
  if (!isTrusted && (owner === undefined || !steps.some(({ id }) => ledger.hasWork(id))))
    await transact(deployment, async (transaction) => transaction.setNote(TRUSTED, record.id), signal);
}

export async function followRecord(run: Run): Promise<void> {
  const { snapshot, signal, steps } = run;
  const { deployment, pipeline, ledger } = snapshot;
  const record = await (await LifecycleRecord.of(pipeline)).demandWhole(ledger);
  if (record.number === 0) return;
  await demandTrust(run, record);
  for (const step of steps) refuseStranded(step, record.fateOf(step));
  if (run.settings.sideEffects !== false && !run.policy.isTrial) refuseUndeclaredRename(run, record);
  const isBehind = (step: Step): boolean => {
    const { expiry } = record.fateOf(step) ?? {};
    if (expiry === undefined || isWhole(step)) return false;
    const known = ledger.record(step.id);
    if (known === undefined) return record.number !== ledger.note(FOLLOWED);
    return (
      JSON.stringify(known.expiry) !== JSON.stringify(expiry) ||
      [step.id, step.id.rebuild].some((id) => expiredEntries(ledger, id, expiry).length > 0)
    );
  };
  const [behind, renamed] = [steps.filter(isBehind), steps.filter((step) => record.isUnderOldName(step))];
  const isFollowed = record.number === ledger.note(FOLLOWED);
  if (isFollowed && behind.length + renamed.length === 0) return;
  const mayWrite = await mayRecord(run);
  const expiryOf = (step: Step): Expiry => present(record.fateOf(step)?.expiry, "the expiry");
  for (const step of mayWrite ? behind.filter(hasInput) : []) await removeFiles(run, step, expiryOf(step));
  const follow = async (transaction: Transaction, connection: Connection): Promise<void> => {
    for (const step of behind) await removeRows(deployment, connection, transaction, step, expiryOf(step));
    const latest = await LifecycleRecord.of(pipeline);
    if (transaction.note(FOLLOWED) !== latest.number)
      for (const step of steps) unsealOthers(transaction, step, latest.fateOf(step));
    transaction.setNote(FOLLOWED, latest.number);
    for (const step of mayWrite ? renamed : []) await latest.putFollowed(transaction, step, latest.fateOf(step));
  };
  await transact(deployment, follow, signal);
  await snapshot.readRecords();
  for (const step of behind.filter(expiresVersions)) await reopenRewritten(run, step);
}
