import { ranCause } from "../../ledger/causes.ts";
import type { Entry } from "../../ledger/records.ts";
import { type StepId, storedName } from "../../ledger/step-id.ts";
import type { LedgerStore } from "../../ledger/store.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import type { Cell } from "../../plan/planner.ts";
import { changeOfIntervals } from "../../reads/marks.ts";
import { markReaders, subscribersOf } from "../../reads/subscribers.ts";
import { type Deployment, transact } from "../../tables/deployment.ts";
import type { Effect, Outcome } from "../../writers/writer.ts";
import { commitAlone, currentEntry, type TaskAttempt } from "./results.ts";

/** A command that is stopping cannot wait long for the warehouse. */
const RELEASE_WITHIN_MS = 500;

/** The claims whose work is going on. Runs that share a store must not release each other's. */
const inHand = new WeakMap<LedgerStore, Set<string>>();

function claimKey(id: StepId, startMs: number): string {
  return `${storedName(id)} ${startMs}`;
}

/**
 * For work whose effect is outside the warehouse: claims the intervals, does the work while holding nothing, and
 * records it last. A crash in between leaves a claim that nobody holds, and the work is done again.
 */
export async function claimAndCommit(task: TaskAttempt, cells: readonly Cell[], effect: Effect): Promise<void> {
  const held = inHand.get(task.store) ?? new Set<string>();
  inHand.set(task.store, held);
  const keys = cells.map(({ interval }) => claimKey(task.id, interval.startMs));
  for (const key of keys) held.add(key);
  try {
    await underClaim(task, cells, effect);
  } finally {
    for (const key of keys) held.delete(key);
  }
}

async function underClaim(task: TaskAttempt, cells: readonly Cell[], effect: Effect): Promise<void> {
  const { warehouse, signal, id, step } = task;
  const claim = async (transaction: Transaction): Promise<void> => {
    for (const cell of cells) {
      const { attempts = 0, built } = currentEntry(task, transaction, cell) ?? cell.entry ?? {};
      transaction.put(id, {
        ...cell.interval,
        state: "running",
        attempts,
        built,
        atMs: task.clock(),
        owner: warehouse.owner,
      });
    }
  };
  await transact(task, claim, signal);
  const outcomes = new Map<Cell, Outcome>();
  for (const cell of cells) outcomes.set(cell, await effect.perform(task, cell.interval));
  // Finished work is recorded even if a cancellation has come since.
  await warehouse.use({ write: true }, (connection) =>
    commitAlone(task, connection, cells, async (transaction) => {
      const changed = cells.filter((cell) => {
        const hash = outcomes.get(cell)?.files?.[0]?.hash;
        return hash === undefined || hash !== cell.entry?.built?.files?.[0]?.hash;
      });
      const causes = changed.map(({ interval }) => ranCause(step.name, interval));
      await markReaders(transaction, subscribersOf(transaction, id), changeOfIntervals(causes));
      return (cell): Outcome => outcomes.get(cell) as Outcome;
    }),
  );
}

/** After a cancellation this process may live on, and its claims must not look alive to others. Says whether none is left. */
export async function releaseClaims(deployment: Deployment): Promise<boolean> {
  const { warehouse, store } = deployment;
  const claims = (): [StepId, Entry][] =>
    [...store.ledger.entries].flatMap(([id, { loose }]) =>
      [...loose.values()]
        .filter(
          ({ owner, startMs }) =>
            id.pipeline === store.own.pipeline &&
            owner === warehouse.owner &&
            !inHand.get(store)?.has(claimKey(id, startMs)),
        )
        .map((entry): [StepId, Entry] => [id, entry]),
    );
  if (claims().length === 0) return true;
  const release = async (transaction: Transaction): Promise<void> => {
    for (const [id, entry] of claims()) transaction.put(id, { ...entry, owner: undefined });
  };
  return transact(deployment, release, AbortSignal.timeout(RELEASE_WITHIN_MS)).then(
    () => true,
    () => false,
  );
}
