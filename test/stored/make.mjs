// Stores what a release writes: node test/stored/make.mjs <that release's dist/daybook.js> <folder with a project/>
import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join, resolve } from "node:path";
import { gzipSync } from "node:zlib";
import { DuckDBInstance } from "@duckdb/node-api";
import { findProgram, newDatabase, startPostgres } from "../support/processes.mjs";

const [bin, folder] = process.argv.slice(2).map((path) => resolve(path));
const cwd = join(folder, "project");
const postgres = await startPostgres();
const api = createServer((request, response) => response.end(JSON.stringify([{ day: request.url.slice(-10) }])));
await once(api.listen(0, "127.0.0.1"), "listening");
const warehouses = { duckdb: join(folder, "warehouse.duckdb"), postgres: await newDatabase(postgres.url) };
const env = { STORED_API: `http://127.0.0.1:${api.address().port}`, STORED_OPS: `${postgres.url}/postgres` };

async function onBoth(words, keep = "highest") {
  const results = {};
  for (const [engine, warehouse] of Object.entries(warehouses)) {
    const args = [bin, ...words.split(" "), "--json", "--now", "2024-01-04T00:05:00Z", "--warehouse", warehouse];
    const options = { cwd, env: { ...process.env, ...env, STORED_KEEP: keep } };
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

const csv = (...rows) => `id,amount,at\n${rows.join("\n")}\n`;
write("history.csv", csv("0,5.00,2023-12-30 10:00"));
write("in/2024-01-01.csv", csv("1,10.00,2024-01-01 10:00", "2,20.00,2024-01-01 11:00", "x,1.00,2024-01-01 12:00"));
write("in/2024-01-02.csv", csv("2,25.00,2024-01-01 11:00", "3,30.00,2024-01-02 10:00"));
write("in/2024-01-03.csv", csv("4,40.00,2024-01-03 10:00"));
write("rates.csv", "rate\n3\n");
write("parts/2024-01-01.parquet", "");
const duck = await (await DuckDBInstance.create()).connect();
await duck.run(`copy (select 1 as id) to '${cwd}/parts/2024-01-01.parquet';
  copy (select 'b' as label, 2 as id) to '${cwd}/parts/2024-01-02.parquet'`);

await onBoth("run --var factor=1 --var most=99", "lowest");
await onBoth("skip --pipeline shop --step parts --from 2024-01-03 --to 2024-01-03 --reason holiday", "lowest");
// A late row, whose readers are left stale.
write("in/2024-01-03.csv", csv("4,40.00,2024-01-03 10:00", "5,7.00,2024-01-02 09:00"));
await onBoth("run --pipeline shop --step landed --step orders --no-follow --var factor=1 --var most=99", "lowest");
// Another `keep` needs a rebuild, which the check stops at 3 January. Another `factor` leaves `scaled` outdated.
await onBoth("run --pipeline shop --step picked --apply-changes");

for (const command of ["status", "plan"])
  writeFileSync(join(folder, `${command}.json.gz`), gzipSync(JSON.stringify(await onBoth(command))));
writeFileSync(`${warehouses.duckdb}.gz`, gzipSync(readFileSync(warehouses.duckdb)));
rmSync(warehouses.duckdb);
const dump = execFileSync(findProgram("pg_dump"), ["--inserts", "--no-owner", warehouses.postgres]).toString();
// Lines that begin with a backslash are for psql.
writeFileSync(join(folder, "warehouse.sql.gz"), gzipSync(dump.replace(/^\\.*\n/gm, "")));
api.close();
await postgres.stop();
