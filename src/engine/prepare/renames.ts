// A step with `was` takes over the tables and the ledger of its earlier name.

import { LOSSES, lossesIn } from "../../accounts/losses.ts";
import { present } from "../../errors.ts";
import { rebuiltCause } from "../../ledger/causes.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { rehashDefinitions } from "../../ledger/migrations.ts";
import { uncountedNote } from "../../ledger/notes.ts";
import type { Address, ReadRecord, Subscription } from "../../ledger/records.ts";
import type { StepId } from "../../ledger/step-id.ts";
import { Transaction } from "../../ledger/transaction.ts";
import { type Rename, renamedIn, renamedName, renameOf } from "../../project/renames.ts";
import type { Step } from "../../project/step.ts";
import { markEach } from "../../reads/marks.ts";
import { upstreamOf } from "../../reads/registry.ts";
import { breakChecksOver, subscribersOf } from "../../reads/subscribers.ts";
import { type Deployment, deploy, transact } from "../../tables/deployment.ts";
import { TableStore } from "../../tables/store.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { tableChecksNote } from "../checks/table-checks.ts";
import { clashOf } from "../report/orphans.ts";
import type { RunSettings } from "../settings.ts";
import { mayLose } from "../settings.ts";
import { followRename } from "./owners.ts";

function renamesDue(ledger: Ledger, steps: Iterable<Step>): Rename[] {
  return [...steps].flatMap((step) => renameOf(step) ?? []).filter(({ from }) => ledger.records.has(from));
}

function renamed<T extends Address>(address: T, reader: StepId, { from, to }: Rename): T {
  return upstreamOf(address, reader).live === from ? { ...address, step: to.name } : address;
}

function renamedRead(read: ReadRecord, reader: StepId, rename: Rename): ReadRecord {
  return { ...renamed(read, reader, rename), via: read.via && renamed(read.via, reader, rename) };
}

/** A reader's definition as it would be had the step always had its new name. */
function following({ reads, source, ...rest }: Subscription, reader: StepId, rename: Rename): Subscription {
  const { pipeline } = reader;
  const follow = (value: unknown, option: string): unknown => {
    if (typeof value === "string")
      return option === "dependsOn" ? renamedName(value, pipeline, rename) : renamedIn(value, pipeline, rename);
    if (Array.isArray(value)) return value.map((each) => follow(each, option));
    return typeof value === "object" && value !== null ? followAll(value) : value;
  };
  const followAll = (options: object): Record<string, unknown> =>
    Object.fromEntries(Object.entries(options).map(([name, value]) => [name, follow(value, name)]));
  return {
    ...rest,
    reads: reads.map((read) => renamedRead(read, reader, rename)),
    source: source && { ...source, options: followAll(source.options) },
  };
}

function renameInLedger(transaction: Transaction, rename: Rename, storedAs?: string): void {
  const { from, to } = rename;
  for (const id of transaction.records.keys()) {
    const record = transaction.record(id);
    if (record === undefined) continue;
    const { tracking } = record;
    const subscriptions = Object.entries(record.subscriptions);
    const read = [
      ...subscriptions.flatMap(([, { reads }]) => reads),
      ...(tracking?.views ?? []),
      ...(tracking?.inputs ?? []).map((input) => input.read),
    ];
    if (!read.some((each) => upstreamOf(each, id).live === from)) continue;
    transaction.setRecord(id, {
      ...record,
      subscriptions: Object.fromEntries(
        subscriptions.map(([definition, each]) => [definition, following(each, id, rename)]),
      ),
      tracking: tracking && {
        ...tracking,
        views: tracking.views.map((view) => renamed(view, id, rename)),
        inputs: tracking.inputs.map((input) => ({ ...input, read: renamedRead(input.read, id, rename) })),
      },
    });
  }
  const record = present(transaction.record(from), "the step's record");
  const entries = transaction.entriesOf(from).values();
  for (const id of [from, from.rebuild, to, to.rebuild]) transaction.forget(id);
  transaction.setRecord(to, { ...record, shape: { ...record.shape, storedAs } });
  for (const entry of entries) transaction.put(to, entry);
  transaction.setNote(uncountedNote(to), transaction.note(uncountedNote(from)));
  transaction.setNote(uncountedNote(from), undefined);
  transaction.setNote(tableChecksNote(from), undefined);
  transaction.setNote(
    LOSSES,
    lossesIn(transaction).map((loss) => (loss.step === from.name ? { ...loss, step: to.name } : loss)),
  );
}

async function takeOver(
  { store }: Deployment,
  transaction: Transaction,
  connection: Connection,
  rename: Rename,
): Promise<void> {
  const { from, to } = rename;
  const tables = new TableStore(connection, transaction);
  // The new name may have run before `was` was added, and what read it then must be redone.
  for (const reader of subscribersOf(transaction, to))
    if (reader.id !== to)
      transaction.mark(markEach(reader, () => [{ ...rebuiltCause(to.name), pipeline: reader.read.pipeline }]));
  breakChecksOver(transaction, from);
  for (const id of [from.rebuild, to.rebuild, to]) await tables.drop(id);
  await tables.rename(rename);
  await store.own.moveAttempts(connection, from.name, to.name);
  renameInLedger(transaction, rename);
}

/** The steps whose own rows would give way to those of their earlier names. */
export async function clashingRenames({ pipeline, store, warehouse }: Deployment): Promise<StepId[]> {
  const ledger = await warehouse.use({ write: false }, (connection) => store.refresh(connection));
  return renamesDue(ledger, pipeline.steps.values()).flatMap(({ to }) => (ledger.hasWork(to) ? to : []));
}

/** Carries out the renames that are due, each in one transaction. Gives a note on each. */
export async function applyRenames(
  deployment: Deployment,
  allowLoss: RunSettings["allowLoss"],
  signal: AbortSignal | undefined,
): Promise<string[]> {
  const { pipeline, store, warehouse } = deployment;
  if (![...pipeline.steps.values()].some(renameOf)) return [];
  const ledger = await warehouse.use({ write: false, signal }, (connection) => store.refresh(connection));
  const due = renamesDue(ledger, pipeline.steps.values());
  const clash = due.find(({ to }) => ledger.hasWork(to) && !mayLose({ allowLoss }, to));
  if (clash !== undefined) throw clashOf(clash);
  for (const step of pipeline.steps.values()) await followRename(step, warehouse);
  for (const rename of due) {
    const work = async (transaction: Transaction, connection: Connection): Promise<void> => {
      if (transaction.record(rename.from) !== undefined) await takeOver(deployment, transaction, connection, rename);
    };
    await transact(deployment, work, signal);
    store.cache.invalidate();
  }
  return due.map(({ from, to }) => `"${to.name}" has taken over the table and the history of "${from.name}".`);
}

/** For a command that writes nothing: the deployment as it will be once its renames are made. */
export async function foreseeingRenames(deployment: Deployment): Promise<Deployment> {
  const { pipeline, warehouse, clock } = deployment;
  if (![...pipeline.graph.values()].some(renameOf)) return deployment;
  const foreseen = deploy(pipeline, warehouse, clock);
  const ledger = await warehouse.use({ write: false }, (connection) => foreseen.store.refresh(connection));
  const due = renamesDue(ledger, pipeline.graph.values()).filter(({ to }) => !ledger.hasWork(to));
  for (const rename of due) {
    const transaction = new Transaction(ledger);
    renameInLedger(transaction, rename, rename.from.name);
    transaction.apply();
  }
  if (due.length === 0) return deployment;
  rehashDefinitions(ledger, [...pipeline.graph.values()]);
  return foreseen;
}
