import { FatalError, present } from "../../errors.ts";
import { asFatal, describeFault } from "../../faults.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { StepId } from "../../ledger/step-id.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import { markReaders, subscribersOf } from "../../reads/subscribers.ts";
import { nameList } from "../../sql/clauses.ts";
import { adjustedChecksum, asOneInterval, type Checksum, checksums, digestPrefix } from "../../tables/checksums.ts";
import { type Target, tablesOf } from "../../tables/names.ts";
import { ALL_TIME, OPENING_MS } from "../../time/interval.ts";
import type { Deletion } from "../../warehouses/editor.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { changeOfWrite } from "./record.ts";

/** Some rows of a whole table, and those that take their place. Both are relations of its columns. */
export interface Patch {
  readonly old: string;
  readonly next: string;
  /** Together they select the old ones. */
  readonly deletes: readonly Deletion[];
}

export async function checksumOf(
  connection: Connection,
  ledger: Ledger,
  id: StepId,
  relation: string,
): Promise<Checksum> {
  const record = present(ledger.record(id), "the step's record");
  const tables = { ...tablesOf(connection, id, record.shape), main: relation };
  return (await checksums(connection, tables, record, "true")).get(OPENING_MS) ?? { rows: 0, digest: undefined };
}

/** Replaces the rows if they differ, and passes on those that do. Gives the table's checksum, from the one that it had. */
export async function applyPatch(
  connection: Connection,
  transaction: Transaction,
  { step, id }: Target,
  { old, next, deletes }: Patch,
  total: Checksum,
): Promise<Checksum> {
  const { columns = [], shape } = present(transaction.record(id), "the step's record");
  const [left, entered] = [
    await checksumOf(connection, transaction, id, old),
    await checksumOf(connection, transaction, id, next),
  ];
  if (left.rows === entered.rows && left.digest === entered.digest) return total;
  const { main } = tablesOf(connection, id, shape);
  for (const rows of left.rows === 0 ? [] : deletes) await connection.edit.delete(main, rows);
  await connection.edit.insert(main, columns, `select ${nameList(columns)} from ${next}`);
  const rowsOf = (relation: string): string => `select * from ${asOneInterval(connection, relation)} r`;
  const change = changeOfWrite(connection, transaction, {
    step: step.name,
    columns,
    added: rowsOf(next),
    removed: left.rows === 0 ? [] : [rowsOf(old)],
    delivered: [],
    isAppend: false,
    intervalAt: () => ALL_TIME,
    zone: step.grid.zone.name,
  });
  await markReaders(transaction, subscribersOf(transaction, id), change);
  transaction.counted.push(...(await change.rows()));
  return adjustedChecksum(digestPrefix(connection.dialect, columns), total, entered, left);
}

/** SQL failed on a part of its input. That ends its transaction, so the whole is built in another. */
export class NarrowingFault extends Error {}

export async function tentatively<T>(signal: AbortSignal, action: () => Promise<T>): Promise<T> {
  try {
    return await action();
  } catch (error) {
    if (signal.aborted || asFatal(error) instanceof FatalError) throw error;
    throw new NarrowingFault(describeFault(error).split("\n")[0]);
  }
}
