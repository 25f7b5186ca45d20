// The page never looks healthier than things are.
import { DuckDBInstance } from "@duckdb/node-api";
import { expect, onTestFinished } from "vitest";
import { opened, pageTest } from "../support/browser.ts";
import { until } from "../support/processes.mjs";
import { COUNTED, pipelineFile, RAW, servedAt } from "../support/projects.ts";
import { gateTo } from "../support/proxies.ts";
import { days, sandbox } from "../support/sandbox.ts";

const THREE_DAYS = days("id", { 1: [1], 2: [2], 3: [3] });
const QUICK = ["--poll", "PT0.3S"];
const VIEWS = ["#all", "#pipeline=p", "#view=matrix", "#view=graph", "#view=history", "#view=step&pipeline=p&step=raw"];
const query = async (box, sql) => (await box.cli("query", sql, "--json")).json;

async function inEveryView({ page, go }, text) {
  for (const view of VIEWS) {
    await go(view);
    await page.locator(".notices").getByText(text).waitFor();
  }
}

pageTest(
  "an edit that was saved after the preview is not applied, whether the job starts at once or is queued",
  async () => {
    const box = await sandbox("postgres");
    const times = (factor) => ({
      "pipeline.ts": pipelineFile(
        `${COUNTED.replace("count(*)", `${factor} * count(*)`)}, s: shell({ command: "while test -f hold; do sleep 0.1; done" })`,
      ),
    });
    box.write({ ...THREE_DAYS, ...times(1) });
    await box.cli("run");
    box.write(times(10));
    const { page, press, server } = await opened(box);
    const api = `${servedAt(server)}/api/v1/pipelines/p`;
    const post = (data) => page.request.post(`${api}/jobs`, { data });
    const { revision } = await (await page.request.get(api)).json();
    await press("Apply changes");
    await page.getByText("sum of n: 3 -> 30").waitFor();

    box.write(times(100));
    await page.getByText("The pipeline has been edited since this preview.").waitFor();
    expect(await page.getByRole("button", { name: "Start" }).isDisabled()).toBe(true);
    expect((await post({ action: "apply-changes", revision })).status()).toBe(409);

    await press("Preview again");
    await page.getByText("sum of n: 3 -> 300").waitFor();
    box.write({ hold: "" });
    await post({ action: "rerun", step: "s", from: "2024-01-01", to: "2024-01-01" });
    await press("Start");
    await page.getByText("Apply changes: queued").waitFor();
    box.write(times(1000));
    await until(() => server.seen.stdout.match(/loaded again/g)?.length === 2, "the reload");
    box.remove("hold");
    await page.getByText(/loaded again after this was previewed/).waitFor();
    expect(await query(box, "select sum(n)::int as n from n")).toEqual([{ n: 3 }]);
  },
);

