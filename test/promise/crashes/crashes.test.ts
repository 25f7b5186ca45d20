import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { expect, inject, test, vi } from "vitest";
import * as bytes from "../../../src/ingest/bytes.ts";
import * as subscribers from "../../../src/reads/subscribers.ts";
import { sql, until } from "../../support/processes.mjs";
import { COUNTED, pipelineFile, RAW } from "../../support/projects.ts";
import {
  BIN,
  brief,
  daySource,
  days,
  duck,
  IS_FULL_RUN,
  longTest,
  onEachWarehouse,
  ROOT,
  sandbox,
  start,
  values,
} from "../../support/sandbox.ts";
import { killRuns } from "./kills.mjs";

const FILES = days("id", { 1: [1], 2: [2, 22], 3: [3] });
const ENDLESS =
  "select count(*) as n from generate_series(1, 999999) a (i), generate_series(1, 999999) b (j) where i + j = i * j";

longTest(
  "after SIGKILL at any moment, the next run ends as a clean load would",
  async () => {
    const kills = IS_FULL_RUN ? 25 : 3;
    const killed = await killRuns({ bin: BIN, dir: (await sandbox()).path("work"), seed: 1, kills });
    expect(killed.load + killed.correction + killed.rebuild).toBeGreaterThanOrEqual(kills);
  },
  900_000,
);

onEachWarehouse("faults", (engine) => {
  test("Ctrl-C stops a query, keeps what was committed, and says how to go on", async () => {
    const box = await sandbox(engine);
    box.write({
      ...FILES,
      "pipeline.ts": pipelineFile(`${RAW}, flag: shell({ command: "touch flag" }), slow: table({ sql: "${ENDLESS}" })`),
    });
    const running = box.start(["run"]);
    await until(() => existsSync(box.path("flag")));
    await new Promise((resolve) => setTimeout(resolve, 500));
    running.child.kill("SIGINT");
    expect(await running.done).toMatchObject({
      code: 130,
      stderr: expect.stringMatching(/committed is kept.*same command again/),
    });
    expect(
      brief((await box.cli("status", "--json")).json.intervals).filter((line) => !line.startsWith("flag")),
    ).toEqual(["raw 01-01 done", "raw 01-02 done", "raw 01-03 done", "slow - pending"]);
  });

  test("a killed run takes its command with it, and its claim holds nobody up", async () => {
    const box = await sandbox(engine);
    box.write({ "pipeline.ts": pipelineFile(`s: shell({ command: "test -f pid || { echo $$ > pid; sleep 600; }" })`) });
    const running = box.start(["run"]);
    const stat = `/proc/${await until(() => box.read("pid").trim())}/stat`;
    expect((await box.cli("status", "--json")).json.intervals[0].state).toBe("running");
    running.child.kill("SIGKILL");
    await until(() => !existsSync(stat) || readFileSync(stat, "utf8").includes(") Z"), "the command to end");
    expect((await box.cli("run")).code).toBe(0);
  });

  longTest("three commands at once commit each interval once, and all exit 0", async () => {
    const box = await sandbox(engine);
    const slow =
      "select count(*) as n from {{ interval_rows('raw') }}, generate_series(1, 400000) g (i) where md5(cast(i as text)) < 'g'";
    const steps = `${RAW}, m: model({ sql: "${slow}" }), s: shell({ command: "sleep 0.3; echo {{ ds }} >> ran" })`;
    box.write({ ...FILES, "pipeline.ts": pipelineFile(steps) });
    const results = await Promise.all(
      [1, 2, 3].map(() => box.cli("backfill", "--from", "2024-01-01", "--to", "2024-01-03", "--batch", "1", "--json")),
    );
    expect(results.map(({ code, stderr }) => code || stderr.match(/error.*/)?.[0])).toEqual([
      undefined,
      undefined,
      undefined,
    ]);
    expect(brief(results.flatMap(({ json }) => json.work)).sort()).toEqual(
      ["m", "raw", "s"].flatMap((step) => [1, 2, 3].map((day) => `${step} 01-0${day} done`)),
    );
    expect([box.read("ran").length, (await box.cli("query", "select sum(n) as n from m", "--json")).json]).toEqual([
      33,
      [{ n: 1_600_000 }],
    ]);
  });

  longTest("100 intervals at --concurrency 8 are all done", async () => {
    const box = await sandbox(engine);
    const steps = `a: source({ read: async ({ ds }) => [{ ds }], columns: { ds: "text" } }), t: task({ dependsOn: ["a"], run: ({ query }) => query("select 1") })`;
    box.write({ "pipeline.ts": pipelineFile(steps, 'timetable: daily(), start: "2024-01-01", end: "2024-04-09"') });
    const { json } = await box.cli("run", "--concurrency", "8", "--json");
    expect([json.ok, json.work.length, json.audit.steps[0].loaded]).toEqual([true, 200, 100]);
  });

  test("a reader never sees a re-run's delete: it gets the old rows, or on DuckDB waits its turn", async () => {
    const box = await sandbox(engine);
    box.write(FILES);
    const [reader, writer] = [
      await box.open({ raw: daySource({ id: "integer" }) }),
      await box.open({ raw: daySource({ id: "integer" }) }),
    ];
    await reader.run();
    box.write(days("id", { 2: [7] }));
    const total = async () => (await values(reader, "select sum(id) from raw"))[0][0];
    const seen = {};
    // This is called once the old rows are deleted and the new ones are in.
    const spy = vi.spyOn(subscribers, "markReaders").mockImplementation(async () => {
      seen.reading = total();
      seen.meanwhile = await (engine === "postgres"
        ? seen.reading
        : Promise.race([seen.reading, sleep(500, "waiting")]));
      throw new Error("in mid-write");
    });
    const { work } = await writer.run();
    spy.mockRestore();
    expect([work[0].error, seen.meanwhile]).toEqual(["in mid-write", engine === "postgres" ? 28 : "waiting"]);
    expect([await seen.reading, await total()]).toEqual([28, 28]);
  });

  longTest("a newer ledger is refused", async () => {
    const box = await sandbox(engine);
    box.write({ ...FILES, "pipeline.ts": pipelineFile(RAW) });
    await box.cli("run");
    await box.byHand("update _daybook.format set version = 4");
    for (const command of ["run", "status"])
      expect(await box.cli(command)).toMatchObject({
        code: 2,
        stderr: expect.stringMatching(/format 4.*up to 3[\s\S]*Upgrade/),
      });
    expect((await box.cli("run")).stderr).not.toContain("s3cret-pw");
  });
});

