import { isWhole } from "../project/step.ts";
import { nameList, rowList } from "../sql/clauses.ts";
import { aligned } from "../tables/staged.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import type { Placement, RowsMoved } from "./placement.ts";
import { storedRows } from "./placement.ts";

/** For a table with no key. Puts the rows in place of those that their intervals wrote before. */
export async function replaceIntervals(connection: Connection, placement: Placement): Promise<RowsMoved> {
  const { step, tables, columns, rows, own, replaces } = placement;
  const moved = { displaced: undefined, dropsKeys: false };
  if (replaces) await connection.run(`delete from ${tables.main} where ${own}`);
  if (rows !== undefined && "transfer" in rows) {
    await rows.transfer.insertInto(tables.main);
    return { ...moved, added: storedRows(connection, placement) };
  }
  const list = isWhole(step) ? nameList(columns) : rowList(columns);
  const added = aligned(connection, rows, columns);
  await connection.run(`insert into ${tables.main} (${list}) select ${list} from (${added}) n`);
  return { ...moved, added };
}
