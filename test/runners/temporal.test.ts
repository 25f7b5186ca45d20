import { execFileSync } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { Client, Connection } from "@temporalio/client";
import { afterAll, beforeAll, describe, expect, inject, onTestFinished, test } from "vitest";
import { findProgram, newDatabase, sql, startPostgres, startTemporal, until } from "../support/processes.mjs";
import { pipelineFile } from "../support/projects.ts";
import { httpServer, IS_FULL_RUN, sandbox, visibleIn } from "../support/sandbox.ts";
import { serving } from "../support/serving.ts";
import { tlsGate } from "../support/tls-gate.ts";

const STEPS = `
  a: source({ columns: { id: "integer", t: "timestamp" }, async *read({ start, ds }) {
    await new Promise((resolve) => setTimeout(resolve, Number(process.env.WAIT_MS ?? 0)));
    yield [{ id: start.getUTCDate(), t: start }, { id: 100 + start / 864e5 - 19723, t: new Date("2024-01-01") }];
  } }),
  kept: model({ sql: "select * from {{ interval_rows('a') }}", key: "id", accountsFor: "a" }),
  sums: model({ sql: "select count(*) as n from {{ interval_rows('kept', by='t') }}", checks: { slow: "select 1 from pg_sleep(0.1) where random() > 2" } })`;
const file = (name, steps, end) =>
  pipelineFile(steps, `timetable: daily(), start: "2024-01-01", end: "${end}"`).replace('name: "p"', `name: "${name}"`);

