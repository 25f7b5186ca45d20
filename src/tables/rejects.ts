import { inIntervals, nameList } from "../sql/clauses.ts";
import type { Column } from "../sql/column.ts";
import { objectsOf, type Row } from "../sql/results.ts";
import type { Interval } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import type { Tables } from "./names.ts";

/** The columns of `<step>_rejects`. `row` has the declared columns as they were in the file. */
export const REJECT_COLUMNS: readonly Column[] = [
  { name: "file", type: "VARCHAR" },
  { name: "line", type: "BIGINT" },
  { name: "reason", type: "VARCHAR" },
  { name: "row", type: "JSON" },
];

export async function readRejects(
  connection: Connection,
  tables: Tables,
  interval: Interval,
  most: number,
): Promise<Row[]> {
  const where = inIntervals(connection.dialect, [interval]);
  return objectsOf(
    await connection.read(
      `select ${nameList(REJECT_COLUMNS)} from ${tables.rejects} where ${where} order by file, line limit ${most}`,
    ),
  );
}
