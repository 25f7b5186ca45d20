// What the page shows can be found, told apart and believed.
import { expect } from "vitest";
import { opened, pageTest } from "../support/browser.ts";
import { until } from "../support/processes.mjs";
import { pipelineFile, RAW } from "../support/projects.ts";
import { days, sandbox } from "../support/sandbox.ts";

const THREE_DAYS = days("id", { 1: [1], 2: [2], 3: [3] });
const isInside = (inner, outer) => inner.x >= outer.x && inner.x + inner.width <= outer.x + outer.width;

for (const engine of ["duckdb", "postgres"])
  pageTest(
    `an old failure is found by paging, by search and by the filter, with each error's days, on ${engine}`,
    async () => {
      const box = await sandbox(engine);
      const command =
        "case {{ ds }} in *01|*03) echo 'disk 100% full' >&2;; *) echo 'no route' >&2;; esac; test -f well";
      const tables = Array.from({ length: 55 }, (_, at) => `t${at}: view({ sql: "select ${at} as n" })`);
      box.write({ "pipeline.ts": pipelineFile(`night: shell({ command: "${command}" }), ${tables}`) });
      await box.cli("run", "--step", "night", "--now", "2024-01-04T01:00Z");
      box.write({ well: "" });
      await box.cli("run", "--now", "2024-01-04T09:00Z");
      const { page } = await opened(box, "#view=history", {}, ["--now", "2024-01-04T10:00Z"]);
      const [runs, errors] = [page.locator(".past"), page.locator(".error")];
      const shows = (amount) => until(async () => (await runs.count()) === amount, `${amount} runs`);
      await shows(50);
      expect(await errors.count()).toBe(0);
      await page.getByText("Older ›").click();
      await shows(7);
      await page.getByText("No older one is logged.").waitFor();
      await page.getByLabel("Failed only").check();
      await shows(1);
      expect((await errors.allTextContents()).sort()).toEqual([
        expect.stringMatching(/^2024-01-012024-01-03.*disk 100% full/s),
        expect.stringMatching(/^2024-01-02\D.*no route/s),
      ]);
      await page.getByLabel("Failed only").uncheck();
      await page.getByLabel("Search steps, days and errors").fill("T54");
      await page.locator(".past:only-child", { hasText: "p.t54" }).waitFor();
      await page.getByLabel("Search steps, days and errors").fill("0% FULL");
      await page.locator(".past", { hasText: "failed" }).waitFor();
      await page.getByLabel("Search steps, days and errors").fill("'%_");
      await page.getByText("None is logged.").waitFor();
    },
  );

for (const engine of ["duckdb", "postgres", "lake"])
  pageTest(`keyed tables show their rows, and the keys added, changed and deleted, on ${engine}`, async () => {
    const box = await sandbox(engine);
    const read = "select id, v from {{ interval_rows('raw') }}";
    const listing = `() => process.getBuiltinModule("fs").readFileSync("ids", "utf8").split(" ").map((each) => ({ id: Number(each[0]), v: each[1] }))`;
    const steps = `raw: files({ path: "in/{{ ds }}.csv", columns: { id: "integer", v: "text" } }),
      keyed: model({ sql: "${read}", key: "id", deletedWhen: "v = 'x'" }),
      dump: model({ sql: "${read}", key: "id", snapshot: true }),
      copy: mirror({ key: "id", columns: { id: "integer", v: "text" }, read: ${listing} }),
      sums: table({ sql: "select id, count(*) as n from {{ ref('raw') }} group by 1" }),
      out: exportFile({ sql: "${read}", path: "out/{{ ds }}.csv" }),
      crm: sync({ from: "keyed", key: "id", run() {} })`;
    const files = { 1: ["1,a", "2,a", "3,a"], 2: ["1,a", "2,b", "4,a"], 3: ["1,x", "2,b"] };
    box.write({ ...days("id,v", files), "pipeline.ts": pipelineFile(steps), ids: "1a 2a 3a" });
    await box.cli("run", "--now", "2024-01-03");
    box.write({ ids: "2b 3a" });
    const { page, go } = await opened(box);
    for (const [step, caption] of [
      ["keyed", "3 rows in the table. In 2024: 4 added 1 changed 1 deleted"],
      ["dump", "2 rows in the table. In 2024: 4 added 2 changed 2 deleted"],
      ["copy", "2 rows in the table. In 2024: 3 added 1 changed 1 deleted"],
      ["raw", "8 rows in the table. In 2024: 8 loaded"],
      ["out", "In 2024: 8 written"],
      ["sums", /Last write: 4 rows, (2|all) redone/],
      ["crm", "Last write: sent 0 upserts, 1 delete"],
    ]) {
      await go(`#view=step&pipeline=p&step=${step}`);
      await page.locator("figcaption", { hasText: caption }).waitFor();
    }
    await go("#view=step&pipeline=p&step=copy&start=2024-01-03T00:00:00Z");
    await page.getByText("1 delivered, 1 of them in the table now, 1 delete record").waitFor();
    await go("#view=step&pipeline=p&step=keyed");
    await page.locator(".pairs", { hasText: /keyid.*deletedWhenv = 'x'/ }).waitFor();
    await page.getByText("3 rows in the table").waitFor();
    const chart = page.getByRole("img", { name: /Rows of keyed/ });
    const [axis, last] = [await chart.boundingBox(), await chart.locator("g").last().locator(".deleted").boundingBox()];
    expect(last.x + last.width).toBeCloseTo(axis.x + axis.width, 0);
  });

