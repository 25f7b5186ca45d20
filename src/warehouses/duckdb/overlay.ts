// An environment is a file of its own, with its base attached read-only. The search path is all that joins them.

import { quoteName, quoteText } from "../../sql/text.ts";
import type { Access } from "../warehouse.ts";
import type { DuckConnection } from "./connection.ts";

/** Has a name mean the environment's table if there is one, and else the base's. `held` is absent until it has a file. */
export async function searchBaseLast(
  connection: DuckConnection,
  held: Pick<Access, "write"> | undefined,
): Promise<void> {
  const [own, base] = [held === undefined ? "memory" : connection.database, connection.baseDatabase];
  const schemas = await connection.rows<{ name: string; isShared: boolean }>(
    `select schema_name as name, lower(schema_name) in (select lower(schema_name) from duckdb_schemas() where database_name = ${quoteText(own)}) as "isShared"
     from duckdb_schemas() where database_name = ${quoteText(base)} order by schema_name <> 'main', 1`,
  );
  const path: string[] = [];
  for (const { name, isShared } of schemas) {
    const [inOwn, inBase] = [own, base].map((database) => `${quoteName(database)}.${quoteName(name)}`);
    // A new table goes to the first schema of its name in the path.
    if (!isShared && held?.write) await connection.run(`create schema ${inOwn}`);
    path.push(isShared || held?.write ? `${inOwn},${inBase}` : `${inBase}`);
  }
  await connection.run(`set search_path = ${quoteText(path.join())}`);
}