pageTest(
  "every view tells of an outage, a silent server and a proxy's error, with the age of what it shows",
  async () => {
    const box = await sandbox("postgres");
    const gate = await gateTo(box.warehouse);
    box.write({ ...THREE_DAYS, "pipeline.ts": pipelineFile(RAW) });
    const shown = await opened(box, "", {}, [...QUICK, "--warehouse", gate.url]);
    const { page, press, server, go } = shown;
    await page.getByLabel("raw, 2024-01-03: done").waitFor();

    gate.recover();
    gate.hang();
    await inEveryView(shown, /"p" cannot run: .* What is shown is from \d+s ago/s);
    await go("#pipeline=p");
    await press("Pause");
    await page.getByText(/It is not paused. Cannot connect/).waitFor();
    gate.recover();
    await page.locator(".notices .notice").waitFor({ state: "detached" });

    server.child.kill("SIGSTOP");
    await inEveryView(shown, /The server does not answer.* What is shown is from \d+s ago/);
    server.child.kill("SIGCONT");
    await page.locator(".notices .notice").waitFor({ state: "detached" });

    await page.route("**/api/**", (route) =>
      route.fulfill({ status: 502, contentType: "text/html", body: "<h1>Bad Gateway</h1>" }),
    );
    await inEveryView(shown, /A proxy answered in the server's place, with status 502/);
    expect(shown.faults).toEqual([]);
  },
);

pageTest("a pipeline that cannot run says so in every view, and a pause that must wait shows that", async () => {
  const box = await sandbox();
  box.write({ ...THREE_DAYS, "pipeline.ts": pipelineFile(RAW) });
  const shown = await opened(box);
  const { page, press } = shown;
  await page.getByText("3 rows in the table").waitFor();
  const holder = await until(() => DuckDBInstance.create(box.warehouse).catch(() => undefined), "the file");
  onTestFinished(() => holder.closeSync());
  await press("Pause");
  await page.getByText("Pausing: waiting for the warehouse").waitFor();
  holder.closeSync();
  await inEveryView(shown, '"p" is paused');
  await shown.go("#pipeline=p");
  await press("Resume");
  await page.getByRole("button", { name: "Pause" }).waitFor();
  box.write({ "pipeline.ts": pipelineFile(RAW.replace("integer", "text")) });
  await inEveryView(shown, /"p" cannot run: .*cannot be written beside its old rows/);
});

pageTest("a check that never ran, or whose SQL fails, does not pass", async () => {
  const box = await sandbox("lake");
  const checked = (name, path, checks) =>
    `${name}: files({ path: "${path}/{{ ds }}.csv", copies: "all", columns: { id: "integer" }, checks: ${checks} })`;
  const broken = `"select * from {{ this }} where ('x' || id)::integer > 0"`;
  const steps = [
    checked(
      "absent",
      "none",
      `{ ofRows: "select * from {{ this }} where id < 0", ofTable: { sql: "select * from {{ this }} where id < 0", scope: "table" } }`,
    ),
    checked(
      "raw",
      "in",
      `{ ofRows: "select * from {{ this }} where id < 0", ofTable: { sql: ${broken}, scope: "table" } }`,
    ),
    checked("bad", "in", `{ ofRows: ${broken} }`),
  ];
  box.write({ ...THREE_DAYS, "pipeline.ts": pipelineFile(steps.join()) });
  const { page, go } = await opened(box);
  for (const [step, expected] of [
    ["absent", /not run ofRows.*not run ofTable/],
    ["raw", /passes ofRows.*its SQL fails ofTable/],
    ["bad", /its SQL fails ofRows/],
  ]) {
    await go(`#view=step&pipeline=p&step=${step}`);
    await page.getByRole("heading", { name: step, level: 1 }).waitFor();
    await until(async () => expected.test((await page.locator(".check summary").allTextContents()).join()), step);
  }
  await page
    .locator(".check")
    .getByText(/For 2024-01-01, it could not be made: .*x1/)
    .waitFor();
});

pageTest(
  "a failed check of the table, lost rows and a failed grant are problems in every view, with reasons and links",
  async () => {
    const box = await sandbox("postgres");
    const steps = `raw: files({ path: "in/{{ ds }}.csv", columns: { id: "integer" },
      checks: { once: { sql: "select id from {{ this }} group by id having count(*) > 1", scope: "table" } } }),
    kept: model({ sql: "select id from {{ interval_rows('raw') }} where id <> 7", key: "id", accountsFor: "raw" }),
    granted: table({ sql: "select 1 as n", grants: { select: ["nobody_at_all"] } }),
    well: table({ sql: "select 1 as n" })`;
    box.write({ ...days("id", { 1: [1], 2: [1, 7], 3: [3] }), "pipeline.ts": pipelineFile(steps) });
    const { page, go } = await opened(box, "#view=graph");
    for (const label of ["p.raw: check fails", "p.kept: rows lost", "p.granted: upkeep failed", "p.well: done"])
      await page.getByLabel(label).waitFor();
    for (const view of [
      "#view=graph",
      "#all",
      "#pipeline=p",
      "#view=history&only=problems",
      "#view=matrix&only=problems",
    ]) {
      await go(view);
      for (const text of [/"once" returned 1 row/, /2024-01-02 1 row arrived and did not load/, /nobody_at_all/])
        await page.getByRole("link", { name: text }).waitFor();
    }
    await page.getByLabel("kept, 2024-01-02: rows lost").waitFor();
    expect((await page.locator('th[scope="row"]').allTextContents()).sort()).toEqual(["granted", "kept", "raw"]);
    await page.getByRole("link", { name: /1 row arrived and did not load/ }).click();
    await page.getByRole("complementary").getByText("1 row arrived and did not load").waitFor();
    await page.getByRole("link", { name: /"once" returned/ }).click();
    await page.locator(".check", { hasText: "fails once" }).waitFor();
  },
);

pageTest("a day whose file is now empty has a control that allows the loss, of that day alone", async () => {
  const box = await sandbox();
  const total = `total: table({ sql: "select sum(id) as n from {{ ref('raw') }}" })`;
  box.write({ ...THREE_DAYS, "pipeline.ts": pipelineFile(`${COUNTED}, ${total}`) });
  await box.cli("run");
  box.write({ "in/2024-01-02.csv": "id\n", "in/2024-01-03.csv": "id\n" });
  const { page, press } = await opened(box);
  await page
    .getByRole("link", { name: /incomplete total it does without "raw" for 2 Jan \(failed\), and 1 more/ })
    .waitFor();
  await page.getByLabel("raw, 2024-01-02: failed").click();
  await page.getByRole("complementary").getByRole("button", { name: "Allow the loss" }).click();
  await press("Start");
  await page.getByLabel("n, 2024-01-02: done").waitFor();
  await page
    .locator(".job", { hasText: "Allow the loss: done" })
    .getByText("raw, 2024-01-02", { exact: true })
    .waitFor();
  expect(await query(box, "select id from raw order by 1")).toEqual([{ id: 1 }, { id: 3 }]);
});

pageTest("both jobs that a restart cut off are shown", async () => {
  const box = await sandbox();
  box.write({ "pipeline.ts": pipelineFile(`s: shell({ command: "while test -f hold; do sleep 0.1; done" })`) });
  const { page, server } = await opened(box);
  await page.getByLabel("s, 2024-01-03: done").waitFor();
  box.write({ hold: "" });
  for (const day of ["2024-01-01", "2024-01-02"])
    await page.request.post(`${servedAt(server)}/api/v1/pipelines/p/jobs`, {
      data: { action: "rerun", step: "s", from: day, to: day },
    });
  await until(
    async () => (await query(box, "select texts from _daybook.samples")).some(({ texts }) => texts.includes("queued")),
    "the jobs' record",
  );
  server.child.kill();
  await server.done;
  box.remove("hold");
  const again = await opened(box);
  for (const day of ["2024-01-01", "2024-01-02"])
    await again.page.locator(".job", { hasText: day }).getByText("The server stopped before it ended").waitFor();
});
