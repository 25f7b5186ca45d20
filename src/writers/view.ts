import { ranCause } from "../ledger/causes.ts";
import { changeOfIntervals } from "../reads/marks.ts";
import { markReaders, subscribersOf } from "../reads/subscribers.ts";
import { runChecks } from "../tables/select/checks.ts";
import { Relations, sqlOf } from "../tables/select/relations.ts";
import { TableStore } from "../tables/store.ts";
import { ALL_TIME } from "../time/interval.ts";
import { whileReading } from "./reading.ts";
import { inTransaction, type Outcome, type TableWriter } from "./writer.ts";

/** It runs again whenever an input changes, and that is how the change reaches its own readers. */
export const VIEW_WRITER: TableWriter = inTransaction(async (task, { connection }, transaction) => {
  const { step, id } = task;
  const relations = new Relations(connection, transaction, task);
  const select = relations.render(sqlOf(step), ALL_TIME);
  const [warnings, { watched }] = await whileReading(task, connection, transaction, [ALL_TIME], async () => {
    await new TableStore(connection, transaction).putView(id, select);
    return runChecks(connection, relations, step, ALL_TIME, select);
  });
  const change = changeOfIntervals([{ ...ranCause(step.name, ALL_TIME), kind: "rows", isRough: true }]);
  await markReaders(transaction, subscribersOf(transaction, id), change);
  return (): Outcome => ({ rows: 0, warnings, watched });
});
