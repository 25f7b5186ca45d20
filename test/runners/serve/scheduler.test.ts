import { readdirSync, renameSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { daily, files, model, pipeline, source, task } from "daybook";
import { expect, test } from "vitest";
import { until } from "../../support/processes.mjs";
import { COUNTED, pipelineFile, RAW } from "../../support/projects.ts";
import { daySource, days, duck, httpServer, longTest, onEachWarehouse, sandbox } from "../../support/sandbox.ts";

import { HOUR, scheduled, serving } from "../../support/serving.ts";

test("a source that waits for another is refreshed too, once for each interval that falls due", async () => {
  const [box, asked, origin] = [await sandbox(), [], { v: 1 }];
  const from = (name, dependsOn) =>
    source({
      columns: { v: "integer" },
      refresh: "P3D",
      dependsOn,
      read: ({ ds }) => sleep(50, [{ ...origin, n: asked.push(`${name} ${ds}`) }]),
    });
  const steps = { orders: from("orders"), refunds: from("refunds", ["orders"]) };
  const spec = pipeline({ name: "p", timetable: daily(), start: "2024-01-01", steps });
  const clock = { ms: Date.parse("2024-01-03T12:00Z") };
  const scheduler = await scheduled(box, spec, clock);
  await scheduler.settle();
  [origin.v, asked.length, clock.ms] = [2, 0, clock.ms + 24 * HOUR];
  await scheduler.settle();
  await scheduler.settle();
  const served = await box.openSource(spec, { dir: box.dir });
  expect([await served.query("select sum(v) as v from refunds"), asked.length]).toEqual([[{ v: 6 }], 6]);
});

test("a fetch waits for the one before it in the file, unless it is independent", async () => {
  const [box, ready] = [await sandbox(), new Set()];
  let release = () => {};
  const seenByThird = new Promise((resolve) => (release = resolve));
  const columns = { ready: "boolean" };
  const steps = {
    prepare: source({ columns, read: ({ ds }) => seenByThird.then(() => sleep(50, [{ ready: !!ready.add(ds) }])) }),
    report: source({ columns, read: ({ ds }) => [{ ready: ready.has(ds) }] }),
    third: source({ columns, independent: true, read: () => [{ ready: release() ?? true }] }),
  };
  const spec = pipeline({ name: "p", timetable: daily(), start: "2024-01-01", steps });
  const scheduler = await scheduled(box, spec, { ms: Date.parse("2024-01-04T12:00Z") });
  await scheduler.settle();
  const served = await box.openSource(spec, { dir: box.dir });
  expect(await served.query("select ready from report")).toEqual(Array(3).fill({ ready: true }));
});

test("a task that archives files waits for a load of them that is held back", async () => {
  const box = await sandbox();
  const at = (name) => join(box.dir, "in", name);
  box.write({ "in/keep": "" });
  const steps = {
    download: task({ run: ({ ds }) => sleep(100).then(() => writeFileSync(at(`${ds}.csv`), "v\n1\n")) }),
    raw: daySource({ v: "integer" }, { dependsOn: ["download"], optionalOn: "any" }),
    archive: task({ run: ({ ds }) => renameSync(at(`${ds}.csv`), at(`${ds}.done`)) }),
  };
  const spec = pipeline({ name: "p", timetable: daily(), start: "2024-01-01", steps });
  const scheduler = await scheduled(box, spec, { ms: Date.parse("2024-01-03T12:00Z") });
  await scheduler.settle();
  const served = await box.openSource(spec, { dir: box.dir });
  expect(await served.query("select sum(v) as v from raw")).toEqual([{ v: 2 }]);
  expect(readdirSync(at("")).sort()).toEqual(["2024-01-01.done", "2024-01-02.done", "keep"]);
});

onEachWarehouse("the scheduler", (deployment) => {
  longTest(
    "a month with a late file, an outage and a clock change ends equal to a backfill, with one alert and one recovery",
    async () => {
      const [box, other, hook] = [await sandbox(deployment), await sandbox(deployment), await httpServer(() => "ok")];
      const steps = {
        raw: daySource({ id: "integer", t: "timestamp" }, { grace: "PT12H" }),
        kept: model({ sql: "select * from {{ interval_rows('raw') }}", key: "id", accountsFor: "raw" }),
        sums: model({
          sql: "select cast(t as date) as day, count(*) as n from {{ interval_rows('kept', by='t') }} group by 1",
        }),
      };
      const spec = pipeline({
        name: "p",
        timetable: daily({ timezone: "Europe/Berlin" }),
        start: "2024-03-01",
        end: "2024-03-31",
        steps,
        notify: hook.url.replace("//", "//ops:p%40ss@"),
      });
      const name = (day) => `2024-03-${String(Math.max(1, day)).padStart(2, "0")}`;
      const land = (day) =>
        box.write({
          [`in/${name(day)}.csv`]: `id,t\n${day},${name(day)} 23:30\n${100 + (day % 9)},${name(day - 3)} 00:30\n`,
        });
      const clock = { ms: Date.parse("2024-03-01T06:00Z") };
      let scheduler = await scheduled(box, spec, clock);
      for (let half = 0; half < 66; half++, clock.ms += 12 * HOUR) {
        if (half % 2 === 0 && half > 0 && half <= 62 && half !== 20) land(half / 2);
        if (half === 40) land(10);
        if (half === 26) scheduler = await scheduler.close().then(() => scheduled(box, spec, clock));
        if (half < 26 || half > 32) await scheduler.settle();
      }
      const [served, clean] = [
        await box.openSource(spec, { dir: box.dir }),
        await other.openSource(spec, { dir: box.dir }),
      ];
      await clean.run();
      for (const table of ["raw", "kept", "sums"])
        expect(await served.query(`select * from ${table} order by 1, 2, 3`)).toEqual(
          await clean.query(`select * from ${table} order by 1, 2, 3`),
        );
      expect((await served.query("select * from raw")).length).toBe(62);
      expect(hook.requests.map(({ body }) => JSON.parse(body))).toMatchObject([
        { kind: "trouble", count: 1, text: expect.stringContaining("raw has no input for 2024-03-10") },
        { kind: "recovery", count: 1 },
      ]);
      expect(hook.requests[0].headers.authorization).toBe(`Basic ${btoa("ops:p@ss")}`);
      expect((await served.logs({ limit: 1000 })).attempts[0].at >= "2024-03-23").toBe(true);
    },
  );

  test("an undated file goes to the interval that is newest when the scheduler sees it", async () => {
    const [box, clock] = [await sandbox(deployment), { ms: Date.parse("2024-01-02T01:00Z") }];
    const steps = { t: files({ path: "drop/*.csv", byArrival: true, columns: { id: "integer" } }) };
    const spec = pipeline({ name: "p", timetable: daily(), start: "2024-01-01", steps });
    const { settle } = await scheduled(box, spec, clock);
    for (const [id, hours] of [
      [1, 0],
      [2, 1],
      [3, 48],
    ]) {
      box.write({ [`drop/${id}.csv`]: `id\n${id}\n` });
      clock.ms += hours * HOUR;
      await settle();
    }
    const rows = await (await box.openSource(spec, { dir: box.dir })).query(
      "select _interval_start as at from t order by id",
    );
    expect(rows.map(({ at }) => at.slice(0, 10))).toEqual(["2024-01-01", "2024-01-01", "2024-01-03"]);
  });

  longTest("the newest runs first, failures back off and make one message, and lost rows are told of", async () => {
    const [ran, alerts, clock] = [[], [], { ms: Date.parse("2024-04-10") }];
    const steps = {
      t: task({ run: ({ ds }) => Promise.reject(new Error(`no <!channel> ${ran.push(ds)}`)) }),
      s: source({ read: () => [{ id: 1 }], columns: { id: "integer" }, start: "2024-04-09" }),
      m: model({
        sql: "select * from {{ interval_rows('s') }} where false",
        key: "id",
        accountsFor: "s",
        start: "2024-04-09",
      }),
    };
    const { settle } = await scheduled(
      await sandbox(deployment),
      pipeline({ name: "p", timetable: daily(), start: "2024-01-01", steps, notify: (alert) => alerts.push(alert) }),
      clock,
    );
    const after = async (seconds) => {
      clock.ms += seconds * 1000;
      await settle();
      return ran.length;
    };
    expect([await after(0), await after(29), await after(1), await after(59)]).toEqual([100, 100, 200, 200]);
    expect([ran[0], alerts.length, alerts[0].count]).toEqual(["2024-04-09", 1, 101]);
    expect(alerts[0].text).toMatch(/&lt;!channel&gt;[\s\S]*m lost rows for 2024-04-09/);
    await after(86_400);
    expect(ran[200]).toBe("2024-04-10");
  });

  longTest(
    "two schedulers on the real clock commit no interval twice, and one carries on when the other dies",
    async () => {
      const box = await sandbox(deployment);
      const settings = `timetable: every("PT2S"), start: "${new Date(Math.floor(Date.now() / 1000) * 1000).toISOString()}"`;
      box.write({
        "pipeline.ts": pipelineFile(
          `a: source({ read: ({ start }) => [{ t: start }], columns: { t: "timestamp" } }), b: model({ sql: "select * from {{ interval_rows('a') }}" })`,
          settings,
        ),
      });
      const [first, second] = [await serving(box), await serving(box)];
      const { states } = await first.summary(({ steps }) => steps[1].states.done >= 3);
      first.child.kill("SIGKILL");
      await second.summary((now) => now.states.done >= states.done + 4);
      second.child.kill("SIGTERM");
      expect((await second.done).code).toBe(0);
      const { attempts } = (await box.cli("logs", "--json", "--limit", "999")).json;
      expect(new Set(attempts.map(({ step, start }) => step + start)).size).toBe(attempts.length);
      expect((await box.cli("query", "select count(*) - count(distinct t) as twice from b", "--json")).json).toEqual([
        { twice: 0 },
      ]);
    },
  );
});

longTest("it notices files and edits, keeps the last good version, pauses, and lets others at the file", async () => {
  const box = await sandbox();
  const steps = `${RAW}, n: model({ file: "n.sql" })`;
  box.write({
    ...days("id", { 1: [1], 2: [2] }),
    "pipeline.ts": pipelineFile(steps),
    "n.sql": "select id from {{ interval_rows('raw') }}",
  });
  const { api, summary, url } = await serving(box);
  expect(await summary(({ states }) => states.done === 4)).toMatchObject({
    completeThrough: "2024-01-03T00:00:00Z",
    owed: 2,
  });
  expect(await until(() => duck("select count(*)::int as n from raw", box.warehouse))).toEqual([{ n: 2 }]);

  await api("pipelines/p/pause", {});
  box.write(days("id", { 3: [3] }));
  await summary(({ states, paused }) => paused && states.pending === 2);
  box.write({ "pipeline.ts": "export default oops" });
  await until(async () => (await api("pipelines")).loadError?.includes("oops"));
  await api("pipelines/p/resume", {});
  await summary(({ owed }) => owed === 0);

  box.write({ "pipeline.ts": pipelineFile(steps), "n.sql": "select id * 2 as id from {{ interval_rows('raw') }}" });
  await summary(({ states }) => states.outdated === 3);
  expect((await api("pipelines/p/plan", { action: "apply-changes" })).work).toHaveLength(3);
  const { id } = await api("pipelines/p/jobs", { action: "apply-changes" });
  await until(async () => (await api(`jobs/${id}`)).state === "done");
  expect((await box.cli("query", "select sum(id) as n from n", "--json")).json).toEqual([{ n: 12 }]);
  const metrics = await (await fetch(`${url}/metrics`)).text();
  for (const line of [
    'daybook_intervals{pipeline="p",step="raw",state="done"} 3',
    'daybook_interval_duration_seconds_count{pipeline="p",step="n"} 6',
    'daybook_runs_total{pipeline="p",step="n",state="failed"} 0',
    "daybook_lag_seconds{",
  ])
    expect(metrics).toContain(line);
});

longTest("status and query answer during a long job, which can be cancelled", async () => {
  const box = await sandbox();
  box.write({
    ...days("id", { 1: [1], 2: [2], 3: [3] }),
    "pipeline.ts": pipelineFile(`${RAW}, s: shell({ command: "test ! -f hold || sleep 600" })`),
  });
  const { api, summary } = await serving(box);
  await summary(({ owed }) => owed === 0);
  box.write({ hold: "" });
  const { id } = await api("pipelines/p/jobs", { action: "rerun", from: "2024-01-01", to: "2024-01-03" });
  await summary(({ states }) => states.running === 1);
  expect((await box.cli("status", "--json", "--step", "s")).json.intervals[0].state).toBe("running");
  box.remove("hold");
  await api(`jobs/${id}/cancel`, {});
  await until(async () => (await api(`jobs/${id}`)).state === "cancelled");
  await summary(({ owed }) => owed === 0);
});

test("other sites, other hosts and large bodies are refused, and a token is asked for where there is one", async () => {
  const box = await sandbox();
  box.write({ "pipeline.ts": pipelineFile(COUNTED) });
  const status = (url, path, headers = {}, body) =>
    new Promise((resolve, reject) =>
      request(url + path, { headers, method: body ? "POST" : "GET" }, (response) =>
        resolve(response.resume().statusCode),
      )
        .on("error", reject)
        .end(body),
    );
  const { url } = await serving(box);
  const json = { "content-type": "application/json" };
  const jobs = "/api/v1/pipelines/p/jobs";
  expect([
    await status(url, "/api/v1/pipelines"),
    await status(url, "/api/v1/pipelines", { host: "other.example" }),
    await status(url, "/api/v1/pipelines", { "sec-fetch-site": "cross-site" }),
    await status(url, "/api/v1/pipelines/p/pause", { origin: "http://other.example" }, "{}"),
    await status(url, jobs, { "content-type": "text/plain" }, '{"action":"apply-changes"}'),
    await status(url, jobs, json, '{"action":"backfill","sql":"select 1"}'),
    await status(url, jobs, json, " ".repeat(20_000)),
    await status(url, "/api/v1/pipelines/q"),
  ]).toEqual([200, 403, 403, 403, 400, 400, 413, 404]);

  const token = "a-token-of-some-length";
  const guarded = (await serving(box, "--token", token)).url;
  expect([
    await status(guarded, "/metrics"),
    await status(guarded, "/metrics", { authorization: `Bearer ${token}` }),
    await status(guarded, "/healthz"),
  ]).toEqual([401, 200, 200]);
});

longTest(
  "a check that does not pass is one alert and shows on the page, until an edit to a macro mends it",
  async () => {
    const box = await sandbox();
    const hook = await httpServer(() => "ok");
    const checks = `{ once: { sql: "select id from {{ this }} group by 1 having count(*) > {{ most() }}", scope: "table" },
    small: { sql: "select id from {{ this }} where id > {{ most() }}", severity: "warn" } }`;
    box.write({
      ...days("id", { 1: [1], 2: [1], 3: [2] }),
      "macros/a.sql": "{% macro most() %}1{% endmacro %}",
      "pipeline.ts": pipelineFile(
        `raw: files({ path: "in/{{ ds }}.csv", columns: { id: "integer" }, description: "Ids.", checks: ${checks} })`,
        `timetable: daily(), start: "2024-01-01", end: "2024-01-03", macros: "macros/*.sql", notify: "${hook.url}"`,
      ),
    });
    const server = await serving(box);
    expect(await server.summary(({ failingChecks }) => failingChecks.length > 0)).toMatchObject({
      failingChecks: [expect.stringContaining('"once" of "raw" fails')],
      steps: [
        {
          description: "Ids.",
          problems: [{ check: "once" }, { check: "small", isWarning: true, start: "2024-01-03T00:00:00Z" }],
        },
      ],
    });
    await until(() => hook.requests.length > 0, "the alert");
    box.write({ "macros/b.sql": "{% macro most() %}2{% endmacro %}", "macros/a.sql": "" });
    await until(() => hook.requests.length > 1, "the recovery");
    expect(hook.requests.map(({ body }) => JSON.parse(body))).toMatchObject([
      {
        kind: "trouble",
        count: 2,
        intervals: [
          { trouble: "check", start: null },
          { trouble: "check", start: "2024-01-03T00:00:00Z" },
        ],
      },
      { kind: "recovery", count: 2 },
    ]);
  },
);
