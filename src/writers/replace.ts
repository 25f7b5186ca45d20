import { isWhole } from "../project/step.ts";
import { nameList } from "../sql/clauses.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import { checksumsOfInsert, checksumsOfSums, inFingerprintOrder } from "../tables/checksums.ts";
import { aligned } from "../tables/staged.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { type Placement, type RowsMoved, storedRows } from "./placement.ts";

const FEW_ROWS = 500;

/** For a table with no key. Puts the rows in place of those that their intervals wrote before. */
export async function replaceIntervals(connection: Connection, placement: Placement): Promise<RowsMoved> {
  const { step, tables, columns, rows, own, replaces } = placement;
  const moved = { displaced: undefined, dropsKeys: false };
  if (replaces) await connection.edit.delete(tables.main, { where: own });
  if (rows !== undefined && "transfer" in rows) {
    const sums = await rows.transfer.insertInto(tables.main, inFingerprintOrder(columns));
    return {
      ...moved,
      added: storedRows(connection, placement),
      checksums: sums && checksumsOfSums(connection.dialect, columns, sums),
    };
  }
  const names = isWhole(step) ? columns : [...columns, INTERVAL_COLUMN];
  const added = aligned(connection, rows, columns);
  const select = `select ${nameList(names)} from (${added}) n`;
  const areFew = rows?.count !== undefined && rows.count <= FEW_ROWS;
  // A high-water mark's interval keeps what its earlier runs wrote.
  if (areFew && connection.dialect.returnsStoredRows && !step.isHighWaterMark)
    return {
      ...moved,
      added,
      checksums: await checksumsOfInsert(
        connection,
        `insert into ${tables.main} (${nameList(names)}) ${select}`,
        placement.record,
      ),
    };
  await connection.edit.insert(tables.main, names, select);
  return { ...moved, added };
}
