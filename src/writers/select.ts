import { commit, type Outcome } from "../engine/commit/results.ts";
import type { Cell } from "../plan/planner.ts";
import { readUnrecorded } from "../tables/external.ts";
import { redoValues } from "../tables/per/redo.ts";
import { Relations } from "../tables/select/relations.ts";
import { selectRows } from "../tables/select/rows.ts";
import { TableStore } from "../tables/store.ts";
import type { Execution } from "../tables/task-context.ts";

/** A `model`, or a `table` with SQL. The opening interval comes in a batch of its own. */
export function runSql(execution: Execution, cells: readonly Cell[]): Promise<void> {
  return execution.warehouse.use({ write: true, signal: execution.signal }, async (connection) => {
    const { step, id } = execution;
    const intervals = cells.map((cell) => cell.interval);
    await connection.setZone(step.grid.zone.name);
    await commit(execution, connection, cells, async (transaction) => {
      const rows = await selectRows(
        connection,
        new Relations(connection, transaction, execution),
        execution,
        intervals,
      );
      const isProvisional = await readUnrecorded(connection, execution.pipeline, transaction, step);
      const { checksums } = await new TableStore(connection, transaction).replace({ step, id, intervals, rows });
      return ({ interval }): Outcome => ({
        rows: 0,
        isProvisional,
        ...checksums.get(interval.startMs),
        warnings: rows?.warnings.get(interval.startMs),
        isVacant: rows === undefined || undefined,
      });
    });
  });
}

/** A `table` with `per`. Its batches share one commit, so readers never see some values redone and others not. */
export function runPerValue(execution: Execution, cells: readonly Cell[]): Promise<void> {
  return execution.warehouse.use({ write: true, signal: execution.signal }, async (connection) => {
    await connection.setZone(execution.step.grid.zone.name);
    await commit(execution, connection, cells, async (transaction) => {
      const redone = await redoValues(connection, transaction, execution);
      const isProvisional = await readUnrecorded(connection, execution.pipeline, transaction, execution.step);
      return (): Outcome => ({ ...redone, isProvisional, valuesDue: isProvisional ? undefined : redone.valuesDue });
    });
  });
}
