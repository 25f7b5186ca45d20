import { Relations } from "../tables/select/relations.ts";
import { selectRows } from "../tables/select/rows.ts";
import { whileReading } from "./reading.ts";
import { writeRows } from "./rows.ts";
import { inTransaction, type Outcome, type TableWriter } from "./writer.ts";

/** A `model`, or a `table` with SQL. The opening interval comes in a batch of its own. */
export const SELECT_WRITER: TableWriter = inTransaction(async (task, { cells, connection }, transaction) => {
  const { step, id } = task;
  const intervals = cells.map((cell) => cell.interval);
  const [{ rows, checksums }, unmarked] = await whileReading(task, connection, transaction, intervals, async () => {
    const rows = await selectRows(connection, new Relations(connection, transaction, task), task, intervals);
    return { rows, ...(await writeRows(connection, transaction, { step, id, intervals, rows })) };
  });
  return ({ interval }): Outcome => ({
    rows: 0,
    ...unmarked,
    ...checksums.get(interval.startMs),
    warnings: rows?.warnings.get(interval.startMs),
    isVacant: rows === undefined || undefined,
  });
});
