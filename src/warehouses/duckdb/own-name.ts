import { basename } from "node:path";
import type { Duck } from "../../drivers/duckdb/duck.ts";
import { quoteName, quoteText, tokenize } from "../../sql/text.ts";

/** Whether SQL has a name of three parts, whose first is `database`. */
function namesDatabase(sql: string, database: string): boolean {
  const words = tokenize(sql).map(({ text }) => text.toLowerCase());
  const isDatabase = (word: string): boolean => word === database || word === quoteName(database);
  return words.some((word, at) => isDatabase(word) && words[at + 1] === "." && words[at + 3] === ".");
}

/**
 * Other tools call a database after its file, and dbt's views have that name in them: `shop.main.orders`. They can
 * be read only under it. It is not used otherwise, since a schema of the same name would make names ambiguous.
 * Gives the name that `database` has from then on.
 */
export async function answerToFileName(duck: Duck, database: string, path: string): Promise<string> {
  const [own = ""] = basename(path).toLowerCase().split(".").filter(Boolean);
  const isIts = `database_name = ${quoteText(database)}`;
  const views = await duck.rows<{ sql: string }>(
    `select sql from duckdb_views() where ${isIts} and contains(lower(sql), ${quoteText(own)})`,
  );
  if (["memory", "system", "temp", "main"].includes(own) || !views.some(({ sql }) => namesDatabase(sql, own)))
    return database;
  const clashes = await duck.rows(
    `select 1 from duckdb_tables() where ${isIts} and lower(schema_name) = ${quoteText(own)}`,
  );
  if (clashes.length > 0) return database;
  await duck.run(`alter database ${database} set alias to ${quoteName(own)}`);
  return own;
}
