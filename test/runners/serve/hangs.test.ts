// A server that hangs closes nothing, and must be noticed all the same. The tests only wait, so they share the time.
import { expect, inject, test } from "vitest";
import { sql, until } from "../../support/processes.mjs";
import { pipelineFile, RAW } from "../../support/projects.ts";
import { gateTo } from "../../support/proxies.ts";
import { days, httpServer, IS_FULL_RUN, sandbox } from "../../support/sandbox.ts";
import { serving } from "../../support/serving.ts";

const FILES = days("id", { 1: [1], 2: [2], 3: [3] });

async function served() {
  const [box, hook] = [await sandbox("postgres"), await httpServer(() => "")];
  const gate = await gateTo(box.warehouse);
  const settings = `timetable: daily(), start: "2024-01-01", end: "2024-01-03", notify: "${hook.url}"`;
  box.write({ ...FILES, "pipeline.ts": pipelineFile(RAW, settings) });
  const server = await serving(box, "--warehouse", gate.url);
  await server.summary(({ owed }) => owed === 0);
  gate.hang();
  await until(() => hook.requests.length > 0, "an alert");
  expect(JSON.parse(hook.requests[0].body).text).toMatch(/the warehouse is not working.*stopped answering/);
  expect((await fetch(`${server.url}/readyz`)).status).toBe(503);
  expect((await server.api("pipelines/p")).ageSeconds).toBeGreaterThan(4);
  box.write(days("id", { 3: [3, 4] }));
  gate.recover();
  await server.summary(({ steps, problem }) => steps[0].rows === 4 && problem === null);
}

/** A run whose one statement takes longer than three probes do. */
async function slowRun(meanwhile) {
  const box = await sandbox("postgres");
  const gate = await gateTo(box.warehouse);
  box.write({ "pipeline.ts": pipelineFile(`t: table({ sql: "select 1 as n from pg_sleep(21)" })`) });
  const { done } = box.start(["run", "--warehouse", gate.url]);
  const sleeping = "select 1 from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()";
  await until(async () => (await sql(box.warehouse, sleeping)).length > 0, "the statement");
  meanwhile(gate);
  return done;
}

test.skipIf(!IS_FULL_RUN || !inject("postgres"))(
  "a hung PostgreSQL or a dropped connection is an outage, and a long query is none",
  async () => {
    const [, long, hung, dropped] = await Promise.all([
      served(),
      slowRun(() => {}),
      slowRun((gate) => gate.hang()),
      slowRun((gate) => gate.dropOpen()),
    ]);
    expect(long).toMatchObject({ code: 0 });
    expect(hung).toMatchObject({ code: 1, stderr: expect.stringContaining("the server has stopped answering") });
    expect(dropped).toMatchObject({ code: 1, stderr: expect.stringContaining("no answer came") });
  },
);

test("a plan for a mistyped year is refused", async () => {
  const box = await sandbox();
  const steps = `s: files({ path: "{{ ts_nodash }}.csv", optionalOn: "any", columns: { id: "integer" } })`;
  box.write({ "pipeline.ts": pipelineFile(steps, 'timetable: "*/5 * * * *", start: "2025-01-01"') });
  const { api } = await serving(box, "--now", "2025-01-01T00:20Z");
  const answer = await api("pipelines/p/plan", { action: "rerun", from: "2205-01-01", to: "2205-01-02" });
  expect(answer).toMatchObject({ ok: false, error: { code: "too_many_intervals" } });
});
