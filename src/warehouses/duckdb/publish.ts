import { rmSync } from "node:fs";
import { LEDGER_SCHEMA } from "../../ledger/format.ts";
import { quoteName, quoteText } from "../../sql/text.ts";
import type { DuckConnection } from "./connection.ts";
import { logPathOf, STORAGE_VERSION } from "./file.ts";

const COPY = "_daybook_published";

/** Writes a new database with the warehouse's tables and views, and none of its ledger. */
export async function writeTablesTo(connection: DuckConnection, path: string): Promise<void> {
  const tables = await connection.rows<{ owner: string; name: string }>(
    `select schema_name as owner, table_name as name from duckdb_tables()
     where database_name = ${quoteText(connection.database)} and schema_name <> '${LEDGER_SCHEMA}' order by table_oid`,
  );
  const database = quoteName(connection.database);
  const names = tables.map(({ owner, name }) => `${quoteName(owner)}.${quoteName(name)}`);
  await connection.run(`attach ${quoteText(path)} as ${COPY} (type duckdb, storage_version '${STORAGE_VERSION}')`);
  try {
    await connection.run(
      `copy from database ${database} to ${COPY} (schema); drop schema if exists ${COPY}.${LEDGER_SCHEMA} cascade`,
    );
    for (const name of names) await connection.run(`insert into ${COPY}.${name} from ${database}.${name}`);
    await connection.run(`checkpoint ${COPY}`);
  } finally {
    await connection.duck.runRegardless(`detach ${COPY}`);
    rmSync(logPathOf(path), { force: true });
  }
}
