// Before each command, an environment's ledger is brought in line with the file and with its base.

import { present } from "../errors.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { notesAbout } from "../ledger/notes.ts";
import type { Entry } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import { LedgerStore } from "../ledger/store.ts";
import { Transaction } from "../ledger/transaction.ts";
import { definitionsInUse, keepsHistory, shapeOf } from "../plan/edits.ts";
import type { Pipeline, Step } from "../project/step.ts";
import { asksOtherwise } from "../sources/asking.ts";
import { savesInput } from "../sources/owners/ownership.ts";
import type { Deployment } from "../tables/deployment.ts";
import { TableStore } from "../tables/store.ts";
import type { Access, Connection } from "../warehouses/warehouse.ts";
import { forgetAnswers, isOvertaken, seenNote } from "./answers.ts";
import { borrow, isBorrowedAsItIs, markReplaced, stampBeneath } from "./borrow.ts";
import { withInputs } from "./steps.ts";

/** An edit that would hold only from now on must show in an environment too, so there the step begins again. So it does for a new request. */
function beginsAgain(step: Step, ledger: Ledger): boolean {
  const isBuiltOtherwise = definitionsInUse(ledger, step.id).some((each) => each !== step.definition);
  return (keepsHistory(step) && isBuiltOtherwise) || (savesInput(step) && asksOtherwise(step, ledger));
}

/** The steps that a pipeline's ledger has in another way than they are wanted now. */
function outOfPlace({ name, graph }: Pipeline, ledger: Ledger, mayDrop: boolean): StepId[] {
  return [...ledger.records].flatMap(([id, { shape }]) => {
    const step = graph.get(id);
    if (id.pipeline !== name || id.isRebuild) return [];
    return step === undefined ||
      step.isBorrowed !== shape.isBorrowed ||
      (mayDrop && !step.isBorrowed && beginsAgain(step, ledger))
      ? id
      : [];
  });
}

/** The input that the base has given up waiting for will not come here either. */
function skipsOwed({ id, grid, source }: Step, base: Ledger, own: Ledger): Entry[] {
  const isOwed = (entry: Entry): boolean =>
    entry.state === "skipped" && grid.has(entry) && own.entry(id, entry.startMs) === undefined;
  return source === undefined ? [] : [...base.entriesOf(id).loose.values()].filter(isOwed);
}

async function follow(
  deployment: Deployment,
  base: Deployment,
  borrowed: readonly Step[],
  { write, signal }: Access,
): Promise<boolean> {
  const { pipeline, warehouse, store } = deployment;
  const ledger = await warehouse.use({ write: false, signal }, (connection) => store.refresh(connection));
  const own = [...pipeline.graph.values()].filter(({ id, isBorrowed }) => id.pipeline === pipeline.name && !isBorrowed);
  const overtaken: StepId[] = [];
  for (const step of own) if (await isOvertaken(deployment, base, step)) overtaken.push(step.id);
  const misplacedIn = (each: Ledger): StepId[] => [...new Set([...outOfPlace(pipeline, each, write), ...overtaken])];
  const misplaced = misplacedIn(ledger);
  const fresh = write ? own.filter(({ id }) => misplaced.includes(id) || !ledger.records.has(id)) : [];
  for (const step of fresh.filter(savesInput)) await forgetAnswers(deployment, step);
  const seen = (write ? own.filter(savesInput) : []).map(
    (step) => [seenNote(step), stampBeneath(base.store.ledger, step.id)] as const,
  );
  const isInLine =
    fresh.length + misplaced.length === 0 &&
    own.every((step) => skipsOwed(step, base.store.ledger, ledger).length === 0) &&
    seen.every(([note, stamp]) => ledger.note(note) === stamp) &&
    borrowed.every(({ id }) => isBorrowedAsItIs(base.store.ledger, ledger, id));
  if (isInLine) return false;

  const update = async (connection: Connection, transaction: Transaction): Promise<boolean> => {
    for (const id of misplacedIn(transaction)) {
      await markReplaced(transaction, id);
      for (const each of [id.rebuild, id]) {
        if (write) await new TableStore(connection, transaction).drop(each);
        transaction.forget(each);
      }
      for (const note of notesAbout(transaction, id)) transaction.setNote(note, undefined);
    }
    // So that a query can tell a table that is not built yet from one that is borrowed.
    for (const step of fresh)
      if (transaction.record(step.id) === undefined)
        transaction.setRecord(step.id, { shape: shapeOf(step), subscriptions: {} });
    for (const step of own.filter(({ id }) => transaction.record(id) !== undefined))
      for (const entry of skipsOwed(step, base.store.ledger, transaction)) transaction.put(step.id, entry);
    for (const [note, stamp] of seen) transaction.setNote(note, stamp);
    for (const { id } of borrowed) await borrow(connection, transaction, base.store.ledger, id);
    return transaction.reopened.length + overtaken.length > 0;
  };
  return warehouse.use({ write, signal }, async (connection) => {
    if (write) return store.transact(connection, (transaction) => update(connection, transaction));
    const transaction = new Transaction(ledger);
    const hasMarked = await update(connection, transaction);
    transaction.apply();
    return hasMarked;
  });
}

/**
 * `deployments` are those of all the `overlaid` pipelines. Without `write` it changes only the ledger that they have in memory.
 * Says whether it made anything stale.
 */
export async function followBase(
  deployments: readonly Deployment[],
  base: Deployment,
  access: Access,
): Promise<boolean> {
  const own = deployments.flatMap(({ pipeline }) => [...pipeline.steps.values()]);
  const needed = [...withInputs(present(deployments[0], "a pipeline").pipeline, own)];
  let hasMarked = false;
  for (const deployment of deployments) {
    const { pipeline, store } = deployment;
    const borrowed = needed.filter(({ id, isBorrowed }) => isBorrowed && id.pipeline === pipeline.name);
    const alone = { ...deployment, store: new LedgerStore(pipeline.name, [], store.cache) };
    if (await follow(alone, base, borrowed, access)) hasMarked = true;
  }
  return hasMarked;
}
