import { expect } from "vitest";
import { executablePath, opened } from "../support/browser.ts";
import { COUNTED, pipelineFile } from "../support/projects.ts";
import { days, longTest, sandbox } from "../support/sandbox.ts";

longTest.skipIf(!executablePath)(
  "a user finds a missing day, reads why, and re-runs it with its plan shown first",
  async () => {
    const box = await sandbox();
    box.write({ ...days("id", { 1: [1], 3: ["<img src=x onerror=alert(1)>"] }), "pipeline.ts": pipelineFile(COUNTED) });
    const { page, faults, server } = await opened(box);
    const panel = page.getByRole("complementary");
    await page.getByLabel("n, 2024-01-01: done").waitFor();
    await page.getByLabel("raw, 2024-01-03: failed").click();
    await panel.locator(".why", { hasText: '"<img src=x onerror=alert(1)>"' }).waitFor();
    expect(await page.locator("img[src=x]").count()).toBe(0);

    await page.keyboard.press("Escape");
    await panel.waitFor({ state: "detached" });
    await page.getByLabel("raw, 2024-01-01: done").focus();
    await page.keyboard.press("ArrowRight");
    await page.keyboard.press("Enter");
    await panel.getByText("no file matches in/2024-01-02.csv").waitFor();
    await page.reload();

    box.write(days("id", { 2: [2, 22] }));
    await panel.getByRole("button", { name: "Re-run" }).click();
    await page.getByRole("dialog").getByText("not run yet").waitFor();
    await page.getByRole("button", { name: "Start" }).click();
    await page.getByLabel("n, 2024-01-02: done").click();
    await panel.getByText("1 row added, as in/2024-01-02.csv arrived").waitFor();
    expect((await box.cli("query", "select sum(n) as n from n", "--json")).json).toEqual([{ n: 3 }]);

    server.child.kill();
    await page.getByText("The server does not answer").waitFor();
    expect(faults).toEqual([]);
  },
);

longTest.skipIf(!executablePath)("five years of hours are a cell a day, and a day opens onto its hours", async () => {
  const box = await sandbox();
  const steps = `raw: files({ path: "{{ ts_nodash }}.parquet" })`;
  box.write({
    "pipeline.ts": pipelineFile(
      steps,
      'timetable: hourly({ timezone: "America/New_York" }), start: "2020-01-01", end: "2024-12-31"',
    ),
  });
  const { page } = await opened(box, "#pipeline=p&step=raw&day=2024-11-03");
  await page.getByLabel("raw, 2024-11-03: missing (the worst of 25 intervals)").waitFor();
  await page.locator(".hours a").nth(24).waitFor();
  expect([await page.locator(".day").count(), await page.locator(".hours a").count()]).toEqual([366, 25]);
});

longTest.skipIf(!executablePath)(
  "behind a token, a user skips a day, backfills another, and applies an edit",
  async () => {
    const box = await sandbox();
    const token = "a-token-of-some-length";
    box.write({ ...days("id", { 1: [1] }), "pipeline.ts": pipelineFile(COUNTED) });
    const { page, faults, press } = await opened(box, "", { DAYBOOK_TOKEN: token });
    expect(
      await page
        .getByLabel("This server needs its token")
        .waitFor()
        .then(() => page.getByText("Wrong token").count()),
    ).toBe(0);
    for (const wrong of ["not-the-token", "✓"]) {
      await page.getByLabel("This server needs its token").fill(wrong);
      await Promise.all([
        page.waitForResponse((answer) => answer.request().headers().authorization && answer.status() === 401),
        press("Open"),
      ]);
      await page.getByText("Wrong token").waitFor();
    }
    await page.getByLabel("This server needs its token").fill(token);
    await press("Open");

    await page.getByLabel("raw, 2024-01-02: missing").click();
    await press("Skip");
    await page.getByLabel("Why will it never come?").fill("a holiday");
    await page.getByRole("dialog").getByText("it would be skipped").waitFor();
    await press("Start");
    await page.getByLabel("raw, 2024-01-02: skipped").waitFor();
    await page.getByLabel("n, 2024-01-02: done").waitFor();

    box.write(days("id", { 3: [3, 33] }));
    await press("Backfill");
    await page.getByRole("dialog").getByLabel("From").fill("2024-01-03");
    await press("Start");
    await page.getByLabel("n, 2024-01-03: done").waitFor();

    box.write({ "pipeline.ts": pipelineFile(COUNTED.replace("count(*)", "10 * count(*)")) });
    await page.getByLabel("n, 2024-01-01: outdated").waitFor();
    await press("Apply changes");
    await page.getByRole("dialog").getByText("sum of n: 3 -> 30").waitFor();
    await press("Start");
    await page.getByText("Apply changes: done").waitFor();
    expect((await box.cli("query", "select sum(n) as n from n", "--json")).json).toEqual([{ n: 30 }]);
    expect(faults).toEqual([]);
  },
);
