import { deepStrictEqual } from "node:assert";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { DuckDBInstance } from "@duckdb/node-api";
import { findProgram, startPostgres } from "../test/support/processes.mjs";

export const BIN = resolve("dist/daybook.js");
export const BY_HAND = resolve("bench/by-hand.mjs");
const REPORT_MEMORY =
  "--import=data:text/javascript,process.on('exit',()=>process.stderr.write('peak:'+process.resourceUsage().maxRSS))";

/** Times one whole process. */
export async function timed(command, args, cwd) {
  const startedMs = performance.now();
  const child = spawn(command, args, { cwd });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
  const [code] = await once(child, "close");
  return {
    seconds: (performance.now() - startedMs) / 1000,
    megabytes: Number(/peak:(\d+)/.exec(output)?.[1]) / 1024,
    code,
    output,
  };
}

export async function node(cwd, args, expectedCode = 0) {
  const result = await timed(process.execPath, [REPORT_MEMORY, ...args], cwd);
  deepStrictEqual(result.code, expectedCode, result.output);
  return result;
}

/** The run with the median time, for each of some measurements, taken in turns so that they share the machine's moods. */
export async function medians(times, ...measures) {
  const runs = measures.map(() => []);
  for (let time = 0; time < times; time++)
    for (const [at, measure] of measures.entries()) runs[at].push(await measure());
  return runs.map((own) => own.sort((a, b) => a.seconds - b.seconds)[Math.floor(times / 2)]);
}

export async function duck(database, sql) {
  const instance = await DuckDBInstance.create(database);
  const connection = await instance.connect();
  const rows = (await connection.runAndReadAll(sql)).getRowsJson();
  connection.closeSync();
  instance.closeSync();
  return rows;
}

export async function checkCount(database, sql, expected) {
  deepStrictEqual(Number((await duck(database, sql))[0][0]), expected, sql);
}

/** Each of `steps` is one pipeline's. Several are named p0, p1 and so on. */
export function writePipeline(dir, settings, ...steps) {
  mkdirSync(dir, { recursive: true });
  const pipelines = steps.map(
    (own, at) => `pipeline({ name: "${steps.length > 1 ? `p${at}` : "bench"}", ${settings}, steps: { ${own} } })`,
  );
  writeFileSync(
    join(dir, "pipeline.ts"),
    `import { daily, files, hourly, http, mirror, model, pipeline, source, sync, table } from "daybook";\nexport default [${pipelines}];`,
  );
}

export const seconds = (run) => `${run.seconds.toFixed(2)} s`;
export const ratio = (run, baseline, most) => ({
  daybook: seconds(run),
  baseline: seconds(baseline),
  result: `${(run.seconds / baseline.seconds).toFixed(2)} times`,
  target: `at most ${most}`,
  met: run.seconds <= most * baseline.seconds,
});
export const speedUp = (run, baseline, least) => ({
  daybook: seconds(run),
  baseline: seconds(baseline),
  result: `${(baseline.seconds / run.seconds).toFixed(2)} times faster`,
  target: `at least ${least}`,
  met: baseline.seconds >= least * run.seconds,
});
export const memory = (megabytes, most) => ({
  daybook: `${Math.round(megabytes)} MB`,
  target: `under ${most} MB`,
  met: megabytes < most,
});

/** Copies a database and flushes it, or the timed process would pay for the whole copy at its first commit. */
export function restore(from, to) {
  writeFileSync(to, readFileSync(from), { flush: true });
}

/** `measure` gives lines of the table, by name. */
export async function withPostgres(name, programs, measure) {
  const absent = programs.find((program) => !findProgram(program));
  if (absent) return { [name]: { result: `skipped: ${absent} is not installed` } };
  const postgres = await startPostgres({ durable: true });
  return measure(postgres.url).finally(() => postgres.stop());
}

/** What `serve` takes once it has nothing to do. */
export async function idle(dir, ...flags) {
  const server = spawn(process.execPath, [BIN, "serve", "--port", "0", ...flags], { cwd: dir, stdio: "ignore" });
  const ticks = () =>
    readFileSync(`/proc/${server.pid}/stat`, "utf8")
      .split(" ")
      .slice(13, 15)
      .reduce((sum, each) => sum + Number(each), 0);
  await sleep(45_000);
  const before = ticks();
  await sleep(60_000);
  const percent = (ticks() - before) / 60;
  const megabytes = Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${server.pid}/status`, "utf8"))[1]) / 1024;
  await Promise.all([once(server, "exit"), server.kill()]);
  return {
    memory: memory(megabytes, 200),
    processor: { daybook: `${percent.toFixed(2)}%`, target: "under 1% of a core", met: percent < 1 },
  };
}
