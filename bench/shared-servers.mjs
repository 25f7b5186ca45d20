import { deepStrictEqual } from "node:assert";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { findProgram, newDatabase, sql, startTemporal } from "../test/support/processes.mjs";
import { BIN, duck, medians, node, ratio, speedUp, timed, withPostgres, writePipeline } from "./measure.mjs";

async function checkRows(url, expected) {
  deepStrictEqual(await sql(url, "select count(*)::int as n from raw"), [{ n: expected }]);
}

export const SHARED_SERVERS = {
  copy: (dir) =>
    withPostgres("copy", ["initdb", "psql"], async (server) => {
      const rows = 2_000_000;
      const select = `select md5(i::varchar) as id, i as n, 'kind' || i % 7 as kind, timestamptz '2025-01-01 00:00:00Z' + to_microseconds(i) as t from range(${rows}) r (i)`;
      await duck(":memory:", `copy (${select}) to '${dir}/2025-01-01.parquet'; copy (${select}) to '${dir}/bare.csv'`);
      await duck(":memory:", `copy (select *, '2025-01-01 00:00:00Z' from (${select})) to '${dir}/same.csv'`);
      writePipeline(
        dir,
        'timetable: daily(), start: "2025-01-01", end: "2025-01-01"',
        'raw: files({ path: "{{ ds }}.parquet" })',
      );
      const fresh = (load) => async () => {
        const url = await newDatabase(server);
        const run = await load(url);
        await checkRows(url, rows);
        return run;
      };
      const byHand = (create, file) =>
        fresh((url) =>
          timed(findProgram("psql"), [url, "-c", create, "-c", `\\copy raw from ${file} (format csv, header)`], dir),
        );
      const columns = "id text, n bigint, kind text, t timestamptz";
      const [ours, same, bare] = await medians(
        3,
        fresh((url) => node(dir, [BIN, "run", "--warehouse", url])),
        byHand(
          `create table raw (${columns}, _interval_start timestamptz); create index on raw (_interval_start)`,
          "same.csv",
        ),
        byHand(`create table raw (${columns})`, "bare.csv"),
      );
      return {
        "2 million rows into PostgreSQL, against psql's \\copy into the same table": ratio(ours, same, 1.6),
        "The same, against a table with no interval column and no index": ratio(ours, bare, 2),
      };
    }),

  workers: (dir) =>
    withPostgres("workers", ["initdb", "temporal"], async (server) => {
      const temporal = await startTemporal();
      const api = createServer((_, response) => setTimeout(() => response.end('[{"n":1}]'), 750)).listen(
        0,
        "127.0.0.1",
      );
      await once(api, "listening");
      const step = `raw: http({ url: "http://127.0.0.1:${api.address().port}/{{ ds }}", columns: { n: "integer" } })`;
      writePipeline(dir, 'timetable: daily(), start: "2025-01-01", end: "2025-02-17"', step);
      const on = async (count) => {
        rmSync(join(dir, ".daybook"), { recursive: true, force: true });
        const url = await newDatabase(server);
        const flags = ["--warehouse", url, "--temporal", temporal.address];
        const workers = Array.from({ length: count }, () =>
          spawn(process.execPath, [BIN, "worker", "--concurrency", "1", ...flags], { cwd: dir }),
        );
        try {
          await Promise.all(workers.map((worker) => once(worker.stdout, "data")));
          const run = await node(dir, [BIN, "run", ...flags]);
          await checkRows(url, 48);
          return run;
        } finally {
          await Promise.all(workers.map((worker) => Promise.all([once(worker, "exit"), worker.kill()])));
        }
      };
      try {
        const [one, four] = [await on(1), await on(4)];
        return { "48 days of a slow API on four workers, against one": speedUp(four, one, 3) };
      } finally {
        api.close().closeAllConnections();
        await temporal.stop();
      }
    }),
};
