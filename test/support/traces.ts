import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync, inflateRawSync } from "node:zlib";
import { sql } from "./processes.mjs";
import { duck } from "./sandbox.ts";

/** Avro's blocks may be deflated, and this need not know where they begin. */
function inflated(bytes) {
  const parts = [bytes];
  for (let at = 0; at < bytes.length; at++) {
    try {
      parts.push(inflateRawSync(bytes.subarray(at), { finishFlush: 2 }));
    } catch {}
  }
  return Buffer.concat(parts);
}

async function tablesOfFile(path) {
  const attach = `attach '${path}' as w (read_only);`;
  const tables = await duck(`${attach} select schema_name as s, table_name as t from duckdb_tables()`);
  const all = tables.map(({ s, t }) => `select r::varchar as v from w."${s}"."${t}" r`);
  return all.length === 0 ? "" : JSON.stringify(await duck(`${attach} ${all.join(" union all ")}`));
}

async function unpacked(path) {
  const bytes = readFileSync(path);
  if (bytes[0] === 0x1f && bytes[1] === 0x8b) return String(gunzipSync(bytes));
  if (path.endsWith(".avro")) return String(inflated(bytes));
  if (path.endsWith(".duckdb")) return bytes.toString("latin1") + (await tablesOfFile(path));
  const isParquet = bytes.toString("latin1", 0, 4) === "PAR1";
  return bytes + (isParquet ? JSON.stringify(await duck(`select r::varchar from read_parquet('${path}') r`)) : "");
}

/** DuckDB removes its log as it closes, which it does a moment after its last use. */
const ifGone = (error) => (error.code === "ENOENT" ? "" : Promise.reject(error));

/** The files of a sandbox, and the tables of its database, that hold a text. It leaves out the user's own folder `in`. */
export async function placesWith({ dir, warehouse }, text) {
  const found = [];
  for (const name of readdirSync(dir, { recursive: true }).filter((each) => !each.startsWith("in/")))
    if (
      statSync(join(dir, name), { throwIfNoEntry: false })?.isFile() &&
      (await unpacked(join(dir, name)).catch(ifGone)).includes(text)
    )
      found.push(name);
  if (!warehouse.startsWith("postgres")) return found;
  const tables = await sql(
    warehouse,
    "select format('%I.%I', schemaname, tablename) as name from pg_tables where schemaname !~ '^(pg_|information_schema)'",
  );
  for (const { name } of tables)
    if (JSON.stringify(await sql(warehouse, `select t::text from ${name} t`)).includes(text)) found.push(name);
  return found;
}
