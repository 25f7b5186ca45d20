// Runs examples/orders, unchanged, on a lake in a local folder: npm run example:lake [-- postgres://…/a_new_database]
import { spawnSync } from "node:child_process";
import { rmSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { findProgram, newDatabase, sql, startPostgres } from "../../test/support/processes.mjs";

const path = (name) => fileURLToPath(new URL(name, import.meta.url));
const [given] = process.argv.slice(2);
if (given === undefined && findProgram("initdb") === undefined) {
  console.error("It needs PostgreSQL. Install that, or name a new database: npm run example:lake -- postgres://…");
  process.exit(2);
}
const lake = path(given === undefined ? "data/own" : "data/given");
// The database that had these files went with the last run.
if (given === undefined) rmSync(lake, { recursive: true, force: true });
const postgres = given === undefined ? await startPostgres() : undefined;
try {
  const warehouse = given ?? (await newDatabase(postgres.url));
  const env = { ...process.env, DAYBOOK_WAREHOUSE: warehouse, DAYBOOK_LAKE: lake };
  for (const args of [["run", "--order", "newest"], ["query", "select * from revenue order by day, tier"], ["audit"]]) {
    console.log(`\n$ daybook ${args.map((word) => (word.includes(" ") ? `"${word}"` : word)).join(" ")}`);
    const all = [path("../../dist/daybook.js"), ...args, "--file", path("../orders/pipeline.ts")];
    process.exitCode ||= spawnSync(process.execPath, all, { env, stdio: "inherit" }).status ?? 1;
  }
  if (!process.exitCode) {
    console.log("\nIceberg's catalog, in PostgreSQL:");
    const tables = await sql(
      warehouse,
      "select * from iceberg_tables where table_namespace = 'main' order by table_name",
    );
    for (const table of tables) console.log(`main.${table.table_name}  ${table.metadata_location}`);
  }
} finally {
  await postgres?.stop();
}
