import { present } from "../errors.ts";
import type { StepRecord } from "../ledger/records.ts";
import type { Transaction } from "../ledger/transaction.ts";
import { isWhole } from "../project/step.ts";
import { markColumnReaders } from "../reads/columns.ts";
import type { Column } from "../sql/column.ts";
import { sameColumns } from "../sql/columns.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { checksums, checksumsAsRecorded, digestPrefix } from "./checksums.ts";
import { alterColumns, createTable, designsOf, ROLES, refit, refuseColumnNames } from "./ddl.ts";
import { type Target, tablesOf } from "./names.ts";

/** Takes fresh digests for a table's new columns, but not of rows that were edited by hand: `audit` must still find those. */
async function keepingDigests(
  connection: Connection,
  transaction: Transaction,
  { step, id }: Target,
  next: StepRecord,
  alter: () => Promise<void>,
): Promise<void> {
  const record = present(transaction.record(id), "the step's record");
  const tables = tablesOf(connection, id, record.shape);
  const entries = transaction.entriesOf(id).values();
  await connection.setZone(step.grid.zone.name);
  const before = await checksumsAsRecorded(connection, tables, record, "true", entries);
  await alter();
  const after = await checksums(connection, tables, next, "true");
  for (const entry of entries) {
    const { built, startMs } = entry;
    const was = before.get(startMs)?.digest;
    if (built === undefined || was === undefined) continue;
    // A digest that no rows have keeps an edit by hand on record.
    const digest =
      was === built.digest
        ? after.get(startMs)?.digest
        : `${digestPrefix(connection.dialect, next.columns ?? [])}edited`;
    transaction.put(id, { ...entry, built: { ...built, digest } });
  }
}

/**
 * Creates a step's tables, or gives them these columns, and reopens the readers that this could affect. A table gains
 * columns at its end, but its record has them in this order, which is the one that readers see: a UNION goes by position.
 * `per` gives the columns of its table of due values.
 */
export async function reshapeTables(
  connection: Connection,
  transaction: Transaction,
  target: Target,
  columns: readonly Column[],
  per?: readonly Column[],
): Promise<StepRecord> {
  const { step, id } = target;
  const record = present(transaction.record(id), "the step's record");
  const before = record.columns ?? [];
  const hasRejects = record.hasRejects ?? step.reading?.rejects;
  const keepsPer = per === undefined || sameColumns(record.per ?? [], per);
  if (sameColumns(before, columns) && hasRejects === record.hasRejects && keepsPer) return record;
  refuseColumnNames(connection, step, columns);
  const next = { ...record, columns, hasRejects, per: per ?? record.per };
  const [old, designs] = [designsOf(connection, id, record), designsOf(connection, id, next)];
  const alter = async (): Promise<void> => {
    for (const role of ROLES) {
      const [from, to] = [old[role], designs[role]];
      if (to === undefined || (from !== undefined && sameColumns(from.columns, to.columns))) continue;
      if (from === undefined) await createTable(connection, to);
      // A whole table is reshaped only as its rows are replaced.
      else await (isWhole(step) ? refit(connection, from, to) : alterColumns(connection, from, to.columns));
    }
  };
  const changesDigests =
    record.columns !== undefined &&
    digestPrefix(connection.dialect, before) !== digestPrefix(connection.dialect, columns);
  await (changesDigests && !isWhole(step) ? keepingDigests(connection, transaction, target, next, alter) : alter());
  if (record.columns !== undefined) markColumnReaders(transaction, id, before, columns);
  transaction.setRecord(id, next);
  return next;
}
