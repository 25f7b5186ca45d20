import { isWhole } from "../project/step.ts";
import { nameList, rowList } from "../sql/clauses.ts";
import { checksumsOfInsert, checksumsOfSums, inFingerprintOrder } from "../tables/checksums.ts";
import { aligned } from "../tables/staged.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { type Placement, type RowsMoved, storedRows } from "./placement.ts";

const FEW_ROWS = 500;

/** For a table with no key. Puts the rows in place of those that their intervals wrote before. */
export async function replaceIntervals(connection: Connection, placement: Placement): Promise<RowsMoved> {
  const { step, tables, columns, rows, own, replaces } = placement;
  const moved = { displaced: undefined, dropsKeys: false };
  if (replaces) await connection.run(`delete from ${tables.main} where ${own}`);
  if (rows !== undefined && "transfer" in rows) {
    const sums = await rows.transfer.insertInto(tables.main, inFingerprintOrder(columns));
    return {
      ...moved,
      added: storedRows(connection, placement),
      checksums: sums && checksumsOfSums(connection.dialect, columns, sums),
    };
  }
  const list = isWhole(step) ? nameList(columns) : rowList(columns);
  const added = aligned(connection, rows, columns);
  const insert = `insert into ${tables.main} (${list}) select ${list} from (${added}) n`;
  const areFew = rows?.count !== undefined && rows.count <= FEW_ROWS;
  // A high-water mark's interval keeps what its earlier runs wrote.
  if (areFew && connection.dialect.returnsStoredRows && !step.isHighWaterMark)
    return { ...moved, added, checksums: await checksumsOfInsert(connection, insert, placement.record) };
  await connection.run(insert);
  return { ...moved, added };
}
