import { ranCause } from "../ledger/causes.ts";
import type { Transaction } from "../ledger/transaction.ts";
import { dueCount } from "../plan/due.ts";
import type { Pipeline, Step } from "../project/step.ts";
import { directRead } from "../reads/direct.ts";
import { changeOfIntervals } from "../reads/marks.ts";
import { markReaders, subscribersOf } from "../reads/subscribers.ts";
import { sameColumns } from "../sql/columns.ts";
import { runChecks } from "../tables/select/checks.ts";
import { Relations, sqlOf } from "../tables/select/relations.ts";
import { TableStore } from "../tables/store.ts";
import { ALL_TIME, OPENING_MS } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { whileReading } from "./reading.ts";
import { inTransaction, type Outcome, type TableWriter } from "./writer.ts";

/** It runs again whenever an input changes, and that is how the change reaches its own readers. */
export const VIEW_WRITER: TableWriter = inTransaction(async (task, { connection }, transaction) => {
  const { step, id } = task;
  const relations = new Relations(connection, transaction, task);
  const select = relations.render(sqlOf(step), ALL_TIME);
  const [before, { built, atMs = 0 } = {}] = [transaction.record(id), transaction.entry(id, OPENING_MS)];
  const [warnings, { watched, readsClock: callsClock }] = await whileReading(
    task,
    connection,
    transaction,
    [ALL_TIME],
    async () => {
      await new TableStore(connection, transaction).putView(id, select);
      return runChecks(connection, relations, step, ALL_TIME, select);
    },
  );
  const change = changeOfIntervals([{ ...ranCause(step.name, ALL_TIME), kind: "rows", isRough: true }]);
  const readsClock = callsClock || step.sql?.facts.readsClock || undefined;
  const isPassedOn =
    !(readsClock && dueCount(step, atMs) < dueCount(step, task.nowMs)) &&
    built?.definition === step.definition &&
    before?.select === select &&
    sameColumns(before.columns ?? [], transaction.record(id)?.columns ?? []) &&
    JSON.stringify(built.watched) === JSON.stringify(watched) &&
    step.reads.every(({ how }) => how !== directRead.how);
  await markReaders(transaction, subscribersOf(transaction, id), { ...change, isPassedOn });
  return (): Outcome => ({ rows: 0, warnings, watched, readsClock });
});

/** A view names the tables that it reads, so it is made again where they lie elsewhere. */
export function remakeView(
  connection: Connection,
  transaction: Transaction,
  pipeline: Pipeline,
  step: Step,
): Promise<void> {
  const relations = new Relations(connection, transaction, { pipeline, step, id: step.id });
  return new TableStore(connection, transaction).putView(step.id, relations.render(sqlOf(step), ALL_TIME));
}
