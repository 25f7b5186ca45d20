import { expect, test } from "vitest";
import { until } from "../support/processes.mjs";
import { COUNTED, pipelineFile, RAW } from "../support/projects.ts";
import { days, httpServer, sandbox } from "../support/sandbox.ts";
import { ended, serving } from "../support/serving.ts";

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
  expect((await plan("n", "2024-01-02")).work).toHaveLength(1);
  expect((await api("pipelines/p/plan", { action: "backfill", from: "2024-01-02", to: "2024-01-02" })).work).toEqual(
    [],
  );
  expect((await plan(undefined, "2205-01-01")).error.code).toBe("empty_range");
  const preview = await api("pipelines/p/diff", {});
  expect([preview.steps[0].added, JSON.stringify(preview).includes("a-secret-value")]).toEqual([3, false]);
  const forced = await box.cli("backfill", "--from", "2024-01-02", "--to", "2024-01-02", "--force", ...now);
  expect(forced.stdout).toContain('--force has applied the edit of "n" to what it ran.');
});

test("a diff masks a secret beside a column named constructor", async () => {
  const box = await sandbox();
  const file = (sql) => ({
    "pipeline.ts": pipelineFile(`t: table({ sql: "select 1 as constructor, '${sql}' as v" })`),
  });
  box.write({ ...file("none"), ".env": "TOKEN=a-secret-value" });
  await box.cli("run");
  box.write(file("{{ env_var('TOKEN') }}"));
  const { stdout } = await box.cli("diff");
  expect([stdout.includes('v="***"'), stdout.includes("a-secret-value")]).toEqual([true, false]);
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

test("a job's error does not outlast an erasure, and a failed job is not fixed by a rename", async () => {
  const box = await sandbox();
  const raw = `raw: files({ path: "in/{{ ds }}.csv", columns: { who: "text" }, personal: { email: "who" } })`;
  const picky = `picky: model({ sql: "select * from {{ interval_rows('raw') }}", checks: { none: "select * from {{ this }} where who like '%@%'" } })`;
  box.write({
    ...days("who", { 1: ["ann@x.test", "a", "b", "c"], 2: ["d"], 3: ["e"] }),
    "pipeline.ts": pipelineFile(`${raw}, ${picky}`),
  });
  const { api, summary } = await serving(box);
  await summary(({ states }) => states.failed === 1);
  const rerun = (step) => api("pipelines/p/jobs", { action: "rerun", step, from: "2024-01-01", to: "2024-01-01" });
  const job = await ended(api, await rerun("picky"));
  expect(job.error).toContain("ann@x.test");

  box.write({
    "pipeline.ts": pipelineFile(`${raw}, ${picky.replace("picky: model({", 'fussy: model({ was: "picky",')}`),
  });
  await summary(({ steps }) => steps[1].name === "fussy" && steps[1].states.failed);
  expect((await api(`jobs/${job.id}`)).mended).toBe(false);

  expect((await box.cli("erase", "email=ann@x.test", "--yes")).code).toBe(0);
  await until(async () => !JSON.stringify(await api("history")).includes("ann@"), "a history without her");
  await ended(api, await rerun("raw"));
  await until(
    async () => (await box.cli("query", "select texts from _daybook.samples")).stdout.includes("rerun"),
    "the jobs' record",
  );
  expect((await box.cli("query", "select texts from _daybook.samples", "--json")).stdout).not.toContain("ann@");
});

test("an idle server notices a dropped table, a table over another pipeline's gap is incomplete, and zones do not overstate", async () => {
  const box = await sandbox();
  const tokyo = `tokyo: shell({ command: "true", timetable: daily({ timezone: "Asia/Tokyo" }) })`;
  const settings = 'timetable: daily(), start: "2024-01-01"';
  const first = pipelineFile(`${RAW}, ${tokyo}`, settings).replace("export default", "const p =");
  const others = `pipeline({ name: "gap", ${settings}, steps: { other: files({ path: "other/{{ ds }}.csv", columns: { id: "integer" } }) } }),
    pipeline({ name: "q", ${settings}, steps: { t: table({ sql: "select count(*) as n from {{ ref('gap.other') }}" }) } })`;
  box.write({
    ...THREE_DAYS,
    "other/2024-01-01.csv": "id\n1\n",
    "pipeline.ts": `${first}\nexport default [p, ${others}];`,
  });
  const { api, summary } = await serving(box, "--now", "2024-01-04T16:00Z");
  expect((await summary(({ owed }) => owed === 0)).completeThrough).toBe("2024-01-04T00:00:00Z");
  const newest = { action: "rerun", step: "tokyo", from: "2024-01-03T15:00:00Z", to: "2024-01-04T15:00:00Z" };
  expect((await api("pipelines/p/plan", newest)).work).toHaveLength(1);
  await until(async () => (await api("pipelines/q")).steps[0].problems[0]?.kind === "partial", "an incomplete table");
  await until(() => box.byHand("drop table raw").catch(() => undefined), "the file");
  await summary(({ steps }) => steps[0].problems[0]?.kind === "damaged");
});

test("to apply changes says that it agrees to an `expire`", async () => {
  const box = await sandbox();
  box.write({ ...THREE_DAYS, "pipeline.ts": pipelineFile(RAW) });
  await box.cli("run");
  box.write({ "pipeline.ts": pipelineFile(RAW.replace("files({", 'files({ expire: "P2D",')) });
  const { api, summary } = await serving(box);
  await summary(({ hasEdits, owed }) => hasEdits && owed === 0);
  const { warnings } = await api("pipelines/p/plan", { action: "apply-changes" });
  expect(warnings).toContainEqual(expect.stringContaining("removes its rows older than P2D for good"));
});

test("a job does not fail for another step's check, and a skip's reason keeps no secret", async () => {
  const box = await sandbox();
  const steps = `t: table({ sql: "select length('{{ env_var('TOKEN') }}') as n", checks: { none: { sql: "select * from {{ this }}", scope: "table" } } }), ${RAW}`;
  box.write({ ...days("id", { 1: [1] }), "pipeline.ts": pipelineFile(steps), ".env": "TOKEN=a-secret-value" });
  const { api, summary } = await serving(box);
  await summary(({ failingChecks }) => failingChecks.length > 0);
  const start = async (request) => ended(api, await api("pipelines/p/jobs", request));
  expect((await start({ action: "rerun", step: "raw", from: "2024-01-01", to: "2024-01-01" })).state).toBe("done");
  expect((await start({ action: "rerun", step: "t" })).state).toBe("failed");
  await start({ action: "skip", step: "raw", from: "2024-01-02", to: "2024-01-02", reason: "a-secret-value ran out" });
  expect((await api("pipelines/p/steps/raw/intervals/2024-01-02")).reason).toBe("*** ran out");
});

test("a credential that code takes from the environment is masked, and the history is searched by day", async () => {
  const [box, origin] = [await sandbox(), await httpServer((_, response) => void response.writeHead(403).end())];
  const feed = `feed: http({ url: "${origin.url}/" + process.env.FEED_TOKEN + "/{{ ds }}", columns: { id: "integer" } })`;
  box.write({ ...THREE_DAYS, "pipeline.ts": pipelineFile(`${RAW}, ${feed}`), ".env": "FEED_TOKEN=a-secret-value" });
  const run = await box.cli("run", "--step", "feed", "--now", "2024-01-04");
  await box.cli("backfill", "--step", "raw", "--from", "2024-01-02", "--to", "2024-01-02");
  const { api, summary } = await serving(box);
  await summary(({ states }) => states.done === 3 && states.failed === 3);
  const shown = JSON.stringify([run, await api("pipelines/p/steps/feed"), await api("history")]);
  expect([shown.includes("/***/"), shown.includes("a-secret-value")]).toEqual([true, false]);
  const { runs } = await api("history?search=2024-01-02");
  expect(new Set(runs.map(({ step, first, start }) => `${step} ${first} ${start}`))).toEqual(
    new Set(["feed", "raw"].map((step) => `${step} 2024-01-02T00:00:00Z 2024-01-02T00:00:00Z`)),
  );
});

test("a re-run of an edited day shows its readers, a dump's day its deletes, and a paused step its unmade check", async () => {
  const box = await sandbox();
  const file = (more, check) => ({
    "pipeline.ts":
      pipelineFile(`${RAW}, m: model({ sql: "select id ${more} from {{ interval_rows('raw') }}", key: "id", snapshot: true }),
      mail: shell({ dependsOn: ["m"], command: "true" }),
      t: table({ sql: "select 1 as n", checks: { ${check}: { sql: "select * from {{ this }}", scope: "table" } } })`),
  });
  box.write({ ...days("id", { 1: [1, 2, 3], 2: [1, 2, 3], 3: [3, 4] }), ...file("", "none") });
  const { api, summary } = await serving(box);
  await summary(({ owed, failingChecks }) => owed === 0 && failingChecks.length > 0);
  expect((await api("pipelines/p/steps/m/intervals/2024-01-03")).keys).toEqual({ added: 1, changed: 0, deleted: 2 });
  await api("pipelines/p/pause", {});
  box.write(file("+ 0 as id", "renamed"));
  const { steps } = await summary(({ hasEdits }) => hasEdits);
  expect(steps[3].problems).toMatchObject([{ check: "renamed", isWarning: true }]);
  const { work } = await api("pipelines/p/plan", { action: "rerun", step: "m", from: "2024-01-03", to: "2024-01-03" });
  expect(work.map(({ step }) => step)).toEqual(["m", "mail"]);
});
