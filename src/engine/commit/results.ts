import { describeFault } from "../../faults.ts";
import { type Attempt, type Built, type Entry, GIVEN_UP } from "../../ledger/records.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import type { Cell } from "../../plan/planner.ts";
import { transact } from "../../tables/deployment.ts";
import type { Execution } from "../../tables/task-context.ts";
import type { Connection } from "../../warehouses/warehouse.ts";

/** Another command got to an interval first, so the plan for it must be made again. */
export class Superseded extends Error {}

export interface Outcome extends Omit<Built, "definition"> {
  /** Part of the work failed. The rest is committed, and the interval is failed. */
  readonly fault?: Error | undefined;
}

/** The fence: nothing may be committed for an interval that has moved on since it was planned. */
export function currentEntry(execution: Execution, transaction: Transaction, cell: Cell): Entry | undefined {
  const entry = transaction.entry(execution.id, cell.interval.startMs);
  const isRedefined = transaction.record(execution.id)?.subscriptions[execution.step.definition] === undefined;
  const claimant = entry?.state === "running" && entry.owner !== execution.warehouse.owner ? entry.owner : undefined;
  const isTaken = claimant !== undefined && claimant !== cell.entry?.owner;
  if (isRedefined || isTaken || (entry !== undefined && entry.attempts !== (cell.entry?.attempts ?? 0)))
    throw new Superseded();
  return entry;
}

function attemptOf(execution: Execution, cell: Cell, entry: Entry, state: Attempt["state"]): Attempt {
  const { startMs, endMs, attempts, atMs } = entry;
  const tookMs = Math.round(performance.now() - execution.startedMs);
  return {
    step: execution.step.name,
    startMs,
    endMs,
    attempt: attempts,
    state,
    atMs,
    tookMs,
    output: execution.output.text ?? execution.earlierOutput(cell),
  };
}

/** Runs `work` and records its intervals as done, in one transaction. An outcome's `fault` is thrown after the commit. */
export async function commit(
  execution: Execution,
  connection: Connection,
  cells: readonly Cell[],
  work: (transaction: Transaction) => Promise<(cell: Cell) => Outcome | "given up">,
): Promise<void> {
  let partialFault: Error | undefined;
  await execution.store.transact(connection, async (transaction) => {
    const before = cells.map((cell) => currentEntry(execution, transaction, cell));
    const outcomeOf = await work(transaction);
    for (const [at, cell] of cells.entries()) {
      const outcome = outcomeOf(cell);
      const base = {
        ...cell.interval,
        attempts: (cell.entry?.attempts ?? 0) + 1,
        atMs: execution.clock(),
      };
      // A claim clears an entry's marks. Any that it has now came while the work ran, so the interval stays stale.
      const causes = before[at]?.owner === execution.warehouse.owner ? before[at]?.causes : undefined;
      let entry: Entry = { ...base, state: "skipped", note: GIVEN_UP };
      let error: string | undefined;
      if (outcome !== "given up") {
        const { fault, ...rest } = outcome;
        const built = { definition: execution.step.definition, ...rest };
        partialFault ??= fault;
        error = fault && describeFault(fault);
        entry = { ...base, state: fault ? "failed" : "done", built, causes, note: error };
      }
      transaction.settle(execution.id, entry);
      if (entry.built?.isVacant !== true)
        transaction.attempts.push({
          ...attemptOf(execution, cell, entry, error === undefined ? "done" : "failed"),
          error,
        });
    }
  });
  // The attempt is on record, so the fence keeps `recordFailure` from counting it again.
  if (partialFault !== undefined) throw partialFault;
}

/** Logs a failed attempt. With `keepsState`, the interval's rows are still good, and it stays as it was. */
export async function recordFailure(
  execution: Execution,
  cell: Cell,
  error: unknown,
  keepsState: boolean,
): Promise<Entry> {
  return transact(execution, async (transaction) => {
    const before = currentEntry(execution, transaction, cell);
    const attempts = (cell.entry?.attempts ?? 0) + 1;
    const failed: Entry = {
      ...cell.interval,
      state: "failed",
      attempts,
      atMs: execution.clock(),
      built: before?.built,
      note: describeFault(error),
    };
    const entry = keepsState && before !== undefined ? { ...before, attempts, refusal: failed.note } : failed;
    transaction.settle(execution.id, entry);
    transaction.attempts.push({ ...attemptOf(execution, cell, failed, "failed"), error: failed.note });
    return entry;
  });
}