pageTest(
  "long names are whole, dates keep their room, the search keeps its effect, and the focus stays in view",
  async () => {
    const box = await sandbox();
    const names = Array.from({ length: 9 }, (_, at) => `stg_salesforce_opportunity_history_${at}`);
    const chain = names.map(
      (name, at) => `${name}: view({ sql: "select * from {{ ref('${names[at - 1] ?? "raw"}') }}" })`,
    );
    box.write({ ...days("id", { 1: [1], 2: [2] }), "pipeline.ts": pipelineFile(`${RAW}, ${chain}`) });
    const { page, go, press } = await opened(box, "#view=matrix");
    const isCut = (locator) =>
      locator.evaluateAll((cells) => cells.some((cell) => cell.scrollWidth > cell.clientWidth));
    await page.getByLabel("raw, 2024-01-03: missing").click();
    await press("Skip");
    await page.getByLabel("Why will it never come?").fill("a holiday");
    await press("Start");
    await press("Undo the skip");
    await press("Start");
    await page.getByRole("button", { name: "Skip", exact: true }).waitFor();
    await until(() => page.evaluate(() => document.activeElement.closest("aside") !== null), "the focus in the panel");
    await page.setViewportSize({ width: 1000, height: 700 });
    await until(async () => (await page.locator('.matrix th[scope="col"]').count()) < 14, "fewer days");
    expect(await isCut(page.locator(".matrix th"))).toBe(false);

    await page.getByLabel("Search the steps").fill("history_8");
    await until(async () => (await page.locator('th[scope="row"]').count()) === 1, "the search");
    await page.getByRole("link", { name: "Matrix" }).click();
    await until(async () => (await page.getByLabel("Search the steps").inputValue()) === "", "an empty box");

    await go("#view=graph");
    const last = page.getByLabel(`p.${names[8]}`);
    expect(await last.locator(".name").textContent()).toBe(names[8]);
    expect(isInside(await last.locator(".name").boundingBox(), await last.locator("rect").boundingBox())).toBe(true);
    const frame = await page.getByLabel("Which step reads which").boundingBox();
    expect(isInside(await last.boundingBox(), frame)).toBe(false);
    await page.getByRole("button", { name: "Zoom in" }).focus();
    await page.keyboard.press("Shift+Tab");
    await until(async () => isInside(await last.boundingBox(), frame), "the box in view");

    await go(`#view=step&pipeline=p&step=${names[1]}`);
    await page.getByRole("region", { name: "Inputs" }).getByRole("link", { name: names[0] }).waitFor();
    await page.getByRole("region", { name: "Readers" }).getByRole("link", { name: names[2] }).waitFor();
  },
);

