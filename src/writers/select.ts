import { Relations } from "../tables/select/relations.ts";
import { selectRows } from "../tables/select/rows.ts";
import { trackJoins } from "./incremental/joins.ts";
import { refuseUnknownPast, whileReading } from "./reading.ts";
import { writeRows } from "./rows.ts";
import { dumpsAmong } from "./snapshot/evidence.ts";
import { refuseSpanningKeys } from "./spans.ts";
import { inTransaction, type Outcome, type TableWriter } from "./writer.ts";

/** A `model`. The opening interval comes in a batch of its own. */
export const SELECT_WRITER: TableWriter = inTransaction(async (task, { cells, connection }, transaction) => {
  const { step, id, allowLoss } = task;
  const intervals = cells.map((cell) => cell.interval);
  const dumps = step.keying?.isSnapshot && (await dumpsAmong(connection, transaction, task, intervals));
  const [{ rows, checksums }, unmarked] = await whileReading(task, connection, transaction, intervals, async () => {
    const rows = await selectRows(connection, new Relations(connection, transaction, task), task, intervals);
    if (rows !== undefined) refuseUnknownPast(transaction, task, intervals);
    return { rows, ...(await writeRows(connection, transaction, { step, id, intervals, rows, dumps, allowLoss })) };
  });
  await refuseSpanningKeys(connection, transaction, task, intervals);
  if (rows !== undefined) await trackJoins(connection, transaction, task);
  return ({ interval }): Outcome => ({
    rows: 0,
    ...unmarked,
    ...checksums.get(interval.startMs),
    warnings: rows?.warnings.get(interval.startMs),
    isEmptyDump: (dumps?.has(interval.startMs) && !checksums.has(interval.startMs)) || undefined,
    isVacant: rows === undefined || undefined,
  });
});
