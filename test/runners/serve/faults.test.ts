// What one piece of work can do to the others, and what `serve` says when things are wrong.
import { existsSync, statSync } from "node:fs";
import { createConnection, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { DuckDBInstance } from "@duckdb/node-api";
import { daily, pipeline, task } from "daybook";
import { expect, inject, onTestFinished, test } from "vitest";
import { sql, until } from "../../support/processes.mjs";
import { COUNTED, pipelineFile, RAW } from "../../support/projects.ts";
import { days, duck, httpServer, longTest, onEachWarehouse, sandbox } from "../../support/sandbox.ts";
import { scheduled, serving } from "../../support/serving.ts";

const PROBE = 'probe: table({ path: "probe.csv", columns: { n: "integer" } })';

/** Has the scheduler go through all its steps twice more, so that whatever it would start by itself has been started. */
async function twoMorePasses(box, { url }) {
  for (const rows of [2, 3]) {
    box.write({ "probe.csv": `n\n${"1\n".repeat(rows)}` });
    const loaded = new RegExp(`daybook_rows\\{.*step="probe"\\} ${rows}`);
    await until(async () => loaded.test(await (await fetch(`${url}/metrics`)).text()), "the probe's rows");
  }
}

const THREE_DAYS = days("id", { 1: [1], 2: [2], 3: [3] });
const notifying = (hook) => `timetable: daily(), start: "2024-01-01", end: "2024-01-03", notify: "${hook.url}"`;
const alertsTo = (hook) => hook.requests.map(({ body }) => JSON.parse(body));
const stepIn = ({ steps }, name) => steps.find((step) => step.name === name).states;

onEachWarehouse("a hung command", (engine) => {
  longTest("holds back only what depends on it, through a job and a reload", async () => {
    const box = await sandbox(engine);
    const steps = `hung: shell({ command: "while test {{ ds }} = 2024-01-03 && test ! -f go; do sleep 0.1; done; echo {{ ds }} >> ran" }),
      after: shell({ command: "true", dependsOn: ["hung"] }), ${COUNTED}`;
    box.write({ ...days("id", { 1: [1], 2: [2] }), "pipeline.ts": pipelineFile(steps) });
    const { api, summary } = await serving(box, "--concurrency", "2");
    const held = await summary((now) => stepIn(now, "after").done === 2 && stepIn(now, "n").done === 2);
    expect([stepIn(held, "hung"), stepIn(held, "after")]).toEqual([
      { done: 2, running: 1 },
      { done: 2, waiting: 1 },
    ]);

    const { id } = await api("pipelines/p/jobs", { action: "rerun", step: "n", from: "2024-01-01", to: "2024-01-02" });
    await until(async () => (await api(`jobs/${id}`)).state === "done");
    box.write({ ...THREE_DAYS, "pipeline.ts": pipelineFile(`${steps}, more: shell({ command: "true" })`) });
    await summary((now) => now.steps.length === 5 && stepIn(now, "more").done === 3 && stepIn(now, "n").done === 3);
    box.write({ go: "" });
    await summary(({ owed }) => owed === 0);
    expect(box.read("ran").split("\n").sort()).toEqual(["", "2024-01-01", "2024-01-02", "2024-01-03"]);
  });
});

longTest(
  "a slow job holds back no new file, and a command that meets it says so and obeys --lock-timeout",
  async () => {
    const box = await sandbox();
    box.write({
      ...days("id", { 1: [1] }),
      "pipeline.ts": pipelineFile(`s: shell({ command: "test ! -f hold || sleep 600" }), ${COUNTED}`),
    });
    const { api, summary } = await serving(box);
    await summary((now) => stepIn(now, "s").done === 3);
    box.write({ hold: "" });
    await api("pipelines/p/jobs", { action: "rerun", step: "s", from: "2024-01-01", to: "2024-01-01" });
    await summary(({ states }) => states.running === 1);
    box.write(THREE_DAYS);
    await summary((now) => stepIn(now, "n").done === 3);
    const waited = await box.cli("backfill", "--from", "2024-01-01", "--to", "2024-01-01", "--lock-timeout", "PT2S");
    expect(waited.code).toBe(1);
    expect(waited.stdout).toMatch(/Waiting up to 2s for "s" for 2024-01-01[\s\S]*did not finish within 2s/);
  },
);

longTest("a job that is cancelled while another program holds the warehouse leaves no claim", async () => {
  const box = await sandbox();
  box.write({ "pipeline.ts": pipelineFile(`s: shell({ command: "test ! -f hold || sleep 600" })`) });
  const { api, summary } = await serving(box);
  await summary(({ owed, states }) => owed === 0 && states.done === 3);
  await api("pipelines/p/pause", {});
  box.write({ hold: "" });
  const { id } = await api("pipelines/p/jobs", { action: "rerun", from: "2024-01-01", to: "2024-01-01" });
  await summary(({ states }) => states.running === 1);
  const holder = await until(() => DuckDBInstance.create(box.warehouse));
  await api(`jobs/${id}/cancel`, {});
  await until(async () => (await api(`jobs/${id}`)).state === "cancelled");
  // Long enough that its first tries to let the claim go have timed out.
  await sleep(1000);
  holder.closeSync();
  await summary(({ states }) => states.pending === 1);
  box.remove("hold");
  expect(
    (await box.cli("backfill", "--from", "2024-01-01", "--to", "2024-01-01", "--lock-timeout", "PT20S")).code,
  ).toBe(0);
});

const onSecondDay = (code, rest = "") =>
  `t: task({ run: async ({ ds }) => { if (ds === "2024-01-02") { ${code} } ${rest} } })`;
const REJECTS = '(async () => { await new Promise((done) => setTimeout(done, 50)); throw new Error("said 500"); })();';

test.each([
  [
    "a forgotten await, while the task goes on",
    onSecondDay(REJECTS, "await new Promise((done) => setTimeout(done, 200));"),
  ],
  ["a forgotten await, after the task has returned", onSecondDay(REJECTS)],
  [
    "a throw from a timer",
    onSecondDay('setTimeout(() => { throw new Error("said 500"); }, 1); await new Promise(() => {});'),
  ],
  [
    "a throw from a timer, when the interval is done",
    onSecondDay(
      'globalThis.late = setInterval(() => { if (globalThis.go) { clearInterval(late); throw new Error("said 500"); } }, 5);',
      'if (ds === "2024-01-03") { globalThis.go = true; await new Promise((done) => setTimeout(done, 100)); }',
    ),
  ],
  [
    "a source's forgotten await",
    `t: source({ columns: { id: "integer" }, read: ({ ds }) => { if (ds === "2024-01-02") { ${REJECTS} } return [{ id: 1 }]; } })`,
  ],
])("%s fails the interval that started it, with a log", async (_, step) => {
  const box = await sandbox();
  box.write({ "pipeline.ts": pipelineFile(step) });
  expect((await box.cli("run")).code).toBe(1);
  expect((await box.cli("status", "--json")).json.intervals.map(({ state }) => state)).toEqual([
    "done",
    "failed",
    "done",
  ]);
  expect((await box.cli("logs", "--failed", "--json")).json.attempts).toMatchObject([
    { error: expect.stringMatching(/escaped.*said 500/) },
  ]);
});

longTest("an error that comes after its interval is done backs off like any other", async () => {
  const box = await sandbox();
  const late = `process.getBuiltinModule("fs").appendFileSync("runs", "x"); setTimeout(() => { throw new Error("late"); }, 300);`;
  box.write({ "pipeline.ts": pipelineFile(`${onSecondDay(late)}, ${PROBE}`), "probe.csv": "n\n1\n" });
  const server = await serving(box);
  await server.summary(({ states }) => states.failed === 1);
  await twoMorePasses(box, server);
  expect(box.read("runs")).toBe("x");
});

longTest("after a reload, the old version begins no more work", async () => {
  const box = await sandbox();
  const file = (word) =>
    pipelineFile(
      `slow: shell({ command: "touch begun; while test ! -f go; do sleep 0.1; done" }), t: shell({ command: "echo ${word} >> ran", dependsOn: ["slow"] })`,
    );
  box.write({ "pipeline.ts": file("old") });
  const { seen, summary } = await serving(box);
  await until(() => existsSync(box.path("begun")));
  box.write({ "pipeline.ts": file("new") });
  await until(() => seen.stdout.includes("loaded again"));
  box.write({ go: "" });
  await summary(({ owed }) => owed === 0);
  expect(box.read("ran")).toBe("new\nnew\nnew\n");
});

longTest("an interval that ends the process three times fails, is told of, and lets the others run", async () => {
  const [box, hook] = [await sandbox(), await httpServer(() => "ok")];
  box.write({
    "pipeline.ts": pipelineFile(`${onSecondDay('process.kill(process.pid, "SIGKILL");')}, ${PROBE}`, notifying(hook)),
    "probe.csv": "n\n1\n",
  });
  for (let start = 0; start < 3; start++) expect((await box.cli("serve", "--port", "0")).signal).toBe("SIGKILL");
  const first = await serving(box);
  const { troubles } = await first.summary(({ states }) => states.done === 3 && states.failed === 1);
  expect(troubles[0].reason).toContain("The process ended 3 times");
  await until(() => hook.requests.length > 0, "the alert");
  first.child.kill();
  await first.done;
  const second = await serving(box);
  await twoMorePasses(box, second);
  expect(stepIn(await second.api("pipelines/p"), "t")).toEqual({ done: 2, failed: 1 });
});

longTest("an interval that takes far longer than its step does is told of, and so is its end", async () => {
  const [alerts, clock, gate] = [[], { ms: Date.parse("2024-01-04") }, {}];
  const run = ({ ds }) => ds === "2024-01-04" && new Promise((open) => (gate.open = open));
  const spec = pipeline({
    name: "p",
    timetable: daily(),
    start: "2024-01-01",
    steps: { t: task({ run }) },
    notify: (alert) => alerts.push(alert),
  });
  const { scheduler, settle } = await scheduled(await sandbox(), spec, clock);
  await settle();
  clock.ms = Date.parse("2024-01-05");
  const settled = settle();
  await until(() => gate.open);
  clock.ms += 120_000;
  await until(() => scheduler.loops[0].alert().then(() => alerts.length > 0));
  gate.open();
  await settled;
  expect(alerts).toMatchObject([
    {
      kind: "trouble",
      intervals: [
        { trouble: "slow", start: "2024-01-04T00:00:00Z", reason: expect.stringContaining("running for 2m") },
      ],
    },
    { kind: "recovery" },
  ]);
});

test.skipIf(!inject("postgres"))(
  "a warehouse that is down is an incident, and /readyz says so until it is back",
  async () => {
    const [box, hook] = [await sandbox("postgres"), await httpServer(() => "ok")];
    const [real, sockets, line] = [new URL(box.warehouse), [], { isCut: false }];
    const relay = createServer((near) => {
      const far = createConnection(Number(real.port), real.hostname);
      sockets.push(near, far);
      for (const [from, to] of [
        [near, far],
        [far, near],
      ])
        from.on("error", () => {}).pipe(to);
      if (line.isCut) for (const socket of [near, far]) socket.destroy();
    }).listen(0, "127.0.0.1");
    onTestFinished(() => void relay.close());
    await until(() => relay.listening);
    box.write({ ...THREE_DAYS, "pipeline.ts": pipelineFile(RAW, notifying(hook)) });
    const { url, summary } = await serving(
      box,
      "--warehouse",
      box.warehouse.replace(`:${real.port}`, `:${relay.address().port}`),
    );
    await summary(({ states }) => states.done === 3);
    line.isCut = true;
    for (const socket of sockets) socket.destroy();
    await until(() => hook.requests.length === 1, "the alert");
    const down = await fetch(`${url}/readyz`);
    expect([down.status, (await down.json()).reason, (await fetch(`${url}/healthz`)).status]).toEqual([
      503,
      expect.stringContaining("127.0.0.1"),
      200,
    ]);
    line.isCut = false;
    await until(() => hook.requests.length === 2, "the recovery");
    expect((await fetch(`${url}/readyz`)).status).toBe(200);
    expect(alertsTo(hook)).toMatchObject([
      { kind: "trouble", text: expect.stringContaining("the warehouse is not working") },
      { kind: "recovery", text: expect.stringContaining("the warehouse works again") },
    ]);
  },
);

test.skipIf(!inject("postgres"))(
  "a warehouse that turns read-only is not ready, until it takes writes again",
  async () => {
    const box = await sandbox("postgres");
    box.write({ ...THREE_DAYS, "pipeline.ts": pipelineFile(RAW) });
    const { url, summary } = await serving(box);
    await summary(({ states }) => states.done === 3);
    const [admin, name] = [`${inject("postgres")}/postgres`, box.warehouse.split("/").at(-1)];
    await sql(admin, `alter database ${name} set default_transaction_read_only = on`);
    await sql(admin, `select pg_terminate_backend(pid) from pg_stat_activity where datname = '${name}'`);
    box.write({ "in/2024-01-01.csv": box.read("in/2024-01-02.csv") });
    await until(async () => (await (await fetch(`${url}/readyz`)).json()).reason?.includes("takes no writes"), "503");
    await sql(admin, `alter database ${name} reset default_transaction_read_only`);
    await until(async () => (await fetch(`${url}/readyz`)).ok, "readiness");
    expect((await summary(({ states }) => states.done === 3)).problem).toBeNull();
  },
);

longTest(
  "a file that no longer loads is an incident, and a webhook that refuses is asked again only when it says",
  async () => {
    const box = await sandbox();
    const hook = await httpServer((_, response) =>
      hook.requests.length > 1 ? "ok" : void response.writeHead(429, { "retry-after": "2" }).end("rate_limited"),
    );
    const good = pipelineFile(RAW, notifying(hook));
    box.write({ ...THREE_DAYS, "pipeline.ts": good });
    const { summary, seen } = await serving(box);
    await summary(({ states }) => states.done === 3);
    box.write({ "pipeline.ts": "export default oops" });
    await until(() => hook.requests.length === 2, "the second try");
    box.write({ "pipeline.ts": good });
    await until(() => hook.requests.length === 3, "the recovery");
    expect(hook.requests[1].at - hook.requests[0].at).toBeGreaterThan(1900);
    expect(seen.stdout).toContain("answered 429: rate_limited");
    expect(alertsTo(hook).slice(1)).toMatchObject([
      { kind: "trouble", text: expect.stringContaining("oops") },
      { kind: "recovery" },
    ]);
  },
);

longTest(
  "--publish keeps a copy of the tables, replaces it only after a change, and overwrites no other file",
  async () => {
    const box = await sandbox();
    const steps = `${COUNTED}, v: view({ sql: "select sum(n)::integer as n from {{ ref('n') }}" })`;
    box.write({ ...THREE_DAYS, "pipeline.ts": pipelineFile(steps), "mine.duckdb": "mine" });
    const total = () => duck("select n from v", box.path("out/copy.duckdb"));
    const stamp = () => statSync(box.path("out/copy.duckdb")).ino;
    expect((await box.cli("run", "--publish", "mine.duckdb")).code).toBe(2);
    expect([box.read("mine.duckdb"), existsSync(box.warehouse)]).toEqual(["mine", false]);
    expect((await box.cli("run", "--publish", "out/copy.duckdb")).code).toBe(0);
    const first = stamp();
    expect(
      await duck(
        "select list(table_name order by 1) as names from information_schema.tables",
        box.path("out/copy.duckdb"),
      ),
    ).toMatchObject([{ names: expect.arrayContaining(["n", "raw", "v"]) }]);
    expect(await duck("from duckdb_schemas() where schema_name = '_daybook'", box.path("out/copy.duckdb"))).toEqual([]);
    await box.cli("run", "--publish", "out/copy.duckdb");
    expect([stamp(), await total()]).toEqual([first, [{ n: 3 }]]);

    box.remove("warehouse.duckdb");
    box.write(days("id", { 3: [3, 4] }));
    await box.cli("run", "--publish", "out/copy.duckdb");
    expect(await total()).toEqual([{ n: 4 }]);

    await serving(box, "--publish", "out/copy.duckdb");
    box.write(days("id", { 3: [3, 4, 5] }));
    await until(async () => (await total())[0].n === 5, "the new copy");
  },
);