describe.skipIf(!IS_FULL_RUN || !findProgram("temporal") || !inject("postgres"))("Temporal", () => {
  let temporal: Awaited<ReturnType<typeof startTemporal>>;
  beforeAll(async () => {
    temporal = await startTemporal();
  });
  afterAll(() => temporal?.stop());

  async function worker(box, { env, flags = [] } = {}) {
    const started = box.start(["worker", "--temporal", temporal.address, "--concurrency", "1", ...flags], { env });
    await until(() => started.seen.stdout.includes("Taking work"), `a worker to start ${started.seen.stderr}`);
    return started;
  }

  test("the address, namespace, TLS and API key come from Temporal's own environment variables", async () => {
    const box = await sandbox("postgres");
    box.write({ "pipeline.ts": file("gated", STEPS, "2024-01-02") });
    const admin = (text) =>
      execFileSync(findProgram("temporal"), `${text} -n tenant --address ${temporal.address}`.split(" "), {
        encoding: "utf8",
        stdio: "pipe",
      });
    admin("operator namespace create");
    await until(() => admin("workflow count"), "the namespace");
    const env = { ...(await tlsGate(box, temporal.address, "the-right-key")), TEMPORAL_NAMESPACE: "tenant" };
    const refused = await box.start(["run", "--temporal"], { env: { ...env, TEMPORAL_API_KEY: "a-wrong-key" } }).done;
    expect([refused.code, refused.stderr]).toEqual([1, expect.stringContaining("TEMPORAL_API_KEY")]);
    expect(refused.stderr).not.toContain("a-wrong-key");

    box.start(["worker", "--temporal"], { env });
    const { code, json } = await box.start(["run", "--temporal", "--json"], { env }).done;
    expect([code, json.audit.steps[0].loaded]).toEqual([0, 4]);
    expect(admin(`workflow describe -w ${json.workflows[0]}`)).toContain("COMPLETED");
  });

  test("a rebuild of an edited step is made once, and succeeds", async () => {
    const box = await sandbox("postgres");
    box.write({ "pipeline.ts": file("rebuilt", STEPS, "2024-01-02") });
    await box.cli("run");
    box.write({ "pipeline.ts": file("rebuilt", STEPS.replace("count(*) as n", "10 * count(*) as n"), "2024-01-02") });
    await worker(box);
    const { code } = await box.cli("run", "--rebuild", "sums", "--temporal", temporal.address);
    expect([code, await sql(box.warehouse, "select sum(n)::integer as n from sums")]).toEqual([0, [{ n: 40 }]]);
  });

  test("through a killed worker, a paused one, and restarts of both servers, the tables equal a clean load", async () => {
    const postgres = await startPostgres();
    onTestFinished(() => postgres.stop());
    const [box, clean] = [await sandbox(), await sandbox("postgres")];
    const url = await newDatabase(postgres.url);
    const flags = ["--warehouse", url];
    for (const each of [box, clean]) each.write({ "pipeline.ts": file("chaos", STEPS, "2024-02-29") });
    const workers = await Promise.all([1, 2, 3].map(() => worker(box, { env: { WAIT_MS: "600" }, flags })));
    const run = box.start(["run", "--temporal", temporal.address, "--json", ...flags]);
    const done = async (least) =>
      (await sql(url, "select count(*)::int as n from _daybook.intervals where state = 'done'"))[0].n >= least;
    await until(() => done(3), "work to begin");

    // A lock on the table holds a writer inside its transaction, where it is then killed.
    const blocker = sql(url, "begin; lock table a; select pg_sleep(4); commit");
    const [{ port }] = await until(async () => {
      const blocked = await sql(
        url,
        "select client_port as port from pg_stat_activity where wait_event = 'relation' and query like 'copy %'",
      );
      return blocked.length > 0 && blocked;
    }, "a write to be under way");
    const owner = Number(/pid=(\d+)/.exec(execFileSync("ss", ["-Htnp", `sport = :${port}`], { encoding: "utf8" }))[1]);
    const [paused] = workers.filter(({ child }) => child.pid !== owner);
    workers.find(({ child }) => child.pid === owner).child.kill("SIGKILL");
    await blocker;
    paused.child.kill("SIGSTOP");
    await new Promise((resolve) => setTimeout(resolve, 11_000));
    paused.child.kill("SIGCONT");
    await until(() => done(30), "work to go on");
    await postgres.restart();
    await until(() => done(40), "work to go on after PostgreSQL's restart");
    await temporal.restart();

    const { code, json, stderr } = await run.done;
    expect([code, json.work?.length ?? stderr]).toEqual([0, 180]);
    await clean.cli("run");
    for (const table of ["a", "kept", "sums"]) {
      const select = `select * from ${table} order by _interval_start, 1`;
      expect(await sql(url, select)).toEqual(await sql(clean.warehouse, select));
    }
    expect(
      await sql(
        url,
        "select step from _daybook.attempts where state = 'done' group by step, start_ms having count(*) > 1",
      ),
    ).toEqual([]);
  }, 600_000);

  test("a run outlives its command, and can be followed again or cancelled", async () => {
    const box = await sandbox("postgres");
    const steps = `s: shell({ command: "touch began; while test ! -f go; do sleep 0.1; done; touch ran-{{ ds }}" })`;
    box.write({ "pipeline.ts": file("lasting", steps, "2024-01-03") });
    const via = ["--temporal", temporal.address, "--json"];
    const started = await worker(box);
    const [cancelled] = (await box.cli("run", "--detach", ...via)).json.workflows;
    await until(() => existsSync(box.path("began")));
    expect((await box.cli("cancel", cancelled, ...via)).code).toBe(0);
    expect((await box.cli("follow", cancelled, ...via)).json.error.code).toBe("cancelled");

    const running = box.start(["run", ...via]);
    const id = await until(() => /daybook-lasting-\w+/.exec(running.seen.stderr)?.[0]);
    running.child.kill("SIGINT");
    expect((await running.done).stderr).toContain("The workers go on");
    box.write({ go: "" });
    expect((await box.cli("follow", id, ...via)).json).toMatchObject({ ok: true, work: [{}, {}, {}] });
    expect(readdirSync(box.dir).filter((name) => name.startsWith("ran-"))).toHaveLength(3);
    started.child.kill("SIGTERM");
    expect((await started.done).code).toBe(0);
  });

  test("an interval that fails after it was seen to be done fails the run", async () => {
    const box = await sandbox("postgres");
    const steps = `send: task({ run: () => void new Promise((_, no) => setTimeout(() => no(new Error("upload failed")), 1500)) }),
      next: task({ run: () => new Promise((resolve) => setTimeout(resolve, 3000)) })`;
    box.write({ "pipeline.ts": file("belated", steps, "2024-01-01") });
    await worker(box);
    const { code, json } = await box.cli("run", "--temporal", temporal.address, "--json");
    expect([code, json.work.find(({ state }) => state === "failed")?.error]).toEqual([
      1,
      expect.stringContaining("upload failed"),
    ]);
  });

  test("a file that the command sees and no worker does fails the run", async () => {
    const box = await sandbox("postgres");
    const text = file("unshared", `a: files({ path: "{{ ds }}.csv", columns: { v: "integer" } })`, "2024-01-02");
    box.write({ "pipeline.ts": text, "2024-01-01.csv": "v\n1\n", "2024-01-02.csv": "v\n2\n" });
    box.write({ "far/pipeline.ts": text, "far/2024-01-01.csv": "v\n1\n" });
    await worker(box, { flags: ["--file", "far/pipeline.ts"] });
    const { code, json } = await box.cli("run", "--temporal", temporal.address, "--json");
    expect([code, json.work.map(({ state }) => state)]).toEqual([1, ["done", "blocked"]]);
  });

  test("a failure that a retry mends is no failure of the run", async () => {
    const box = await sandbox("postgres");
    box.write({
      "pipeline.ts": file(
        "retrying",
        `s: shell({ command: "test -f tried || { touch tried; exit 1; }", retries: 1, retryDelay: "PT2S" })`,
        "2024-01-01",
      ),
    });
    await worker(box);
    expect((await box.cli("run", "--temporal", temporal.address, "--json")).json).toMatchObject({
      ok: true,
      work: [{ state: "done" }],
    });
  });

  // Side by side, as each waits for a worker that fits before it gives up.
  test("a worker that differs in its version, in a var that only a function reads, or in any option, refuses the work", async () => {
    const refusal = async (name, [before, after], flags = []) => {
      const box = await sandbox("postgres");
      const write = (step) =>
        box.write({
          "pipeline.ts": file(name, step, "2024-01-01").replace("steps:", 'vars: { region: "us" }, steps:'),
        });
      write(before);
      await worker(box);
      write(after);
      const { code, json } = await box.cli("run", "--temporal", temporal.address, "--json", ...flags);
      return { exit: code, ...json.error, files: visibleIn(box.dir) };
    };
    const reading = (own) =>
      `a: source({ ${own} columns: { region: "text" }, read: ({ vars }) => [{ region: vars.region }] })`;
    const refusals = await Promise.all([
      refusal(
        "versions",
        ["old", "new"].map((name) => `s: shell({ command: "touch ${name}" })`),
      ),
      refusal("vars", ["", ""].map(reading), ["--var", "region=eu"]),
      refusal("options", ["", 'refresh: "P1D",'].map(reading)),
    ]);
    expect(refusals).toMatchObject(Array(3).fill({ exit: 2, code: "worker_mismatch", files: ["pipeline.ts"] }));
    expect(refusals[0].message).toContain("another version");
  });

  test("a long run starts its history afresh, and serve hands its work to workers", async () => {
    const box = await sandbox("postgres");
    const steps = [1, 2, 3, 4].map((n) => `t${n}: task({ run() {} })`).join();
    box.write({ "pipeline.ts": file("long", steps, "2024-03-04") });
    await worker(box, { flags: ["--concurrency", "4"] });
    const [id] = (await box.cli("run", "--now", "2024-03-04", "--temporal", temporal.address, "--json")).json.workflows;
    const connection = await Connection.connect({ address: temporal.address });
    onTestFinished(() => connection.close());
    const handle = new Client({ connection }).workflow.getHandle(id);
    const { events } = await handle.fetchHistory();
    expect([
      events[0].workflowExecutionStartedEventAttributes.continuedExecutionRunId.length > 0,
      events.length < 1500,
    ]).toEqual([true, true]);
    const server = await serving(box, "--temporal", temporal.address);
    await until(async () => (await server.api("pipelines/long")).states.done === 4 * 64, "the last day");
    expect(server.seen.stdout).toContain("Started the workflow daybook-long-");
  });

  test("a command takes one interval at a time, as in a local run", async () => {
    const box = await sandbox("postgres");
    const steps =
      'pull: task({ async run({ ds }) { writeFileSync("tmp", ds); await new Promise((go) => setTimeout(go, 300)); copyFileSync("tmp", ds); } })';
    box.write({
      "pipeline.ts": `import { copyFileSync, writeFileSync } from "node:fs";\n${file("alone", steps, "2024-01-03")}`,
    });
    await worker(box, { flags: ["--concurrency", "4"] });
    expect((await box.cli("run", "--temporal", temporal.address)).code).toBe(0);
    const names = ["2024-01-01", "2024-01-02", "2024-01-03"];
    expect(names.map(box.read)).toEqual(names);
  });

  test("a worker records the arrivals that an earlier task has brought", async () => {
    const box = await sandbox("postgres");
    const steps = `pull: task({ run: ({ ds }) => void (mkdirSync("new", { recursive: true }), writeFileSync("new/" + ds + ".csv", "v\\n" + ds.at(-1))) }),
      raw: files({ path: "new/*.csv", byArrival: true, columns: { v: "integer" } })`;
    box.write({
      "pipeline.ts": `import { mkdirSync, writeFileSync } from "node:fs";\n${file("arriving", steps, "2024-01-02")}`,
    });
    await worker(box);
    expect((await box.cli("run", "--now", "2024-01-03", "--temporal", temporal.address)).code).toBe(0);
    expect(await box.byHand("select v from raw order by 1")).toEqual([{ v: 1 }, { v: 2 }]);
  });

  test("workers leave the intervals that serve holds back, when they take another of the same step", async () => {
    const box = await sandbox("postgres");
    const steps = `ready: source({ columns: { n: "integer" }, async read({ ds }) {
        if (ds === "2024-01-02") await until(() => existsSync("asked") && new Promise((go) => setTimeout(go, 500, true)));
        return [{ n: writeFileSync(ds, "") ?? 1 }];
      } }),
      report: source({ columns: { ready: "boolean" }, read: ({ ds }) => [{ ready: writeFileSync("asked", "") ?? existsSync(ds) }] })`;
    const imports = `import { existsSync, writeFileSync } from "node:fs";
      const until = async (look) => { while (!(await look())) await new Promise((go) => setTimeout(go, 20)); };`;
    box.write({ "pipeline.ts": imports + file("held", steps, "2024-01-02") });
    await box.cli("run", "--now", "2024-01-02", "--step", "ready");
    await worker(box, { flags: ["--concurrency", "4"] });
    const server = await serving(box, "--temporal", temporal.address);
    await until(async () => (await server.api("pipelines/held")).states.done === 4, "both days");
    expect(await box.byHand("select ready from report")).toEqual([{ ready: true }, { ready: true }]);
  });

  test("a task that blocks its workers' heartbeats ends the run after a bounded number of takeovers", async () => {
    const box = await sandbox("postgres");
    const steps =
      'send: task({ run: () => execSync("echo once >> sent; sleep 600", { cwd: import.meta.dirname, timeout: 60_000 }) })';
    box.write({
      "pipeline.ts": `import { execSync } from "node:child_process";\n${file("blocking", steps, "2024-01-01")}`,
    });
    await Promise.all([1, 2, 3, 4].map(() => worker(box)));
    const { code, stderr } = await box.cli("run", "--temporal", temporal.address);
    expect([code, stderr, box.read("sent")]).toEqual([
      1,
      expect.stringMatching(/3 workers in a row fell silent[\s\S]*execSync/),
      "once\n".repeat(3),
    ]);
  });

  test("workers read a mirror and redo values, and the command makes the checks of whole tables", async () => {
    const [box, { warehouse: url }] = [await sandbox("postgres"), await sandbox("postgres")];
    await sql(url, "create table t (id int primary key, u text); insert into t values (1, 'a'), (2, 'a'), (3, 'b')");
    const steps = `t: mirror({ url: "${url}", table: "t" }),
      counts: table({ per: "u", sql: "select count(*)::int as n from {{ rows_per('t') }}",
        checks: { few: { sql: "select * from {{ this }} where n > 2", scope: "table" } } })`;
    box.write({ "pipeline.ts": file("mirrored", steps, "2024-01-01") });
    await worker(box);
    const run = async (...flags) => (await box.cli("run", "--temporal", temporal.address, ...flags)).code;
    expect(await run()).toBe(0);
    await sql(url, "update t set u = 'a'");
    expect([await run("--refetch"), await box.byHand("select * from counts")]).toEqual([1, [{ u: "a", n: 3 }]]);
  });

  test("a refusal from S3 fails the run at once, and a terminated workflow says how to go on", async () => {
    const box = await sandbox("postgres");
    const s3 = await httpServer(({ headers }, response) => {
      if (!headers.authorization.includes("=worker/"))
        return "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>";
      response.statusCode = 403;
      return "<Error><Code>AccessDenied</Code></Error>";
    });
    const env = (key) => ({ AWS_ENDPOINT_URL: s3.url, AWS_ACCESS_KEY_ID: key, AWS_SECRET_ACCESS_KEY: "test-secret" });
    const steps =
      'a: files({ path: "s3://in/{{ ds }}/*.csv", columns: { id: "integer" } }), b: shell({ command: "touch started; sleep 60" })';
    box.write({ "pipeline.ts": file("denied", steps, "2024-01-01") });
    await worker(box, { env: env("worker") });
    const run = (step) => box.start(["run", "--step", step, "--temporal", temporal.address], { env: env("command") });
    expect(await run("a").done).toMatchObject({ code: 1, stderr: expect.stringContaining("AccessDenied") });

    const running = run("b");
    await until(() => existsSync(box.path("started")));
    const id = await until(() => /daybook-denied-\w+/.exec(running.seen.stdout + running.seen.stderr)?.[0]);
    execFileSync(findProgram("temporal"), ["workflow", "terminate", "--address", temporal.address, "-w", id]);
    expect(await running.done).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(new RegExp(`${id} was terminated[^]*same command again`)),
    });
  });

  test("a key that expires while a run is followed ends the command", async () => {
    const box = await sandbox("postgres");
    box.write({ "pipeline.ts": file("expiring", 'b: shell({ command: "true" })', "2024-01-01") });
    const env = await tlsGate(box, temporal.address, "the-key", (path) => path.endsWith("GetWorkflowExecutionHistory"));
    expect(await box.start(["run", "--temporal"], { env }).done).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/refused.*daybook follow/s),
    });
  });

  test("workers load undated files by the record of arrivals", async () => {
    const box = await sandbox("postgres");
    const steps = 't: files({ path: "drop/*.csv", byArrival: true, history: true, columns: { id: "integer" } })';
    box.write({ "pipeline.ts": file("undated", steps, "2024-01-02") });
    await worker(box);
    for (const id of [1, 2]) {
      box.write({ [`drop/${id}.csv`]: `id\n${id}\n` });
      expect((await box.cli("run", "--temporal", temporal.address)).code).toBe(0);
    }
    const { json } = await box.cli("query", "select _interval_start as at from t order by id", "--json");
    expect(json.map(({ at }) => at.slice(0, 10))).toEqual(["0001-01-01", "2024-01-02"]);
  });

  test("two pipelines that read each other run in the order of their steps, and follow each other's changes", async () => {
    const box = await sandbox("postgres");
    const from = (name) => `model({ sql: "select sum(v) + 1 as v from {{ rows_as_of('${name}') }}" })`;
    const one = (name, steps) =>
      `pipeline({ name: "${name}", timetable: daily(), start: "2024-01-01", end: "2024-01-02", steps: { ${steps} } })`;
    const pipelines = [
      one("left", `a: files({ path: "{{ ds }}.csv", columns: { v: "integer" } }), c: ${from("right.b")}`),
      one("right", `b: ${from("left.a")}`),
    ];
    box.write({
      "2024-01-01.csv": "v\n1\n",
      "2024-01-02.csv": "v\n2\n",
      "pipeline.ts": `import { daily, files, model, pipeline } from "daybook"; export default [${pipelines}];`,
    });
    await worker(box);
    const totals = async (...args) => {
      expect((await box.cli(...args, "--temporal", temporal.address)).code).toBe(0);
      return (await box.cli("query", "select v from c order by 1", "--json")).json.map(({ v }) => v);
    };
    expect(await totals("run")).toEqual([3, 7]);
    box.write({ "2024-01-01.csv": "v\n10\n" });
    expect(await totals("backfill", "--from", "2024-01-01", "--to", "2024-01-01")).toEqual([12, 25]);
  });
});
