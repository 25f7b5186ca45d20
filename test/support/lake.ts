import { readdirSync } from "node:fs";
import { join } from "node:path";
import { lakeUrl, warehouseAt } from "../../src/warehouses/connect.ts";

/** The lake's own connection, as the engine is given it. */
export function openLake({ warehouse, lake }) {
  return warehouseAt(warehouse, { lockTimeoutMs: 0, adopt: false, onWait() {}, lake: lakeUrl(lake, warehouse) });
}

const COLUMNS = `select '"' || schema_name || '"."' || table_name || '"' as owner, list({name: column_name, type: data_type} order by column_index) as columns
  from duckdb_columns() join duckdb_tables() using (database_name, schema_name, table_name) where database_name = 'hand' group by all`;

/** Stands in for another engine: runs DuckDB's SQL on copies of the lake's tables, and puts back those that it changed. */
export async function byHandOnLake(box, text) {
  if (/\b(view|macro|index|type|comment on|sequence)\b|_daybook\.(?!")/i.test(text)) throw new Error("BYHAND");
  const warehouse = await openLake(box);
  const edit = async (connection) => {
    const { duck } = await connection.files.reader();
    const look = async () => {
      const found = new Map();
      for (const { owner, columns } of await duck.rows(COLUMNS)) {
        const [{ rows }] = await duck.rows(
          `select list(_row::varchar order by _row::varchar) as rows from hand.${owner} _row`,
        );
        found.set(owner, { columns, state: JSON.stringify([columns, rows]) });
      }
      return found;
    };
    await duck.run("attach ':memory:' as hand");
    for (const name of (await connection.catalog.tables()).keys()) {
      const table = `"${name.replace(".", '"."')}"`;
      if (await connection.catalog.isOwnView(table)) continue;
      await duck.run(`create schema if not exists hand.${table.split(".")[0]}`);
      await connection.run(`create table hand.${table} as from ${table}`);
    }
    const before = await look();
    await duck.run("use hand");
    const rows = await duck.rows(text).finally(() => duck.run("use memory"));
    const after = await look();
    for (const [table, { state }] of before)
      if (after.get(table)?.state !== state) await connection.edit.drop(table, "table");
    for (const [table, { columns, state }] of after) {
      if (before.get(table)?.state === state) continue;
      await connection.edit.create(table, columns);
      await connection.edit.insert(table, columns, `from hand.${table}`);
    }
    return rows;
  };
  return warehouse
    .use({ write: true }, (connection) => connection.transaction(() => edit(connection)))
    .finally(warehouse.close);
}

export const filesIn = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((each) => each.isFile())
    .map((each) => join(each.parentPath, each.name))
    .sort();
