import type { Column } from "../sql/column.ts";
import { quoteName } from "../sql/text.ts";
import type { Connection } from "../warehouses/warehouse.ts";

export async function hasRows(connection: Connection, select: string): Promise<boolean> {
  return (await connection.rows(`select 1 as found from (${select}) q limit 1`)).length > 0;
}

export async function hasNullKeys(connection: Connection, relation: string, key: readonly string[]): Promise<boolean> {
  return hasRows(
    connection,
    `select 1 from ${relation} n where ${key.map((name) => `${quoteName(name)} is null`).join(" or ")}`,
  );
}

export async function countOf(connection: Connection, select: string): Promise<number> {
  return (await connection.rows<{ n: number }>(`select count(*) as n from (${select}) q`))[0]?.n ?? 0;
}

/** Up to three rows, as text for a message. */
export async function sampleOf(connection: Connection, select: string, columns: readonly Column[]): Promise<string[]> {
  const shown = columns.slice(0, 12);
  const texts = shown.map((column, at) => `left(cast(${quoteName(column.name)} as varchar), 60) as c${at}`);
  const rows = await connection.rows<Record<string, string | null>>(
    `select ${texts.join(", ")} from (${select}) q limit 3`,
  );
  return rows.map((row) => `(${shown.map((column, at) => `${column.name}=${row[`c${at}`] ?? "NULL"}`).join(", ")})`);
}

/** The columns in which a few rows are not all the same. */
export async function columnsThatDiffer(
  connection: Connection,
  select: string,
  columns: readonly Column[],
): Promise<Column[]> {
  const counts = columns.map((column, at) => `count(distinct ${connection.dialect.fingerprint([column])}) as c${at}`);
  const [row] = await connection.rows<Record<string, number>>(`select ${counts.join(", ")} from (${select}) q`);
  return columns.filter((_, at) => (row?.[`c${at}`] ?? 0) > 1);
}
