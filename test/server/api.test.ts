// What the HTTP API says, where no browser is needed to tell.
import { expect, test } from "vitest";
import { until } from "../support/processes.mjs";
import { COUNTED, pipelineFile, RAW } from "../support/projects.ts";
import { days, sandbox } from "../support/sandbox.ts";
import { serving } from "../support/serving.ts";

const THREE_DAYS = days("id", { 1: [1], 2: [2], 3: [3] });

test("a re-run's plan says that it applies an edit, a range that is not due is refused, and a preview keeps secrets", async () => {
  const box = await sandbox();
  const file = (sql) => ({
    "pipeline.ts": pipelineFile(
      `${COUNTED.replace("count(*)", sql)}, t: table({ sql: "select 1 as n" })`,
      'timetable: daily(), start: "2024-01-01"',
    ),
  });
  const now = ["--now", "2024-01-04"];
  box.write({ ...THREE_DAYS, ...file("'none'"), ".env": "TOKEN=a-secret-value" });
  await box.cli("run", ...now);
  box.write(file("'{{ env_var('TOKEN') }}'"));
  const { api, summary } = await serving(box, ...now);
  await summary(({ hasEdits }) => hasEdits);
  const plan = (step, day) => api("pipelines/p/plan", { action: "rerun", step, from: day, to: day });
  expect((await plan("n", "2024-01-02")).warnings).toEqual([expect.stringContaining('applies the edit of "n"')]);
  expect((await plan("raw", "2024-01-02")).warnings).toEqual([]);
  expect((await plan(undefined, "2205-01-01")).error.code).toBe("empty_range");
  const preview = await api("pipelines/p/diff", {});
  expect([preview.steps[0].added, JSON.stringify(preview).includes("a-secret-value")]).toEqual([3, false]);
  const forced = await box.cli("backfill", "--from", "2024-01-02", "--to", "2024-01-02", "--force", ...now);
  expect(forced.stdout).toContain('--force has applied the edit of "n" to what it ran.');
});

test("a whole table that fails holds back how far the pipeline is complete, and one that was dropped is a problem", async () => {
  const box = await sandbox();
  const total = `t: table({ sql: "select sum(if(id = 3, error('no threes'), id)) as n from {{ ref('raw') }}" })`;
  box.write({ ...THREE_DAYS, "pipeline.ts": pipelineFile(`${RAW}, ${total}`) });
  await box.cli("run", "--now", "2024-01-03");
  const first = await serving(box);
  expect((await first.summary(({ states }) => states.failed)).completeThrough).toBe("2024-01-03T00:00:00Z");
  first.child.kill();
  await first.done;
  await box.byHand("drop table raw");
  const { api } = await serving(box);
  const problems = await until(
    async () => [(await api("pipelines/p")).steps[0].problems].find(({ length }) => length),
    "a problem",
  );
  expect(problems).toMatchObject([{ kind: "damaged", start: null }]);
});

test("a dump that later ones of the same run replace is not said to have changed nothing", async () => {
  const box = await sandbox();
  const dump = `dump: model({ sql: "select * from {{ interval_rows('raw') }}", key: "id", snapshot: true })`;
  box.write({ ...THREE_DAYS, "pipeline.ts": pipelineFile(`${RAW}, ${dump}`) });
  await box.cli("run");
  const { writes } = (await box.cli("why", "dump", "--at", "2024-01-01", "--json")).json;
  expect(writes.map(({ text }) => text)).toEqual([
    "1 row delivered and superseded by other intervals, as in/2024-01-01.csv arrived",
  ]);
});
