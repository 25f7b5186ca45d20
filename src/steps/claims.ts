import type { Entry } from "../plan/ledger.ts";
import { marksByInterval, ranCause, watchersOf } from "../plan/marks.ts";
import type { Cell } from "../plan/survey.ts";
import { applyMarks } from "../warehouse/changes.ts";
import type { LedgerEdit } from "../warehouse/ledger-store.ts";
import type { Outcome } from "./commit.ts";
import { commit, currentEntry } from "./commit.ts";
import type { Engine } from "./engine.ts";
import { editLedger } from "./engine.ts";
import type { Job } from "./job.ts";

/**
 * For work whose effect is outside the warehouse: claims the intervals, does the work while holding nothing, and
 * records it last. A crash in between leaves a claim that nobody holds, and the work is done again.
 */
export async function claimAndCommit(
  job: Job,
  cells: readonly Cell[],
  work: (cell: Cell) => Promise<Outcome>,
): Promise<void> {
  const { warehouse, signal, key, step } = job;
  const claim = async (edit: LedgerEdit): Promise<void> => {
    for (const cell of cells) {
      const { attempts = 0, built } = currentEntry(job, edit, cell) ?? cell.entry ?? {};
      edit.put(key, { ...cell.interval, state: "running", attempts, built, atMs: job.clock(), owner: warehouse.owner });
    }
  };
  await editLedger(job, claim, signal);
  const outcomes = new Map<Cell, Outcome>();
  for (const cell of cells) outcomes.set(cell, await work(cell));
  // Finished work is recorded even if a cancellation has come since.
  await warehouse.use({ write: true }, (connection) =>
    commit(job, connection, cells, async (edit) => {
      const changed = cells.filter((cell) => {
        const hash = outcomes.get(cell)?.files?.[0]?.hash;
        return hash === undefined || hash !== cell.entry?.built?.files?.[0]?.hash;
      });
      const causes = changed.map(({ interval }) => ranCause(step.name, interval));
      for (const watcher of watchersOf(edit.ledger, key)) applyMarks(edit, marksByInterval(watcher, causes));
      return (cell): Outcome => outcomes.get(cell) as Outcome;
    }),
  );
}

/** After a cancellation this process may live on, and its claims must not look alive to others. */
export async function releaseClaims(engine: Engine): Promise<void> {
  const { warehouse, store } = engine;
  const claimsIn = (key: string): Entry[] =>
    [...store.ledger.entriesOf(key).values()].filter(({ owner }) => owner === warehouse.owner);
  const keys = [...store.ledger.entries.keys()].filter((key) => claimsIn(key).length > 0);
  if (keys.length === 0) return;
  const release = async (edit: LedgerEdit): Promise<void> => {
    for (const key of keys) for (const entry of claimsIn(key)) edit.put(key, { ...entry, owner: undefined });
  };
  await editLedger(engine, release, AbortSignal.timeout(500));
}
