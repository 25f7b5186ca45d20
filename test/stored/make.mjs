// Stores what a release writes: node test/stored/make.mjs <that release's dist/daybook.js> <folder with a project/ and a history.mjs>
import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join, relative, resolve } from "node:path";
import { gzipSync } from "node:zlib";
import { findProgram, newDatabase, startPostgres } from "../support/processes.mjs";

const [bin, folder] = process.argv.slice(2).map((path) => resolve(path));
// Extracts have one owner, so each warehouse has a project of its own.
const scratch = mkdtempSync(join(tmpdir(), "daybook-stored-"));
const projects = { duckdb: join(scratch, "duckdb"), postgres: join(scratch, "postgres") };
for (const project of Object.values(projects)) cpSync(join(folder, "project"), project, { recursive: true });
const postgres = await startPostgres();
const api = createServer((request, response) => response.end(JSON.stringify([{ day: request.url.slice(-10) }])));
await once(api.listen(0, "127.0.0.1"), "listening");
const warehouses = { duckdb: join(scratch, "warehouse.duckdb"), postgres: await newDatabase(postgres.url) };
const env = { STORED_API: `http://127.0.0.1:${api.address().port}`, STORED_OPS: `${postgres.url}/postgres` };

/** `edits` are environment values, by which the project stands for an earlier version of itself. */
async function onBoth(words, edits = {}) {
  const results = {};
  const now = words.includes("--now") ? [] : ["--now", "2024-01-04T00:05:00Z"];
  for (const [engine, warehouse] of Object.entries(warehouses)) {
    const args = [bin, ...words.split(" "), "--json", ...now, "--warehouse", warehouse];
    const options = { cwd: projects[engine], env: { ...process.env, ...env, ...edits } };
    results[engine] = await new Promise((done) =>
      execFile(process.execPath, args, options, (_, stdout) => done(JSON.parse(stdout))),
    );
    if (results[engine].error) throw new Error(results[engine].error.message);
  }
  return results;
}

function write(name, text) {
  for (const path of Object.values(projects).map((project) => join(project, name))) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  }
}

const { default: history } = await import(join(folder, "history.mjs"));
await history({ projects, write, onBoth, warehouses, origin: env.STORED_OPS });

for (const command of ["status", "plan"])
  writeFileSync(join(folder, `${command}.json.gz`), gzipSync(JSON.stringify(await onBoth(command))));
writeFileSync(join(folder, "warehouse.duckdb.gz"), gzipSync(readFileSync(warehouses.duckdb)));
for (const [engine, project] of Object.entries(projects)) {
  const files = readdirSync(project, { recursive: true, withFileTypes: true })
    .filter((each) => each.isFile() && each.name !== "pipeline.ts")
    .map((each) => join(each.parentPath, each.name))
    .map((path) => [relative(project, path), readFileSync(path, "latin1").replaceAll(scratch, "/stored")]);
  writeFileSync(join(folder, `files.${engine}.json.gz`), gzipSync(JSON.stringify(files)));
}
const dump = execFileSync(findProgram("pg_dump"), ["--inserts", "--no-owner", warehouses.postgres]).toString();
// Lines that begin with a backslash are for psql.
writeFileSync(join(folder, "warehouse.sql.gz"), gzipSync(dump.replace(/^\\.*\n/gm, "")));
rmSync(scratch, { recursive: true });
api.close();
await postgres.stop();
