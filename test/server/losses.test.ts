// A loss that is allowed through the HTTP API takes only the rows that were previewed.
import { renameSync } from "node:fs";
import { expect, test } from "vitest";
import { pipelineFile, RAW } from "../support/projects.ts";
import { days, sandbox } from "../support/sandbox.ts";
import { ended, serving } from "../support/serving.ts";

const THREE_DAYS = days("id", { 1: [1], 2: [2], 3: [3] });

test("a loss is refused once other rows are at stake than were previewed", async () => {
  const box = await sandbox();
  box.write({ ...THREE_DAYS, "pipeline.ts": pipelineFile(RAW) });
  await box.cli("run");
  box.write({ "in/2024-01-01.csv": "id\n" });
  const { api, summary } = await serving(box);
  await summary(({ states }) => states.failed === 1);
  const request = { action: "backfill", step: "raw", allowLoss: true };
  const { revision } = await api("pipelines/p/plan", request);
  box.write({ "in/2024-01-02.csv": "id\n" });
  expect((await ended(api, await api("pipelines/p/jobs", { ...request, revision }))).error).toMatch(
    /data changed after/,
  );
  expect((await box.cli("query", "select count(*)::int as n from raw", "--json")).json).toEqual([{ n: 3 }]);
});

test("a model's loss is refused once its source has another file, and lost rows go with `accountsFor`", async () => {
  const box = await sandbox();
  const keys = (length) => Array.from({ length }, (_, at) => at);
  const file = (accounts) => ({
    "pipeline.ts":
      pipelineFile(`${RAW}, m: model({ sql: "select id from {{ interval_rows('raw') }}", key: "id", snapshot: true }),
      k: model({ sql: "select id from {{ interval_rows('raw') }} where id > 0", key: "id", ${accounts} })`),
  });
  box.write({ ...days("id", { 1: keys(100), 2: keys(100), 3: keys(40) }), ...file('accountsFor: "raw"') });
  await box.cli("run");
  box.write(file(""));
  const { api, summary } = await serving(box, "--poll", "PT1H");
  const { steps, lost } = await summary(({ states }) => states.failed === 1);
  expect([lost, steps[2].problems]).toEqual([0, []]);
  const [{ action }] = steps[1].problems;
  const { revision } = await api("pipelines/p/plan", action);
  box.write(days("id", { 3: keys(2) }));
  expect((await ended(api, await api("pipelines/p/jobs", { ...action, revision }))).error).toMatch(/data changed/);
});

test("a loss is refused if its count dates from before a correction", async () => {
  const box = await sandbox();
  const keys = (length) => Array.from({ length }, (_, at) => at);
  const dumps = `${RAW}, m: model({ sql: "select id from {{ interval_rows('raw') }}", key: "id", snapshot: true })`;
  box.write({ ...days("id", { 1: keys(40), 2: keys(40), 3: keys(15) }), "pipeline.ts": pipelineFile(dumps) });
  const { api, summary } = await serving(box);
  await summary(({ states }) => states.failed === 1);
  box.write(days("id", { 2: keys(400) }));
  const { steps } = await summary(({ steps }) => steps[1].rows === 440);
  const allow = async ({ action }) =>
    ended(
      api,
      await api("pipelines/p/jobs", { ...action, revision: (await api("pipelines/p/plan", action)).revision }),
    );
  expect(steps[1].problems[0].reason).toContain("25 of the 40 keys");
  expect((await allow(steps[1].problems[0])).error).toContain("385 of the 400 keys");
  expect((await allow(steps[1].problems[0])).state).toBe("done");
  expect((await api("pipelines/p/steps/m/rows?from=2024-01-01&to=2024-01-03")).tableRows).toBe(15);
});

test("the loss of a file that moved to another day is carried out, and a key that is lost daily counts once", async () => {
  const box = await sandbox();
  const steps = `raw: files({ path: "in/{{ ds }}/*.csv", columns: { id: "integer" } }),
    k: model({ sql: "select id from {{ interval_rows('raw') }} where id > 0", key: "id", accountsFor: "raw" })`;
  const files = [1, 2, 3].map((day) => [`in/2024-01-0${day}/a.csv`, `id\n${day}\n-1\n`]);
  box.write({ ...Object.fromEntries(files), "in/2024-01-01/b.csv": "id\n9\n", "pipeline.ts": pipelineFile(steps) });
  for (const day of [2, 3, 4]) await box.cli("run", "--now", `2024-01-0${day}`);
  renameSync(box.path("in/2024-01-01/b.csv"), box.path("in/2024-01-02/b.csv"));
  const { api, summary } = await serving(box);
  const {
    steps: [raw],
    lost,
  } = await summary(({ steps }) => steps[0].problems[0]?.action);
  expect(lost).toBe(1);
  const { action } = raw.problems[0];
  await ended(
    api,
    await api("pipelines/p/jobs", { ...action, revision: (await api("pipelines/p/plan", action)).revision }),
  );
  expect((await api("pipelines/p/steps/raw/rows?from=2024-01-01&to=2024-01-03")).tableRows).toBe(7);
});
