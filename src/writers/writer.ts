import type { Ledger } from "../ledger/ledger.ts";
import type { Built } from "../ledger/records.ts";
import type { Transaction } from "../ledger/transaction.ts";
import type { Cell } from "../plan/planner.ts";
import type { Step } from "../project/step.ts";
import type { Deployment } from "../tables/deployment.ts";
import type { TaskContext } from "../tables/task-context.ts";
import type { Interval } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";

/** What became of one interval. */
export interface Outcome extends Omit<Built, "definition"> {
  /** Part of the work failed. The rest is committed, and the interval is failed. */
  readonly fault?: Error | undefined;
  /** For the attempt's log. */
  readonly log?: string | undefined;
}

/** Changes tables in a transaction that other tasks may share, and gives each interval's outcome. */
export type Write = (transaction: Transaction) => Promise<(cell: Cell) => Outcome | "given up">;

/** Some intervals of one step, on their way to a commit. */
export interface Batch {
  readonly cells: readonly Cell[];
  readonly connection: Connection;
  /** As the task sees it: with the writes of the tasks before it, if it prepares inside their transaction. */
  readonly ledger: Ledger;
  /** If anything fails, the batch is done again in a transaction of its own, so a statement may be run on a chance. */
  readonly isRetriedAlone?: boolean;
}

/** Does a step's work in the warehouse. */
export interface TableWriter {
  /** Does what needs no lock, and hands the rest to `commit`. What it has readied lasts until that returns. */
  prepare(task: TaskContext, batch: Batch, commit: (write: Write) => Promise<void>): Promise<void>;
}

/** Does a step's work outside the warehouse, holding nothing. The engine claims the interval first, and records it last. */
export interface Effect {
  perform(task: TaskContext, interval: Interval): Promise<Outcome>;
  /** What it would do now, in words. */
  describeDue?(task: TaskContext): Promise<string>;
  /** Drops from what it keeps outside the warehouse all that it no longer needs, such as the keys that it has deleted. */
  forgetDone?(task: TaskContext): Promise<void>;
  /** Called as a run begins, to mark what it owes for reasons that lie outside the ledger. */
  markOwed?(deployment: Deployment, step: Step, isRebuildAsked: boolean): Promise<void>;
}

export function writerOf(step: Step): TableWriter | Effect {
  return step.writer as TableWriter | Effect;
}

/** A writer that does all its work inside the transaction, in its step's zone. */
export function inTransaction(
  write: (task: TaskContext, batch: Batch, transaction: Transaction) => ReturnType<Write>,
): TableWriter {
  return {
    async prepare(task, batch, commit): Promise<void> {
      await batch.connection.setZone(task.step.grid.zone.name);
      await commit((transaction) => write(task, batch, transaction));
    },
  };
}
