import { present } from "../errors.ts";
import { rebuiltCause } from "../ledger/causes.ts";
import { passOnRoots } from "../ledger/roots.ts";
import type { StepId } from "../ledger/step-id.ts";
import type { Transaction } from "../ledger/transaction.ts";
import { rootsOfRebuild } from "../plan/roots.ts";
import type { Rename } from "../project/renames.ts";
import type { Step } from "../project/step.ts";
import { markEach } from "../reads/marks.ts";
import type { ChangeSet } from "../reads/read.ts";
import { breakChecksOver, markReaders, subscribersOf } from "../reads/subscribers.ts";
import type { Column } from "../sql/column.ts";
import { sameColumns } from "../sql/columns.ts";
import { ALL_TIME } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { commentOn, createTable, designsOf, dropTable, moveTable, ROLES, renameTable } from "./ddl.ts";
import { catalogName, type Target } from "./names.ts";
import { reshapeTables } from "./reshape.ts";
import { stageSelects } from "./staged.ts";
import { swapIn } from "./swap.ts";

/**
 * Makes, alters, swaps and drops steps' tables, on any engine; `writers/` changes their rows. It works inside one transaction, so a table, its
 * record and the marks on its readers commit together.
 */
export class TableStore {
  private readonly connection: Connection;
  private readonly transaction: Transaction;

  constructor(connection: Connection, transaction: Transaction) {
    this.connection = connection;
    this.transaction = transaction;
  }

  /** Creates the tables, or gives them other columns and keeps their rows. Readers see the columns in this order. */
  async reshape(target: Target, columns: readonly Column[]): Promise<void> {
    await reshapeTables(this.connection, this.transaction, target, columns);
  }

  /** Makes or changes the view of a `view` step. */
  async putView(id: StepId, select: string): Promise<void> {
    const { connection, transaction } = this;
    const { columns } = await stageSelects(connection, [[ALL_TIME, select]], "no rows");
    const old = present(transaction.record(id), "the step's record");
    const record = { ...old, columns, select };
    const design = present(designsOf(connection, id, record).main, "the view's design");
    // They would be taken for a user's, which other columns must not cost. The end of the run puts them back.
    if (old.declared !== undefined && !sameColumns(old.columns ?? [], columns))
      for (const { table, column } of await connection.catalog.comments())
        if (catalogName(table) === catalogName(design.table) && old.declared.comments.includes(column))
          await commentOn(connection, design, column);
    await createTable(connection, design);
    transaction.setRecord(id, record);
  }

  /** Puts a rebuild's rows, record and entries in place of the step's own, and reopens what read a row that changed. */
  async swap(step: Step, isIntact: boolean): Promise<ChangeSet> {
    const { connection, transaction } = this;
    const marksBefore = transaction.reopened.length;
    const change = await swapIn(connection, transaction, step, isIntact);
    await markReaders(
      transaction,
      subscribersOf(transaction, step.id).filter(({ read }) => !read.isOwnPast),
      change,
    );
    this.markViewsOf(step.id);
    passOnRoots(transaction, transaction.reopened.slice(marksBefore), rootsOfRebuild(transaction, step));
    const next = present(transaction.record(step.id.rebuild), "the rebuild's record");
    const { undeclared, declared, expiry, erasedBy } = transaction.record(step.id) ?? {};
    const entries = transaction.entriesOf(step.id.rebuild).values();
    transaction.forget(step.id);
    transaction.forget(step.id.rebuild);
    transaction.setRecord(step.id, { ...next, undeclared, declared, expiry, erasedBy });
    for (const entry of entries) transaction.put(step.id, entry);
    return change;
  }

  /** Puts a step's tables in the schema that it now names. Their rows stay, so nothing is redone. */
  async move({ id, schema = "" }: Step): Promise<void> {
    const { connection, transaction } = this;
    const record = present(transaction.record(id), "the step's record");
    const moved = { ...record, shape: { ...record.shape, schema } };
    const [from, to] = [designsOf(connection, id, record), designsOf(connection, id, moved)];
    for (const role of ROLES) {
      const [old, next] = [from[role], to[role]];
      if (old === undefined || next === undefined || old.table === next.table) continue;
      await moveTable(connection, old, next);
      await this.rewriteViewsOf(id, old.table, next.table);
    }
    transaction.setRecord(id, moved);
    this.markViewsOf(id);
  }

  /** Gives a step's tables the names of another id, and has the views that read them follow. Its record must still be the old id's. */
  async rename({ from, to }: Rename): Promise<void> {
    const { connection, transaction } = this;
    const record = present(transaction.record(from), "the step's record");
    const [old, next] = [designsOf(connection, from, record), designsOf(connection, to, record)];
    for (const role of ROLES) {
      const [design, table] = [old[role], next[role]?.table];
      if (design === undefined || table === undefined) continue;
      await renameTable(connection, design, table);
      await this.rewriteViewsOf(from, design.table, table);
    }
  }

  /** Drops the tables that are filed under an id, with their record. */
  async drop(id: StepId): Promise<void> {
    breakChecksOver(this.transaction, id);
    const record = this.transaction.record(id);
    if (record === undefined) return;
    for (const design of record.shape.isBorrowed ? [] : Object.values(designsOf(this.connection, id, record)))
      if (design) await dropTable(this.connection, design);
    this.transaction.setRecord(id, undefined);
  }

  /** Has the views that read a step say one thing in place of another. */
  async rewriteViewsOf(upstream: StepId, old: string, next: string): Promise<void> {
    for (const { id } of subscribersOf(this.transaction, upstream)) {
      const select = this.transaction.record(id)?.select;
      if (select?.includes(old))
        await this.putView(
          id,
          select.replaceAll(old, () => next),
        );
    }
  }

  /** A view names the tables that it reads, so it must be made again when one may have moved, even with the same rows. */
  private markViewsOf(id: StepId): void {
    for (const each of subscribersOf(this.transaction, id))
      if (this.transaction.record(each.id)?.shape.holds === "view")
        this.transaction.mark(markEach(each, () => [{ ...rebuiltCause(id.name), pipeline: each.read.pipeline }]));
  }
}
