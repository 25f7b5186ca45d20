// What the page says must be so, and what it offers must work.
import { describe, expect, inject, onTestFinished, test } from "vitest";
import { executablePath, opened, pageTest } from "../support/browser.ts";
import { startTemporal, until } from "../support/processes.mjs";
import { COUNTED, pipelineFile, RAW, servedAt } from "../support/projects.ts";
import { days, IS_FULL_RUN, onEachWarehouse, sandbox } from "../support/sandbox.ts";

const THREE_DAYS = days("id", { 1: [1], 2: [2], 3: [3] });
const query = async (box, sql) => (await box.cli("query", sql, "--json")).json;
const jobsOf = async (server) => (await (await fetch(`${servedAt(server)}/api/v1/pipelines`)).json()).jobs;

onEachWarehouse("the page", (engine) => {
  pageTest("a stuck rebuild says why, nothing unseen is done, and the loss can be allowed", async () => {
    const box = await sandbox(engine);
    box.write({ ...days("id", { 1: [1], 2: [2] }), "pipeline.ts": pipelineFile(RAW) });
    await box.cli("run");
    box.remove("in/2024-01-01.csv");
    box.write({ ...days("id", { 3: [3] }), "pipeline.ts": pipelineFile(RAW.replace("integer", "text")) });
    const { page, press, faults } = await opened(box);
    await press("Apply changes");
    await press("Start");
    await page.getByText(/its rebuild waits.*the input of 2024-01-01 \(1 row\) is gone/).waitFor();
    await page.getByLabel("raw, 2024-01-03: waiting").waitFor();
    expect(await query(box, "select id from raw order by 1")).toEqual([{ id: 1 }, { id: 2 }]);
    await press("Allow the loss");
    await press("Start");
    await page.getByLabel("raw, 2024-01-03: done").waitFor();
    expect([await query(box, "select id from raw order by 1"), faults]).toEqual([[{ id: "2" }, { id: "3" }], []]);
  });
});

async function appliesBesideAMissingDay(box, flags, beforeEach = () => {}) {
  const withSql = (sql) => ({ "pipeline.ts": pipelineFile(COUNTED.replace("count(*)", sql)) });
  box.write({ ...days("id", { 2: [2], 3: [3] }), ...withSql("count(*)") });
  await box.cli("run");
  const { page, press } = await opened(box, "", {}, flags);
  for (const [sql, outcome] of [
    ["2 * count(*)", /Apply changes: done/],
    ["count(*) + min(id || 'x')::integer", /Apply changes: failed.*n: .*[23]x/],
  ]) {
    box.write(withSql(sql));
    await page.getByLabel("n, 2024-01-02: outdated").waitFor();
    await beforeEach();
    await press("Apply changes");
    await press("Start");
    await page.getByRole("status").filter({ hasText: outcome }).waitFor();
  }
  expect(await page.getByRole("status").textContent()).not.toContain("no file matches");
}

describe("a job's result is that of its own work", () => {
  pageTest("on DuckDB", async () => appliesBesideAMissingDay(await sandbox(), []));

  test.skipIf(!executablePath || !IS_FULL_RUN || !inject("postgres"))("under Temporal", async () => {
    const box = await sandbox("postgres");
    const temporal = await startTemporal();
    onTestFinished(() => temporal.stop());
    const flags = ["--temporal", temporal.address];
    const workers = [];
    await appliesBesideAMissingDay(box, flags, async () => {
      workers.at(-1)?.child.kill();
      await workers.at(-1)?.done;
      workers.push(box.start(["worker", ...flags]));
    });
  });
});

