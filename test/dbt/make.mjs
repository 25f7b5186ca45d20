// Stores what real dbt makes of the project in ferry/, since CI cannot run dbt. It needs `dbt` on the path, with the
// adapter. Run `node test/dbt/make.mjs duckdb`, or give it the postgres:// URL of an empty database called "ferry".
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import { sql } from "../support/processes.mjs";

const url = process.argv[2] === "duckdb" ? undefined : new URL(process.argv[2]);
const adapter = url ? "postgres" : "duckdb";
const dir = mkdtempSync(join(tmpdir(), "daybook-dbt-"));
const stored = join(import.meta.dirname, "made", adapter);

async function query(text) {
  if (url) return sql(url.href, text);
  const instance = await DuckDBInstance.create(join(dir, "ferry.duckdb"), { storage_compatibility_version: "v1.4.0" });
  const connection = await instance.connect();
  const rows = (await connection.runAndReadAll(text)).getRowObjectsJson();
  connection.closeSync();
  instance.closeSync();
  return rows;
}

function dbt(...args) {
  const env = { ...process.env, PGPORT: url?.port ?? "0", PGPASSWORD: url?.password ?? "", DO_NOT_TRACK: "1" };
  execFileSync("dbt", [...args, "--target", adapter], { cwd: dir, env, stdio: "inherit" });
}

/** The manifest, less the code that is dbt's own, with a line for each node. */
function storeManifest(name) {
  const manifest = JSON.parse(readFileSync(join(dir, "target/manifest.json"), "utf8"));
  manifest.docs = {};
  for (const id of Object.keys(manifest.macros)) if (id.startsWith("macro.dbt")) delete manifest.macros[id];
  for (const node of [...Object.values(manifest.nodes), ...Object.values(manifest.disabled).flat()]) {
    const isBuiltInTest = node.depends_on?.macros.some((id) => id.startsWith("macro.dbt.test_"));
    if (isBuiltInTest || node.language === "python") delete node.compiled_code;
    delete node.root_path;
  }
  writeFileSync(join(stored, name), `${JSON.stringify(manifest).replace(/"[a-z]+\.\w+\.[^"]+":\{/g, "\n$&")}\n`);
}

/** SQL that makes each of dbt's tables and views again, as a table. */
async function storeTables() {
  const columns = await query(
    `select '"' || table_schema || '"."' || table_name || '"' as owner, table_schema as home, column_name as name,
       ${url ? "case when data_type = 'numeric' and numeric_scale > 0 then format('numeric(%s,%s)', numeric_precision, numeric_scale) else data_type end" : "data_type"} as type
     from information_schema.columns where table_schema like 'main%' order by 1, ordinal_position`,
  );
  const lines = [...new Set(columns.map(({ home }) => `create schema if not exists ${home};`))];
  for (const owner of new Set(columns.map((column) => column.owner))) {
    const own = columns.filter((column) => column.owner === owner);
    const rows = await query(
      `select ${own.map(({ name }) => `"${name}"::text as "${name}"`)} from ${owner} order by 1`,
    );
    const literals = (row) => Object.values(row).map((value) => (value === null ? "null" : `'${value}'`));
    lines.push(
      `create table ${owner} (${own.map(({ name, type }) => `"${name}" ${type}`).join(", ")});`,
      `insert into ${owner} values ${rows.map((row) => `(${literals(row).join(", ")})`).join(", ")};`,
    );
  }
  writeFileSync(join(stored, "tables.sql"), `${lines.join("\n")}\n`);
}

cpSync(join(import.meta.dirname, "ferry"), dir, { recursive: true });
mkdirSync(stored, { recursive: true });
await query(readFileSync(join(dir, "raw.sql"), "utf8"));
dbt("deps");
dbt("parse");
if (!url) storeManifest("parse.json");
dbt("build");
dbt("compile");
if (!url) storeManifest("compile.json");
dbt("compile", "--full-refresh");
storeManifest("full-refresh.json");
await storeTables();
rmSync(dir, { recursive: true });
