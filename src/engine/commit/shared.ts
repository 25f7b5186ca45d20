// A commit costs more than a small step's rows do, so quick tasks share one. It changes no outcome: if anything goes wrong the
// transaction is rolled back, the rest are done again, and the task at fault runs alone, where failures are dealt with.

import { cached, sum } from "../../collections.ts";
import { codeOf } from "../../errors.ts";
import { isRemote } from "../../ingest/stores/choose.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import { filesOf } from "../../plan/planner.ts";
import { weightOf } from "../../plan/request.ts";
import type { Reopened } from "../../plan/selection.ts";
import type { IsSpent } from "../../plan/work.ts";
import { hasInput, type Step, waitsOnOutside } from "../../project/step.ts";
import { transact } from "../../tables/deployment.ts";
import type { Connection, Routines } from "../../warehouses/warehouse.ts";
import { type TableWriter, writerOf } from "../../writers/writer.ts";
import { finishTask } from "../execute/alone.ts";
import { FIRST_SIZE } from "../execute/batches.ts";
import { beginAttempt } from "../execute/executor.ts";
import { isEntered } from "../execute/stages.ts";
import type { Run } from "../run.ts";
import { batchesOfTask, type Task, type WorkBatch } from "../task.ts";
import { needsOwnCommit, type Unseen, unseenIn } from "./apart.ts";
import { applyWrite } from "./results.ts";

/** A transaction takes no more tasks once it is this old, or has this many batches: PostgreSQL holds locks for each. */
export const SHARED_COMMIT: { mostMs: number; mostBatches: number } = { mostMs: 1000, mostBatches: 50 };
const MOST_STATEMENT_MS = 2000;
const MOST_BYTES = 16 * 1024 * 1024;

/** Whether a batch is likely to be quick, so that the writes before it do not wait long for their commit. */
function isQuick({ run, step }: Task, ledger: Ledger, batch: WorkBatch): boolean {
  return (
    !ledger.record(step.id)?.isSlow &&
    batch.length < FIRST_SIZE &&
    !(batch[0].earlier instanceof Error) &&
    !batch.flatMap(filesOf).some(({ location }) => isRemote(location)) &&
    sum(batch, (cell) => weightOf(run.snapshot.pipeline, ledger, cell)) <= MOST_BYTES
  );
}

/** One transaction, and the tasks that have joined it. */
class SharedTransaction {
  /** How many tasks have nothing left to do. */
  finished = 0;
  /** For the journal, in order, once it has committed. */
  readonly reports: (() => void | Promise<void>)[] = [];
  /** The steps to blame if it fails: the one that threw, or else all that wrote. */
  readonly steps: Set<Step> = new Set();
  private batches = 0;
  private readonly begunMs = performance.now();
  private readonly done = new Map<Step, Set<number>>();
  private readonly reopened: Reopened;
  private readonly connection: Connection;
  private readonly transaction: Transaction;

  constructor(run: Run, connection: Connection, transaction: Transaction) {
    this.connection = connection;
    this.transaction = transaction;
    this.reopened = new Map([...run.selection.reopened].map(([id, starts]) => [id, new Set(starts)]));
  }

  /** Does as much of a task as there is room for. Says whether that was all of it. */
  async add(given: Task, mayJoin: (task: Task) => boolean): Promise<boolean> {
    const { transaction } = this;
    const { run, step } = given;
    const task = { ...given, selection: given.selection.following(this.reopened) };
    if (task.selection.concerns(step)) {
      if (!mayJoin(task)) return false;
      const isSpent: IsSpent = (cell) => run.isSpent(cell, this.done.get(step)?.has(cell.index) ? "done" : undefined);
      for (const batch of batchesOfTask(task, run.snapshot.plannerIn(transaction), isSpent)) {
        if (this.isFull || !isQuick(task, transaction, batch)) return false;
        await run.timing(batch, () => this.write(task, batch));
      }
    }
    this.finished++;
    this.reports.push(() => finishTask(given));
    return true;
  }

  private get isFull(): boolean {
    const { batches, transaction } = this;
    // A table that has been altered, like a view that has been replaced, is locked against its readers until the commit.
    const holdsLocks = transaction.changed.records.size > 0;
    const isOld = performance.now() - this.begunMs >= SHARED_COMMIT.mostMs;
    return batches > 0 && (holdsLocks || isOld || batches >= SHARED_COMMIT.mostBatches);
  }