pageTest(
  "a job is started once, is queued behind another, is cancelled at once, and is still known after a restart",
  async () => {
    const box = await sandbox();
    box.write({
      ...days("id", { 1: [1] }),
      "pipeline.ts": pipelineFile(`${RAW}, s: shell({ command: "test ! -f hold || sleep 600" })`),
    });
    const { page, press, server } = await opened(box);
    await page.getByLabel("s, 2024-01-01: done").click();
    box.write({ hold: "" });
    await press("Re-run");
    await page.getByRole("button", { name: "Start" }).dblclick();
    await page.getByLabel("s, 2024-01-01: running").waitFor();
    await page.getByLabel("raw, 2024-01-02: missing").click();
    await press("Skip");
    await page.getByLabel("Why will it never come?").fill("   ");
    expect(await page.getByRole("button", { name: "Start" }).isDisabled()).toBe(true);
    await page.getByLabel("Why will it never come?").fill("a holiday");
    await press("Start");
    const queued = page.locator(".job", { hasText: /Skip: queued.*raw, 2024-01-02/ });
    await queued.getByRole("button", { name: "Cancel" }).click();
    await page.getByText("Skip: cancelled").waitFor();
    expect((await jobsOf(server)).map(({ state }) => state)).toEqual(["running", "cancelled"]);
    box.remove("hold");
    await press("Cancel");
    await page.getByLabel("s, 2024-01-01: done").waitFor();
    await page.getByLabel("raw, 2024-01-02: missing").waitFor();

    server.child.kill();
    await server.done;
    const again = await opened(box, "#view=history");
    for (const text of ["Skip: cancelled", "Re-run: cancelled", "p.raw"]) await again.page.getByText(text).waitFor();
  },
);

pageTest("a source's re-run says that it loads the extract, and can ask the origin again", async () => {
  const box = await sandbox();
  const read = `() => [{ id: Number(process.getBuiltinModule("fs").readFileSync("origin", "utf8")) }]`;
  box.write({ origin: "1", "pipeline.ts": pipelineFile(`s: source({ read: ${read}, columns: { id: "integer" } })`) });
  const { page, press } = await opened(box);
  await page.getByLabel("s, 2024-01-01: done").click();
  box.write({ origin: "7" });
  await press("Re-run");
  await page.getByText("This loads the extract").waitFor();
  await page.getByLabel("Ask the origin again").check();
  await press("Start");
  await page.getByText("Re-run: done").waitFor();
  expect(await query(box, "select id from s order by _interval_start")).toEqual([{ id: 7 }, { id: 1 }, { id: 1 }]);
});

pageTest(
  "problems are grouped, newest first, and a failed job's banner has a time and goes when its cause is fixed",
  async () => {
    const box = await sandbox();
    box.write({
      ...days("id", { 9: ["x"] }),
      "pipeline.ts": pipelineFile(RAW, 'timetable: daily(), start: "2024-01-01", end: "2024-01-09"'),
    });
    const { page, press } = await opened(box, "", {}, ["--poll", "PT0.3S"]);
    await page.getByLabel("raw, 2024-01-09: failed").click();
    // The calendar and the list come by separate requests.
    await page.locator(".problems li", { hasText: "failed" }).waitFor();
    expect(await page.locator(".problems li").allTextContents()).toEqual([
      expect.stringMatching(/1 failed raw 2024-01-09/),
      expect.stringMatching(/8 missing raw the newest is 2024-01-08/),
    ]);
    await page.getByRole("button", { name: "Re-run" }).waitFor();
    expect(await page.getByRole("button", { name: "Skip" }).count()).toBe(0);
    await press("Re-run");
    await press("Start");
    const banner = page.locator(".job", { hasText: /Re-run: failed.*\d\d:\d\d:\d\d/ });
    await banner.waitFor();
    box.write(days("id", { 9: [9] }));
    await banner.waitFor({ state: "detached" });
  },
);

pageTest(
  "a failed table can be re-run, a plan names the readers that a pause holds, and a skip can be undone",
  async () => {
    const box = await sandbox();
    box.write({
      ...days("id", { 1: [1] }),
      "t.csv": "id\nx\n",
      "pipeline.ts": pipelineFile(`${COUNTED}, t: table({ path: "t.csv", columns: { id: "integer" } })`),
    });
    const { page, press } = await opened(box);
    await page.getByText("whole table: failed").click();
    await press("Pause");
    await page.getByRole("button", { name: "Resume" }).waitFor();
    box.write({ "t.csv": "id\n1\n", ...days("id", { 2: [2] }) });
    await press("Re-run");
    await press("Start");
    await page.getByText("whole table: done").waitFor();

    await page.getByLabel(/raw, 2024-01-02/).click();
    await press("Re-run");
    await page.getByText("The pipeline is paused, so its readers stay pending until it is resumed: n.").waitFor();
    await press("Close");
    await until(() => page.evaluate(() => document.activeElement.textContent === "Re-run"), "the focus to return");

    await page.getByLabel("raw, 2024-01-03: missing").click();
    await press("Skip");
    await page.getByLabel("Why will it never come?").fill("a holiday");
    await press("Start");
    await press("Undo the skip");
    await press("Start");
    await page.getByText("Undo the skip: done").waitFor();
    await page.getByLabel("raw, 2024-01-03: missing").waitFor();
  },
);

