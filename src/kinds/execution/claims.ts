import { ranCause } from "../../ledger/causes.ts";
import type { LedgerEdit } from "../../ledger/edit.ts";
import type { Entry } from "../../ledger/records.ts";
import type { StepId } from "../../ledger/step-id.ts";
import type { Cell } from "../../plan/planner.ts";
import { changeOfIntervals } from "../../reads/marks.ts";
import { markReaders, subscribersOf } from "../../reads/subscribers.ts";
import { type Deployment, editLedger } from "../../tables/deployment.ts";
import { commit, currentEntry, type Outcome } from "./commit.ts";
import type { Execution } from "./execution.ts";

/**
 * For work whose effect is outside the warehouse: claims the intervals, does the work while holding nothing, and
 * records it last. A crash in between leaves a claim that nobody holds, and the work is done again.
 */
export async function claimAndCommit(
  execution: Execution,
  cells: readonly Cell[],
  work: (cell: Cell) => Promise<Outcome>,
): Promise<void> {
  const { warehouse, signal, id, step } = execution;
  const claim = async (edit: LedgerEdit): Promise<void> => {
    for (const cell of cells) {
      const { attempts = 0, built } = currentEntry(execution, edit, cell) ?? cell.entry ?? {};
      edit.put(id, {
        ...cell.interval,
        state: "running",
        attempts,
        built,
        atMs: execution.clock(),
        owner: warehouse.owner,
      });
    }
  };
  await editLedger(execution, claim, signal);
  const outcomes = new Map<Cell, Outcome>();
  for (const cell of cells) outcomes.set(cell, await work(cell));
  // Finished work is recorded even if a cancellation has come since.
  await warehouse.use({ write: true }, (connection) =>
    commit(execution, connection, cells, async (edit) => {
      const changed = cells.filter((cell) => {
        const hash = outcomes.get(cell)?.files?.[0]?.hash;
        return hash === undefined || hash !== cell.entry?.built?.files?.[0]?.hash;
      });
      const causes = changed.map(({ interval }) => ranCause(step.name, interval));
      await markReaders(edit, subscribersOf(edit.ledger, id), changeOfIntervals(causes));
      return (cell): Outcome => outcomes.get(cell) as Outcome;
    }),
  );
}

/** After a cancellation this process may live on, and its claims must not look alive to others. */
export async function releaseClaims(deployment: Deployment): Promise<void> {
  const { warehouse, store } = deployment;
  const claimsIn = (id: StepId): Entry[] =>
    [...store.ledger.entriesOf(id).loose.values()].filter(({ owner }) => owner === warehouse.owner);
  const keys = [...store.ledger.entries.keys()].filter(
    (id) => id.pipeline === deployment.pipeline.name && claimsIn(id).length > 0,
  );
  if (keys.length === 0) return;
  const release = async (edit: LedgerEdit): Promise<void> => {
    for (const id of keys) for (const entry of claimsIn(id)) edit.put(id, { ...entry, owner: undefined });
  };
  await editLedger(deployment, release, AbortSignal.timeout(500));
}
