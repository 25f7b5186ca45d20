// Before each command, an environment's ledger is brought in line with the file and with its base.

import { rmSync } from "node:fs";
import type { Ledger } from "../ledger/ledger.ts";
import { notesAbout } from "../ledger/notes.ts";
import type { StepId } from "../ledger/step-id.ts";
import { LedgerStore } from "../ledger/store.ts";
import { Transaction } from "../ledger/transaction.ts";
import { definitionsInUse, shapeOf } from "../plan/edits.ts";
import { hasInput, type Pipeline, type Step } from "../project/step.ts";
import { sandboxFolderOf } from "../sources/owners/folders.ts";
import { sourceOf } from "../sources/source.ts";
import type { Deployment } from "../tables/deployment.ts";
import { TableStore } from "../tables/store.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { borrow, isBorrowedAsItIs, markReplaced } from "./borrow.ts";
import { asksOtherwise, keepsHistory, withInputs } from "./steps.ts";

function keepsRecord(step: Step): boolean {
  return hasInput(step) && sourceOf(step).keepsRecord === true;
}

/** An edit that would hold only from now on must show in an environment too, so there the step begins again. */
function beginsAgain(step: Step, ledger: Ledger): boolean {
  const isBuiltOtherwise = definitionsInUse(ledger, step.id).some((each) => each !== step.definition);
  return (keepsHistory(step) && isBuiltOtherwise) || (keepsRecord(step) && asksOtherwise(step, ledger));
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

/**
 * `deployments` are those of all the `overlaid` pipelines. Without `write` it changes only the ledger that they have in memory.
 * Says whether it made anything stale.
 */
export async function followBase(
  deployments: readonly Deployment[],
  base: Ledger,
  { write, signal }: { readonly write: boolean; readonly signal?: AbortSignal | undefined },
): Promise<boolean> {
  let hasMarked = false;
  const own = deployments.flatMap(({ pipeline }) => [...pipeline.steps.values()]);
  let needed: Step[] | undefined;
  for (const {
    pipeline,
    warehouse,
    store: { cache },
  } of deployments) {
    needed ??= [...withInputs(pipeline, own)];
    const store = new LedgerStore(pipeline.name, [], cache);
    const borrowed = needed.filter(({ id, isBorrowed }) => isBorrowed && id.pipeline === pipeline.name);
    const ledger = await warehouse.use({ write: false, signal }, (connection) => store.refresh(connection));
    const misplaced = outOfPlace(pipeline, ledger, write);
    // Its record of reads answers whatever it last asked.
    for (const step of write ? [...pipeline.steps.values()].filter(keepsRecord) : [])
      if (misplaced.includes(step.id) || ledger.record(step.id) === undefined)
        rmSync(await sandboxFolderOf(pipeline, step.name, warehouse), { recursive: true, force: true });
    const hasNew = write && [...pipeline.steps.values()].some(({ id }) => !ledger.records.has(id));
    if (!hasNew && misplaced.length === 0 && borrowed.every(({ id }) => isBorrowedAsItIs(base, ledger, id))) continue;

    const update = async (connection: Connection, transaction: Transaction): Promise<void> => {
      for (const id of outOfPlace(pipeline, transaction, write)) {
        await markReplaced(transaction, id);
        for (const each of [id.rebuild, id]) {
          if (write) await new TableStore(connection, transaction).drop(each);
          transaction.forget(each);
        }
        for (const note of notesAbout(transaction, id)) transaction.setNote(note, undefined);
      }
      // So that a query can tell a table that is not built yet from one that is borrowed.
      for (const step of write ? pipeline.steps.values() : [])
        if (transaction.record(step.id) === undefined)
          transaction.setRecord(step.id, { shape: shapeOf(step), subscriptions: {} });
      for (const { id } of borrowed) await borrow(connection, transaction, base, id);
      hasMarked ||= transaction.reopened.length > 0;
    };
    await warehouse.use({ write, signal }, async (connection) => {
      if (write) return store.transact(connection, (transaction) => update(connection, transaction));
      const transaction = new Transaction(ledger);
      await update(connection, transaction);
      transaction.apply();
    });
  }
  return hasMarked;
}