pageTest("a step on screen is followed through a rename, and one that is gone is said to be", async () => {
  const box = await sandbox();
  box.write({ ...THREE_DAYS, "pipeline.ts": pipelineFile(RAW) });
  const { page, go } = await opened(box, "#view=step&pipeline=p&step=raw&start=2024-01-02T00:00:00Z");
  await page.getByLabel("raw, 2024-01-03: done").waitFor();
  box.write({ "pipeline.ts": pipelineFile(RAW.replace("raw: files({", 'orders: files({ was: "raw",')) });
  await page.getByText('"raw" has been renamed "orders".').waitFor();
  await page.getByRole("complementary").getByRole("link", { name: "orders" }).waitFor();
  box.write({ "pipeline.ts": pipelineFile(`t: table({ sql: "select 1 as n" })`) });
  await page.getByText('There is no step "orders" in "p"').waitFor();
  await go("#view=graph&pipeline=p&step=never");
  await page.getByText('There is no step "never" in "p"').waitFor();
});

pageTest(
  "Berlin's two 02:00 hours differ, an hour with rejects is marked, and a Tokyo step's newest day is shown",
  async () => {
    const box = await sandbox();
    const hours = `hours: files({ path: "h/{{ data_interval_start | strftime('%d%H%z') }}.csv", optionalOn: "any", columns: { id: "integer" }, badRows: "reject",
    timetable: hourly({ timezone: "Europe/Berlin" }) })`;
    const tokyo = `tokyo: shell({ command: "true", timetable: daily({ timezone: "Asia/Tokyo" }) })`;
    box.write({
      "h/2702+0100.csv": "id\n1\nx\n2\n",
      "pipeline.ts": pipelineFile(`${hours}, ${tokyo}`, 'timetable: daily(), start: "2024-10-27"'),
    });
    const { page } = await opened(box, "#view=matrix", {}, ["--now", "2024-10-28T16:00Z"]);
    await page.getByLabel("tokyo, 2024-10-28: done").click();
    await page.getByRole("heading", { name: "2024-10-28 (Asia/Tokyo)" }).waitFor();
    await page.getByText("2024-10-27 15:00:00 up to 2024-10-28 15:00:00").waitFor();
    await page.getByLabel("Times in").selectOption("Asia/Tokyo");
    await page.getByText("2024-10-28 00:00:00 up to 2024-10-29 00:00:00").waitFor();
    await page.getByLabel("hours, 2024-10-27: done, with 1 rejected row").click();
    await page.locator(".hours a").nth(24).waitFor();
    expect((await page.locator(".hours a").allTextContents()).slice(1, 5)).toEqual([
      "✓ 01:00",
      "✓ 02:00 +02:00",
      "✓! 02:00 +01:00",
      "✓ 03:00",
    ]);
  },
);

pageTest("sealed and expired days, a sealed day that would now differ, and environments are shown", async () => {
  const box = await sandbox();
  const steps = (sum) => `raw: files({ path: "in/{{ ds }}.csv", columns: { id: "integer" }, expire: "P2D" }),
    n: model({ sql: "select sum(id) as n from {{ interval_rows('raw') }}", freeze: "P1D" }), t: table({ sql: "select ${sum} as n" })`;
  const settings = 'timetable: daily(), start: "2024-01-01"';
  box.write({ ...THREE_DAYS, "pipeline.ts": pipelineFile(steps(1), settings) });
  const now = ["--now", "2024-01-04T06:00Z"];
  await box.cli("run", ...now);
  box.write({ ...days("id", { 2: [2, 20] }), "pipeline.ts": pipelineFile(steps(2), settings) });
  await box.cli("run", "--env", "ann", ...now);
  const { page } = await opened(box, "", {}, now);
  for (const label of [
    "raw, 2024-01-01: expired",
    "n, 2024-01-01: sealed",
    "n, 2024-01-02: would differ",
    "n, 2024-01-03: done",
  ])
    await page.getByLabel(label).waitFor();
  await page.locator(".pairs", { hasText: "annits own t" }).waitFor();
});
