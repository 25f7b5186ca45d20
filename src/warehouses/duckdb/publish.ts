import { rmSync } from "node:fs";
import { quoteName, quoteText, tokenize } from "../../sql/text.ts";
import type { PublishedTable } from "../warehouse.ts";
import type { DuckConnection } from "./connection.ts";
import { logPathOf, STORAGE_VERSION } from "./file.ts";

const COPY = "_daybook_published";

/** Writes a new database with just these tables and views, each after those that it reads. */
export async function writeTablesTo(
  connection: DuckConnection,
  path: string,
  tables: readonly PublishedTable[],
): Promise<void> {
  const database = quoteName(connection.database);
  const [source, copy] = [`use ${database}`, `use ${COPY}`];
  await connection.run(`attach ${quoteText(path)} as ${COPY} (type duckdb, storage_version '${STORAGE_VERSION}')`);
  try {
    for (const { table, select, zone } of tables) {
      await connection.run(`create schema if not exists ${COPY}.${tokenize(table)[0]?.text}`);
      // A view that names what the copy lacks, such as a side table, goes as its rows.
      const isView =
        select !== undefined &&
        (await connection.run(`${copy}; create view ${table} as ${select}`).then(
          () => true,
          () => false,
        ));
      await connection.run(source);
      await connection.setZone(zone);
      if (!isView) await connection.run(`create table ${COPY}.${table} as from ${database}.${table}`);
    }
    await connection.run(`checkpoint ${COPY}`);
  } finally {
    await connection.duck.runRegardless(`${source}; detach ${COPY}`);
    rmSync(logPathOf(path), { force: true });
  }
}