pageTest(
  "1 January in Berlin keeps its year, dialogs name no flags and go with Back, and a phone shows every day",
  async () => {
    const box = await sandbox();
    box.write({
      ...THREE_DAYS,
      "pipeline.ts": pipelineFile(
        RAW,
        'timetable: daily({ timezone: "Europe/Berlin" }), start: "2023-12-30", end: "2024-01-31"',
      ),
    });
    const { page, press } = await opened(box);
    await page.getByLabel("raw, 2024-01-01: done").click();
    await press("Re-run");
    await page.getByRole("dialog").getByText("you asked for it").waitFor();
    expect(await page.getByLabel("Year").locator('[aria-current="true"]').textContent()).toBe("2024");
    await page.goBack();
    await page.getByRole("dialog").waitFor({ state: "detached" });
    await press("Backfill");
    await page.getByRole("dialog").getByLabel("To", { exact: true }).fill("2023-12-31");
    expect(await page.getByRole("dialog").getByRole("alert").textContent()).not.toContain("--");
    await press("Close");
    await page.setViewportSize({ width: 360, height: 740 });
    const edges = await page
      .locator(".day")
      .evaluateAll((cells) => cells.map((cell) => cell.getBoundingClientRect().right));
    expect([edges.length, Math.max(...edges) <= 360]).toEqual([31, true]);
  },
);

pageTest(
  "across pipelines: the matrix searches and filters, the graph follows one step, and a step has its page",
  async () => {
    const box = await sandbox();
    const settings = 'timetable: daily(), start: "2024-01-01", end: "2024-01-03"';
    const sums = `sums: model({ description: "Adds up.", sql: "select sum(id) as total from {{ interval_rows('p.raw') }}",
    checks: { small: { sql: "select * from {{ this }} where total > 1", severity: "warn" } } })`;
    const both = pipelineFile(`${COUNTED}, alone: shell({ command: "true" })`).replace("export default", "const p =");
    box.write({
      ...days("id", { 1: [1], 2: [2] }),
      "pipeline.ts": `${both}\nexport default [p, pipeline({ name: "q", ${settings}, steps: { ${sums} } })];`,
    });
    const { page, press, faults } = await opened(box, "#view=matrix");
    const shows = (locator, names) =>
      until(async () => (await locator.allTextContents()).sort().join() === names, names);
    const rows = page.locator('th[scope="row"]');
    await page.getByLabel("sums, 2024-01-02: check warns").waitFor();
    await page.getByLabel("Only problems").check();
    await shows(rows, "n,raw,sums");
    await page.getByLabel("Search the steps").pressSequentially("SUM");
    await shows(rows, "sums");

    await page.getByRole("link", { name: "sums", exact: true }).click();
    for (const text of [
      "Adds up.",
      "hugeint",
      "For 2024-01-02, it returned 1 row: (total=2)",
      "select sum(id) as total",
    ])
      await page.getByText(text).waitFor();
    await page.locator("rect.run.done").first().waitFor();
    await page.getByText("Follow them all the way").click();
    await page.getByLabel("Show").waitFor();
    await shows(page.locator(".graph .name"), "raw,sums");
    const boxOfRaw = () => page.getByLabel(/^p\.raw/).boundingBox();
    const before = await boxOfRaw();
    await press("Zoom in");
    await until(async () => (await boxOfRaw()).width > 1.3 * before.width, "a zoom");
    const zoomed = await boxOfRaw();
    await page.mouse.move(300, 250);
    await page.mouse.down();
    await page.mouse.move(400, 250, { steps: 4 });
    await page.mouse.up();
    await until(async () => Math.round((await boxOfRaw()).x - zoomed.x) === 100, "a pan");
    expect(faults).toEqual([]);
  },
);
