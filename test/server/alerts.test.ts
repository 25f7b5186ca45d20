import { DuckDBInstance } from "@duckdb/node-api";
import { expect, test } from "vitest";
import { until } from "../support/processes.mjs";
import { pipelineFile, RAW } from "../support/projects.ts";
import { days, httpServer, longTest, sandbox } from "../support/sandbox.ts";
import { ended, serving } from "../support/serving.ts";

const THREE_DAYS = days("id", { 1: [1], 2: [2], 3: [3] });

longTest("grants that fail are alerted, and an idle server notices an emptied table", async () => {
  const [box, hook] = [await sandbox("postgres"), await httpServer(() => "")];
  const settings = `timetable: daily(), start: "2024-01-01", end: "2024-01-03", notify: "${hook.url}"`;
  const file = (grants) => ({
    "pipeline.ts": pipelineFile(`${RAW}, t: table({ sql: "select 1 as n", ${grants} })`, settings),
  });
  box.write({ ...THREE_DAYS, ...file('grants: { select: ["nobody_at_all"] }') });
  const { summary } = await serving(box);
  const told = (text) => until(() => hook.requests.some(({ body }) => JSON.parse(body).text.includes(text)), text);
  await told('the upkeep of "t" is not working');
  box.write(file(""));
  await told('the upkeep of "t" works again');
  await box.byHand("truncate raw");
  const { steps } = await summary(({ steps }) => steps[0].problems.length > 0);
  expect(steps[0].problems[0]).toMatchObject({ kind: "damaged", reason: "its table was emptied by hand" });
});

test("a rename is no news to `notify`, and a warning that becomes an error is", async () => {
  const [box, hook] = [await sandbox(), await httpServer(() => "")];
  const settings = `timetable: daily(), start: "2024-01-01", end: "2024-01-01", notify: "${hook.url}"`;
  const write = (head, severity) =>
    box.write({
      "pipeline.ts": pipelineFile(
        `${head} sql: "select 1 as n", checks: { none: { sql: "select * from {{ this }}", scope: "table", severity: "${severity}" } } })`,
        settings,
      ),
    });
  write("t: table({", "warn");
  const { summary } = await serving(box);
  await until(() => hook.requests.length > 0, "an alert");
  write('u: table({ was: "t",', "warn");
  await summary(({ steps }) => steps[0].name === "u" && steps[0].problems.length > 0);
  write('u: table({ was: "t",', "error");
  await until(() => hook.requests.length > 1, "another");
  expect(hook.requests.map(({ body }) => /• (.*) for whole table/.exec(JSON.parse(body).text)?.[1])).toEqual([
    "t has a check that warns",
    "u does not pass a check",
  ]);
});

longTest("a warehouse that another program holds is told of", async () => {
  const box = await sandbox();
  box.write({ ...THREE_DAYS, "pipeline.ts": pipelineFile(RAW) });
  const { summary } = await serving(box);
  expect((await summary(({ owed }) => owed === 0)).isWaiting).toBe(false);
  const holder = await until(() => DuckDBInstance.create(box.warehouse).catch(() => undefined), "the file");
  box.write(days("id", { 3: [3, 4] }));
  expect((await summary(({ isWaiting }) => isWaiting)).ageSeconds).toBeGreaterThan(9);
  holder.closeSync();
  await summary(({ isWaiting, steps }) => !isWaiting && steps[0].rows === 4);
});

test("lost rows are counted by day in the figures and the alert, and an edit that fails stays a problem", async () => {
  const [box, hook] = [await sandbox(), await httpServer(() => "")];
  const settings = `timetable: daily(), start: "2024-01-01", end: "2024-01-03", notify: "${hook.url}"`;
  const file = (sql) => ({
    "pipeline.ts": pipelineFile(
      `${RAW}, k: model({ sql: "select id from {{ interval_rows('raw') }} where id > 0", key: "id", accountsFor: "raw" }),
      n: model({ sql: "select ${sql} as n from {{ interval_rows('raw') }}", checks: { small: "select * from {{ this }} where n > 350" } })`,
      settings,
    ),
  });
  box.write({ ...days("id", { 1: [1, -1], 2: [2, -2, -3, -4], 3: [3, -5] }), ...file("count(*)") });
  const { api, summary } = await serving(box);
  await until(() => hook.requests.length > 0, "an alert");
  expect(JSON.parse(hook.requests[0].body).text.split("\n").slice(1)).toEqual([
    "• k lost rows for 2024-01-01, 2024-01-03: in each, 1 row arrived and did not load",
    "• k lost rows for 2024-01-02: 3 rows arrived and did not load",
  ]);
  const figures = await api("pipelines/p/steps/k/rows?from=2024-01-02&to=2024-01-02");
  expect(figures.days).toMatchObject([{ arrived: 4, loaded: 1, lost: 3 }]);
  box.write(file("100 * count(*)"));
  await summary(({ hasEdits }) => hasEdits);
  await ended(api, await api("pipelines/p/jobs", { action: "apply-changes" }));
  const { steps } = await summary(({ steps }) => steps[2].problems[0]?.kind === "edit");
  expect(steps[2].problems).toMatchObject([
    { start: "2024-01-02T00:00:00Z", reason: expect.stringContaining('"small"') },
  ]);
});

test("a day of rejects alone and a failed refresh are alerted, and an apply that leaves a day says so", async () => {
  const [box, hook] = [await sandbox(), await httpServer(() => "")];
  const settings = `timetable: daily(), start: "2024-01-01", notify: "${hook.url}"`;
  const write = (factor) =>
    box.write({
      "pipeline.ts": pipelineFile(
        `${RAW}, n: model({ sql: "select ${factor} * id as n from {{ interval_rows('raw') }}" }),
        lax: files({ path: "lax/{{ ds }}.csv", columns: { id: "integer" }, badRows: "reject", optionalOn: "any" }),
        api: source({ columns: { id: "integer" }, refresh: "P1D", read() { if (process.env.DOWN) throw new Error("401"); return [{ id: 1 }]; } })`,
        settings,
      ),
    });
  box.write({ ...THREE_DAYS, "lax/2024-01-02.csv": "id\n2.5\n" });
  write(1);
  await box.cli("run", "--now", "2024-01-04");
  box.write({ ...days("id", { 2: ["2.5"] }), ".env": "DOWN=yes" });
  write(10);
  const { api } = await serving(box, "--now", "2024-01-04");
  const told = () => hook.requests.map(({ body }) => JSON.parse(body).text).join("\n");
  await until(
    () => /lax has a warning for 2024-01-02: every row/.test(told()) && /api has a warning.*401/.test(told()),
    "both alerts",
  );
  const job = await ended(api, await api("pipelines/p/jobs", { action: "apply-changes", step: "n" }));
  expect(job).toMatchObject({ state: "failed", troubles: [{ step: "n", start: "2024-01-02T00:00:00Z" }] });
});
