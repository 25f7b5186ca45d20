// Stores what a release writes: node test/stored/make.mjs <that release's dist/daybook.js> <folder with a project/ and a history.mjs>
import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join, resolve } from "node:path";
import { gzipSync } from "node:zlib";
import { findProgram, newDatabase, startPostgres } from "../support/processes.mjs";

const [bin, folder] = process.argv.slice(2).map((path) => resolve(path));
const cwd = join(folder, "project");
const postgres = await startPostgres();
const api = createServer((request, response) => response.end(JSON.stringify([{ day: request.url.slice(-10) }])));
await once(api.listen(0, "127.0.0.1"), "listening");
const warehouses = { duckdb: join(folder, "warehouse.duckdb"), postgres: await newDatabase(postgres.url) };
const env = { STORED_API: `http://127.0.0.1:${api.address().port}`, STORED_OPS: `${postgres.url}/postgres` };

/** `edits` are environment values, by which the project stands for an earlier version of itself. */
async function onBoth(words, edits = {}) {
  const results = {};
  const now = words.includes("--now") ? [] : ["--now", "2024-01-04T00:05:00Z"];
  for (const [engine, warehouse] of Object.entries(warehouses)) {
    const args = [bin, ...words.split(" "), "--json", ...now, "--warehouse", warehouse];
    const options = { cwd, env: { ...process.env, ...env, ...edits } };
    results[engine] = await new Promise((done) =>
      execFile(process.execPath, args, options, (_, stdout) => done(JSON.parse(stdout))),
    );
    if (results[engine].error) throw new Error(results[engine].error.message);
  }
  return results;
}

function write(name, text) {
  mkdirSync(dirname(join(cwd, name)), { recursive: true });
  writeFileSync(join(cwd, name), text);
}

const { default: history } = await import(join(folder, "history.mjs"));
await history({ cwd, write, onBoth, warehouses, origin: env.STORED_OPS });

for (const command of ["status", "plan"])
  writeFileSync(join(folder, `${command}.json.gz`), gzipSync(JSON.stringify(await onBoth(command))));
writeFileSync(`${warehouses.duckdb}.gz`, gzipSync(readFileSync(warehouses.duckdb)));
rmSync(warehouses.duckdb);
const dump = execFileSync(findProgram("pg_dump"), ["--inserts", "--no-owner", warehouses.postgres]).toString();
// Lines that begin with a backslash are for psql.
writeFileSync(join(folder, "warehouse.sql.gz"), gzipSync(dump.replace(/^\\.*\n/gm, "")));
api.close();
await postgres.stop();
