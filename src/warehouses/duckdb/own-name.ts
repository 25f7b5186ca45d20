import { basename } from "node:path";
import { quoteName, quoteText, tokenize } from "../../sql/text.ts";
import type { DuckConnection } from "./connection.ts";

/** Whether SQL has a name of three parts, whose first is `database`. */
function namesDatabase(sql: string, database: string): boolean {
  const words = tokenize(sql).map(({ text }) => text.toLowerCase());
  const isDatabase = (word: string): boolean => word === database || word === quoteName(database);
  return words.some((word, at) => isDatabase(word) && words[at + 1] === "." && words[at + 3] === ".");
}

/**
 * Other tools call a database after its file, and dbt's views have that name in them: `shop.main.orders`. They can
 * be read only under it. It is not used otherwise, since a schema of the same name would make names ambiguous.
 */
export async function answerToFileName(
  connection: DuckConnection,
  path: string,
  schemas: readonly { readonly name: string }[],
): Promise<void> {
  const [own = ""] = basename(path).toLowerCase().split(".").filter(Boolean);
  const taken = ["memory", "system", "temp", "main", ...schemas.map(({ name }) => name.toLowerCase())];
  if (taken.includes(own)) return;
  const views = await connection.rows<{ sql: string }>(
    `select sql from duckdb_views()
     where database_name = ${quoteText(connection.database)} and contains(lower(sql), ${quoteText(own)})`,
  );
  if (!views.some(({ sql }) => namesDatabase(sql, own))) return;
  await connection.run(`alter database ${connection.database} set alias to ${quoteName(own)}; use ${quoteName(own)}`);
  connection.database = own;
}
