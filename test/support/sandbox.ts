import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import { daily, files, open, pipeline } from "daybook";
import { describe, inject, onTestFinished, test } from "vitest";
import { byHandOnLake } from "./lake.ts";
import { newDatabase, sql } from "./processes.mjs";
import { throughCommandLine } from "./through-cli.ts";

export const ROOT = resolve(import.meta.dirname, "../..");
export const BIN = join(ROOT, "dist/daybook.js");
export const NOW = "2024-01-04T00:05:00Z";

export const IS_FULL_RUN = Boolean(process.env.DAYBOOK_TEST_ALL);
/** A test that takes seconds, and so is left to the full run. */
export const longTest = test.skipIf(!IS_FULL_RUN);

/** Runs a suite on each real warehouse. PostgreSQL's turn is left to the full run. */
export function onEachWarehouse(name, suite) {
  describe(`${name}, on DuckDB`, () => suite("duckdb"));
  describe.skipIf(!IS_FULL_RUN)(`${name}, on PostgreSQL`, () => suite("postgres"));
}

/** The same, and on a lake too. */
export function onEveryWarehouse(name, suite) {
  onEachWarehouse(name, suite);
  describe.skipIf(!IS_FULL_RUN)(`${name}, on a lake`, () => suite("lake"));
}

/** Starts the built command line. `done` gives how it ended. */
export function start(cwd, args, { env = {}, command = [process.execPath, BIN] } = {}) {
  const child = spawn(command[0], [...command.slice(1), ...args], {
    cwd,
    env: { ...process.env, ...env },
    stdio: ["ignore", "pipe", "pipe"],
  });
  const seen = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (text) => (seen[name] += text));
  onTestFinished(() => void child.kill("SIGKILL"));
  const done = once(child, "close").then(([code, signal]) => ({
    code,
    signal,
    ...seen,
    json: args.includes("--json") && code !== null ? JSON.parse(seen.stdout) : undefined,
  }));
  return { child, seen, done };
}

/** A folder and a warehouse that go when the test ends. DAYBOOK_TEST_LAKE puts a lake in the place of each DuckDB file. */
export async function sandbox(asked = "duckdb") {
  const engine = asked === "duckdb" && process.env.DAYBOOK_TEST_LAKE ? "lake" : asked;
  const dir = realpathSync(mkdtempSync(join(tmpdir(), "daybook-test-")));
  const warehouse = engine === "duckdb" ? join(dir, "warehouse.duckdb") : await newDatabase(inject("postgres"));
  const lake = engine === "lake" ? join(dir, ".lake") : undefined;
  const opened = [];
  const closeAll = async () => {
    for (const daybook of opened.splice(0)) await daybook.close();
  };
  onTestFinished(async () => {
    await closeAll();
    rmSync(dir, { recursive: true, force: true });
    if (engine !== "duckdb")
      await sql(`${inject("postgres")}/postgres`, `drop database ${warehouse.split("/").at(-1)} with (force)`);
  });
  const box = {
    dir,
    warehouse,
    lake,
    path: (name) => join(dir, name),
    read: (name) => readFileSync(join(dir, name), "utf8"),
    remove: (name) => rmSync(join(dir, name), { recursive: true }),
    write(contents) {
      for (const [name, content] of Object.entries(contents)) {
        mkdirSync(dirname(join(dir, name)), { recursive: true });
        writeFileSync(join(dir, name), content);
      }
    },
    writeParquet: (name, select) => duck(`copy (${select}) to '${join(dir, name)}'`),
    async openSource(source, options = {}) {
      const daybook = await open(source, { warehouse, lake, ...options });
      opened.push(daybook);
      return process.env.DAYBOOK_TEST_CLI
        ? throughCommandLine(BIN, daybook, source, { warehouse, lake, ...options })
        : daybook;
    },
    /** A daily pipeline from 1 January 2024, with three days due unless `now` says otherwise. */
    open(steps, { now = NOW, env, ...rest } = {}) {
      return box.openSource(pipeline({ name: "p", timetable: daily(), start: "2024-01-01", steps, ...rest }), {
        dir,
        now,
        env,
      });
    },
    start: (args, options = {}) =>
      start(dir, args, { ...options, env: { DAYBOOK_WAREHOUSE: warehouse, DAYBOOK_LAKE: lake, ...options.env } }),
    cli: (...args) => box.start(args).done,
    /** Runs SQL on the warehouse as a user's own tool would. */
    async byHand(text) {
      await closeAll();
      if (engine === "lake") return byHandOnLake(box, text);
      return engine === "postgres" ? sql(warehouse, text) : duck(text, warehouse);
    },
  };
  return box;
}

export async function duck(text, path = ":memory:") {
  const instance = await DuckDBInstance.create(path);
  const connection = await instance.connect();
  try {
    return (await connection.runAndReadAll(text)).getRowObjectsJson();
  } finally {
    connection.closeSync();
    instance.closeSync();
  }
}

/** A real HTTP server on loopback. `requests` has what it was asked. */
export async function httpServer(handle) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const asked = {
      url: new URL(request.url, "http://test"),
      method: request.method,
      headers: request.headers,
      body: (await request.toArray()).join(""),
      at: performance.now(),
    };
    requests.push(asked);
    const body = await handle(asked, response);
    if (body !== undefined) response.end(typeof body === "string" ? body : JSON.stringify(body));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, requests };
}

export const daySource = (columns, options = {}) => files({ path: "in/{{ ds }}.csv", columns, ...options });

/** Files for `daySource`, by the day of January 2024. */
export const days = (header, byDay) =>
  Object.fromEntries(
    Object.entries(byDay).map(([day, rows]) => [
      `in/2024-01-${day.padStart(2, "0")}.csv`,
      `${[header, ...rows].join("\n")}\n`,
    ]),
  );

/** Work or status as short lines: "events 01-02 done". */
export const brief = (items) =>
  items.map(({ step, start, state }) => `${step} ${start?.slice(5, 16).replace("T00:00", "") ?? "-"} ${state}`);

export const values = async (daybook, text) => (await daybook.query(text)).map(Object.values);

/** The names in a folder, less Daybook's hidden records. */
export const visibleIn = (folder) => readdirSync(folder).filter((name) => !name.startsWith("."));
