import { present } from "../errors.ts";
import type { Transaction } from "../ledger/transaction.ts";
import { withoutErased } from "../lifecycle/erased-rows.ts";
import { LifecycleRecord } from "../lifecycle/record.ts";
import { sealAt } from "../plan/fates.ts";
import { Relations } from "../tables/select/relations.ts";
import { selectRows } from "../tables/select/rows.ts";
import type { StagedRows } from "../tables/staged.ts";
import type { TaskContext } from "../tables/task-context.ts";
import type { Interval } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { trackJoins } from "./incremental/joins.ts";
import { refuseUnknownPast, whileReading } from "./reading.ts";
import { writeRows } from "./rows.ts";
import { loadSealed } from "./sealed.ts";
import { dumpsAmong } from "./snapshot/evidence.ts";
import { refuseSpanningKeys } from "./spans.ts";
import { inTransaction, type Outcome, type TableWriter } from "./writer.ts";

async function writeSelected(
  task: TaskContext,
  connection: Connection,
  transaction: Transaction,
  intervals: readonly Interval[],
): Promise<(interval: Interval) => Outcome> {
  const { step, id, allowLoss } = task;
  const dumps = step.keying?.isSnapshot && (await dumpsAmong(connection, transaction, task, intervals));
  const [{ rows, checksums }, unmarked] = await whileReading(task, connection, transaction, intervals, async () => {
    const sift = (staged: StagedRows): Promise<StagedRows> => withoutErased(connection, step, staged);
    const rows = await selectRows(connection, new Relations(connection, transaction, task), task, intervals, sift);
    if (rows !== undefined) refuseUnknownPast(transaction, task, intervals);
    return { rows, ...(await writeRows(connection, transaction, { step, id, intervals, rows, dumps, allowLoss })) };
  });
  await refuseSpanningKeys(connection, transaction, task, intervals);
  if (rows !== undefined) await trackJoins(connection, transaction, task);
  return ({ startMs }): Outcome => ({
    rows: 0,
    ...unmarked,
    ...checksums.get(startMs),
    ...rows?.erased?.get(startMs),
    warnings: rows?.warnings.get(startMs),
    isEmptyDump: (dumps?.has(startMs) && !checksums.has(startMs)) || undefined,
    isVacant: rows === undefined || undefined,
  });
}

/** A `model`. The opening interval comes in a batch of its own. */
export const SELECT_WRITER: TableWriter = inTransaction(async (task, { cells, connection }, transaction) => {
  // It is read under the lock, since another command may have sealed an interval after this one planned.
  const record = await (await LifecycleRecord.of(task.step.pipeline)).demandWhole(transaction);
  const intervals = cells.map((cell) => cell.interval);
  const seals = intervals.flatMap((interval) => sealAt(record.fateOf(task.step), interval) ?? []);
  const sealed = await loadSealed(task, connection, transaction, record, seals);
  const open = intervals.filter(({ startMs }) => !sealed.has(startMs));
  const selected = open.length === 0 ? undefined : await writeSelected(task, connection, transaction, open);
  return ({ interval }): Outcome =>
    present(sealed.get(interval.startMs) ?? selected?.(interval), "the interval's outcome");
});