longTest.skipIf(!inject("postgres"))(
  "a writer that is paused inside COPY is cut off, and commits nothing when it wakes",
  async () => {
    const box = await sandbox("postgres");
    box.write({ ...FILES, "pipeline.ts": pipelineFile(RAW) });
    await box.cli("backfill", "--from", "2024-01-01", "--to", "2024-01-01");
    const blocker = new pg.Client(box.warehouse);
    await blocker.connect();
    await blocker.query("begin; lock table raw in share mode");
    const paused = box.start(["run"]);
    await until(
      async () =>
        (
          await sql(
            box.warehouse,
            "select 1 from pg_stat_activity where datname = current_database() and wait_event = 'relation'",
          )
        ).length > 0,
    );
    paused.child.kill("SIGSTOP");
    await blocker.end();
    expect((await box.cli("run")).code).toBe(0);
    const attempts = await box.byHand("select * from _daybook.attempts order by start_ms");
    paused.child.kill("SIGCONT");
    expect(await paused.done).toMatchObject({ code: 0, stdout: expect.stringContaining("Nothing to do") });
    expect(await box.byHand("select * from _daybook.attempts order by start_ms")).toEqual(attempts);
    expect(await box.byHand("select count(*)::int as n from raw")).toEqual([{ n: 4 }]);
  },
);

test("a file replaced while it is being read is read again", async () => {
  const box = await sandbox();
  box.write(days("id", { 1: [1] }));
  const daybook = await box.open({ raw: daySource({ id: "integer" }) }, { end: "2024-01-01" });
  const { digestOf } = bytes;
  const spy = vi.spyOn(bytes, "digestOf").mockImplementationOnce((hash) => {
    appendFileSync(box.path("in/2024-01-01.csv"), "2\n");
    return digestOf(hash);
  });
  expect((await daybook.run()).work).toMatchObject([{ state: "done", rows: 2 }]);
  expect([spy.mock.calls.length, (await daybook.plan()).work]).toEqual([2, []]);
  spy.mockRestore();
});

longTest("a reader that holds the file is waited for, named, and given up on", async () => {
  const box = await sandbox();
  box.write({ ...FILES, "pipeline.ts": pipelineFile(RAW) });
  await box.cli("backfill", "--from", "2024-01-01", "--to", "2024-01-01");
  const hold = `require("@duckdb/node-api").DuckDBInstance.create(process.argv[1], { access_mode: "read_only" }).then((db) => { console.log("held"); setInterval(() => db, 999); })`;
  const reader = start(ROOT, [box.warehouse], { command: [process.execPath, "-e", hold] });
  await until(() => reader.seen.stdout);
  expect(await box.cli("run", "--lock-timeout", "PT1S")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(`held by process ${reader.child.pid} .*within 1s`),
  });
  const waiting = box.start(["run"]);
  await until(() => waiting.seen.stdout.includes("Waiting up to 2m"));
  reader.child.kill();
  expect((await waiting.done).code).toBe(0);
});

longTest("a disk that fills fails loudly, and the next run goes on", async () => {
  const box = await sandbox();
  box.write({
    ...FILES,
    "pipeline.ts": pipelineFile(
      `${RAW}, big: model({ sql: "select md5((id * 1000000 + i)::text) as h from {{ interval_rows('raw') }}, range(200000) r (i)" })`,
    ),
  });
  // A limit on file size makes writes fail as a full disk does, and needs no privileges.
  const command = ["sh", "-c", 'trap "" XFSZ; ulimit -f 8000; exec "$@"', "sh", process.execPath, BIN];
  expect(await box.start(["run"], { command }).done).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`The disk is full at ${box.dir}:`),
  });
  expect((await box.cli("run")).code).toBe(0);
  expect((await box.cli("query", "select count(*) as n from big", "--json")).json).toEqual([{ n: 800_000 }]);
});

test.each([
  ["text", async (path) => writeFileSync(path, "id\n1\n".repeat(3000)), /cannot be opened/],
  [
    "a damaged database",
    async (path) =>
      duck("create table t as from range(9)", path).then(() => writeFileSync(path, readFileSync(path).fill(7, 4096))),
    /cannot be opened/,
  ],
  [
    "another program's database",
    (path) => duck("create table theirs as select 1", path),
    /not Daybook's[\s\S]*--adopt/,
  ],
])("%s is refused as a warehouse, and left untouched", async (_, make, message) => {
  const box = await sandbox();
  box.write({ ...FILES, "pipeline.ts": pipelineFile(COUNTED) });
  await make(box.warehouse);
  const before = readFileSync(box.warehouse);
  expect(await box.cli("run")).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
  expect(readFileSync(box.warehouse).equals(before)).toBe(true);
  expect((await box.cli("run", "--adopt")).code).toBe(message.source.includes("adopt") ? 0 : 2);
});
