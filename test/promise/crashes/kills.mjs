// Kills real runs at seeded moments, and checks that the next run ends as a clean load would.
import { deepStrictEqual, strictEqual } from "node:assert";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";

const DAYS = ["2024-01-01", "2024-01-02", "2024-01-03", "2024-01-04"];
const ROWS = 400;

const PIPELINE = `import { daily, exportFile, files, http, model, pipeline } from "daybook";
export default pipeline({ name: "p", timetable: daily(), start: "2024-01-01", end: "2024-01-04", steps: {
  fetched: http({ url: "{{ env_var('API') }}/{{ ds }}", saveAs: "saved/{{ ds }}.json", columns: { n: "integer" } }),
  raw: files({ path: "in/{{ ds }}.csv", columns: { k: "integer", v: "integer", t: "date" } }),
  kept: model({ sql: "select * from {{ interval_rows('raw') }}", key: "k", keep: { [process.env.KEEP]: "v" }, accountsFor: "raw" }),
  sums: model({ sql: "select t, sum(v)::int as v from {{ interval_rows('kept', by='t') }} group by 1" }),
  out: exportFile({ sql: "select * from {{ interval_rows('sums') }}", path: "out/{{ ds }}.csv" }),
} });`;

/** Keys overlap between days. A later edition changes values, and moves and withdraws rows. */
const rowsOf = (day, edition) =>
  Array.from({ length: ROWS - edition }, (_, row) => ({
    k: day * 150 + row,
    v: ((row * 7 + edition * 13) % 50) * 4 + day,
    t: DAYS[(row + edition) % (day + 1)],
  }));

async function tablesIn(dir) {
  const instance = await DuckDBInstance.create(join(dir, "warehouse.duckdb"), { access_mode: "read_only" });
  const connection = await instance.connect();
  const rows = async (sql) => (await connection.runAndReadAll(sql)).getRowObjectsJson();
  const tables = {
    raw: await rows("select k, v, t from raw order by _interval_start, k"),
    kept: await rows("select k, v, t from kept order by k"),
    sums: await rows("from sums select t, v order by t"),
    fetched: await rows("select count(*)::int as n, sum(n)::int as total from fetched"),
  };
  connection.closeSync();
  instance.closeSync();
  return tables;
}

function expected(edition, keep) {
  const raw = DAYS.flatMap((_, day) => rowsOf(day, edition));
  const best = new Map(raw.toSorted((a, b) => (keep === "highest" ? a.v - b.v : b.v - a.v)).map((row) => [row.k, row]));
  const kept = [...best.values()].sort((a, b) => a.k - b.k);
  const sums = DAYS.map((t) => ({ t, v: kept.filter((row) => row.t === t).reduce((total, row) => total + row.v, 0) }));
  return { raw, kept, sums, fetched: [{ n: 8, total: 12 }] };
}

/** Gives how many runs were killed, in all and by the phase that they were in. */
export async function killRuns({ bin, dir, seed, kills, onRound = () => {} }) {
  let state = seed * 7919 + 1;
  const random = () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
  // The body comes in two parts, so that a kill can land inside a download.
  const api = createServer((_, response) =>
    response.write('[{"n":1},', () => setTimeout(() => response.end('{"n":2}]'), 8)),
  ).listen(0, "127.0.0.1");
  await once(api, "listening");
  const run = async (keep, killAtMs) => {
    const env = { ...process.env, KEEP: keep, API: `http://127.0.0.1:${api.address().port}` };
    // With --batch each batch has a commit of its own, and without it steps share theirs.
    const batch = random() < 0.5 ? ["--batch", "2"] : [];
    const child = spawn(process.execPath, [bin, "run", "--apply-changes", ...batch, "--lock-timeout", "PT1S"], {
      cwd: dir,
      env,
    });
    let output = "";
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
    const startedMs = performance.now();
    const timer = killAtMs && setTimeout(() => child.kill("SIGKILL"), killAtMs);
    const [code] = await once(child, "close");
    clearTimeout(timer);
    if (code !== null) strictEqual(code, 0, `Seed ${seed}: ${output}`);
    return { isKilled: code === null, tookMs: performance.now() - startedMs };
  };

  const killed = { load: 0, correction: 0, rebuild: 0 };
  const total = () => killed.load + killed.correction + killed.rebuild;
  const fullMs = {};
  try {
    while (total() < kills) {
      rmSync(dir, { recursive: true, force: true });
      mkdirSync(join(dir, "in"), { recursive: true });
      writeFileSync(join(dir, "pipeline.ts"), PIPELINE);
      for (const [phase, edition, keep] of [
        ["load", 0, "highest"],
        ["correction", 1, "highest"],
        ["rebuild", 1, "lowest"],
      ]) {
        for (const [day, name] of DAYS.entries())
          writeFileSync(
            join(dir, `in/${name}.csv`),
            `k,v,t\n${rowsOf(day, edition)
              .map(({ k, v, t }) => `${k},${v},${t}\n`)
              .join("")}`,
          );
        // The first round is not killed, and times each phase, so that kills land in work rather than in start-up.
        for (let tries = 0; phase in fullMs && tries < 6; tries++) {
          if (!(await run(keep, fullMs.idle * 0.8 + (random() * (fullMs[phase] - fullMs.idle * 0.8)) / 2)).isKilled)
            break;
          killed[phase]++;
        }
        const { tookMs } = await run(keep);
        fullMs[phase] ??= tookMs;
        fullMs.idle ??= (await run(keep)).tookMs;
        const answer = expected(edition, keep);
        deepStrictEqual(await tablesIn(dir), answer, `Seed ${seed}: the tables differ after kills in a ${phase}.`);
        deepStrictEqual(
          DAYS.map((day) => readFileSync(join(dir, `out/${day}.csv`), "utf8")),
          answer.sums.map(({ t, v }) => `t,v\n${t},${v}\n`),
        );
        deepStrictEqual(
          readdirSync(join(dir, "saved")).filter((name) => !/\.(owner|request|access|step)$/.test(name)),
          DAYS.map((day) => `${day}.json`),
        );
      }
      onRound(killed);
    }
  } finally {
    api.close().closeAllConnections();
  }
  return killed;
}