  private async write(task: Task, cells: WorkBatch): Promise<void> {
    const { connection, transaction } = this;
    const { run, step, selection } = task;
    const attempt = beginAttempt(task, cells[0].earlier as Step | undefined);
    const marksBefore = transaction.reopened.length;
    this.steps.add(step);
    // The writes before it must not wait long for one that is slow after all, or that meets a lock.
    if (this.batches++ === 1) await connection.limitStatements(MOST_STATEMENT_MS);
    await (writerOf(attempt.step) as TableWriter)
      .prepare(attempt, { cells, connection, ledger: transaction, isRetriedAlone: true }, async (write) => {
        const fault = await applyWrite(attempt, transaction, cells, write);
        if (fault !== undefined) throw fault;
      })
      .catch((error: unknown) => {
        this.steps.clear();
        this.steps.add(step);
        throw error;
      });
    for (const { id, startMs } of transaction.reopened.slice(marksBefore)) selection.reopen(id, startMs);
    for (const { index } of cells) cached(this.done, step, () => new Set<number>()).add(index);
    const tookMs = performance.now() - attempt.startedMs;
    this.reports.push(() => run.reportDone(step, cells, tookMs));
  }
}

/** Commits the quick tasks of a queue together. */
export class Committer {
  /** Steps that have failed in a shared transaction. */
  private readonly loners = new Set<Step>();
  private routines: Routines | undefined;
  private unseen: Unseen | undefined;

  /** Whether a task that has been entered has a batch that may begin a shared transaction. */
  mayBegin(task: Task): boolean {
    const { snapshot, isSpent } = task.run;
    if (!this.mayShare(task, snapshot.ledger)) return false;
    const [first] = batchesOfTask(task, snapshot.planner(), isSpent);
    return first !== undefined && isQuick(task, snapshot.ledger, first);
  }

  /** Carries out the first task and as many as fit after it, in one transaction. Gives how many it finished. */
  async commit(tasks: readonly [Task, ...Task[]]): Promise<number> {
    const [first] = tasks;
    const { run } = first;
    let shared: SharedTransaction | undefined;
    const fill = async (transaction: Transaction, connection: Connection): Promise<SharedTransaction> => {
      const routines = await run.snapshot.routines(connection);
      if (routines !== this.routines) [this.routines, this.unseen] = [routines, unseenIn(routines)];
      shared = new SharedTransaction(run, connection, transaction);
      const mayJoin = (task: Task): boolean => this.mayShare(task, transaction) && isEntered(task, transaction);
      for (const task of tasks) if (task.run !== run || !(await shared.add(task, mayJoin))) break;
      return shared;
    };
    const begunMs = performance.now();
    const committed = await transact(run.snapshot.deployment, fill, first.signal).catch((error: unknown) => {
      first.signal.throwIfAborted();
      // Even a fault that ends the command must let the steps before it commit. Its own step then meets it again.
      // A server cuts off a transaction that idles while a file is slow to read, and alone that file is read before it begins.
      const isLost = codeOf(error) === "warehouse_unreachable" && performance.now() - begunMs < 2 * MOST_STATEMENT_MS;
      if (shared === undefined || isLost) throw error;
      for (const step of shared.steps.size > 0 ? shared.steps : [first.step]) this.loners.add(step);
    });
    // Another command may have changed the ledger so that not even the first task could join.
    if (committed?.reports.length === 0) this.loners.add(first.step);
    for (const report of committed?.reports ?? []) await report();
    return committed?.finished ?? 0;
  }

  private mayShare({ run, step }: Task, ledger: Ledger): boolean {
    // A trial that stops at a fault is inside a transaction already, of which no part can be rolled back.
    if (run.settings.batch !== undefined || run.policy.stopsAtFault || this.loners.has(step)) return false;
    // Tasks that shared a transaction would compute under its lock.
    if (run.snapshot.deployment.warehouse.computesUnlocked?.()) return false;
    // To end a statement at its timeout would end the others' work too.
    if (waitsOnOutside(step) || step.options.timeout !== undefined) return false;
    if (this.unseen !== undefined && needsOwnCommit(run.snapshot.pipeline.graph, step, this.unseen)) return false;
    // A step before it may make its files.
    if (hasInput(step) && step.reads.length > 0) return false;
    return !run.snapshot.rebuilds.has(step.id) && !ledger.records.has(step.id.rebuild);
  }
}
