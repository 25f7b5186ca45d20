// The baselines: what a careful person would write for DuckDB, as one process. Usage: by-hand.mjs <job> <database> [input]
import { readFileSync } from "node:fs";
import { DuckDBInstance } from "@duckdb/node-api";

const [job, database, input] = process.argv.slice(2);
const instance = await DuckDBInstance.create(database);
const db = await instance.connect();

const day = (number) => new Date(Date.UTC(2026, 8, number)).toISOString().slice(0, 10);
const earliest = (filter) =>
  `select * exclude (day) from landed where ${filter} qualify row_number() over (partition by event_id order by received_at) = 1`;
const FILTERS = {
  by_interval: (number) => `day = '${day(number)}'`,
  by_event_time: () => "event_at > (select max(event_at) from by_event_time)",
  by_arrival: () => "received_at > (select max(received_at) from by_arrival)",
};

async function september(tables) {
  for (let number = 1; number <= 30; number++) {
    await db.run(`begin; delete from landed where day = '${day(number)}';
      insert into landed select *, date '${day(number)}' from read_parquet('${input}/landing/received_date=${day(number)}/*.parquet', hive_partitioning = false)`);
    for (const table of tables) {
      await db.run(`create or replace temp table batch as ${earliest(FILTERS[table](number))};
        delete from ${table} using batch where ${table}.event_id = batch.event_id; insert into ${table} from batch`);
    }
    await db.run("commit");
  }
}

const COLUMNS = `{id: 'bigint', "at": 'timestamptz', kind: 'varchar', amount: 'double'}`;
const JOBS = {
  async history() {
    await db.run(`create table landed as select *, received_at::date as day from '${input}/history.parquet'`);
    for (const table of Object.keys(FILTERS))
      await db.run(`create table ${table} as ${earliest("true")} order by received_at`);
  },
  events: () => september(["by_interval"]),
  study: () => september(Object.keys(FILTERS)),
  csv: () =>
    db.run(
      `create or replace table raw as from read_csv('${input}/*.csv', auto_detect = false, header = true, columns = ${COLUMNS})`,
    ),
  jsonl: () =>
    db.run(
      `create or replace table raw as from read_json('${input}/*.jsonl', format = 'newline_delimited', columns = ${COLUMNS})`,
    ),
  script: () => db.run(readFileSync(input, "utf8")),
  open: async () => {},
  async scan() {
    const startedMs = performance.now();
    await db.run("select max(hash(id)) from kept");
    console.log((performance.now() - startedMs) / 1000);
  },
};

await JOBS[job]();
db.closeSync();
instance.closeSync();
