import { chromium } from "playwright-core";
import { afterAll, onTestFinished, test } from "vitest";
import { findProgram, until } from "./processes.mjs";
import { servedAt } from "./projects.ts";

import { IS_FULL_RUN } from "./sandbox.ts";

export const executablePath = findProgram("chromium");

export const pageTest = test.skipIf(!executablePath || !IS_FULL_RUN);

/** A file's tests share one browser. Each page has storage of its own. */
let launched = null;
afterAll(async () => (await launched)?.close());

/** Starts `daybook serve`, and opens its page. */
export async function opened(box, hash = "", env = {}, flags = []) {
  // A long poll, so that only the page's own actions load anything.
  const server = box.start(["serve", "--port", "0", "--poll", "PT1H", ...flags], { env });
  launched ??= chromium.launch({
    executablePath,
    args: ["--disable-background-networking", "--disable-component-update", "--disable-quic"],
  });
  const page = await (await launched).newPage();
  onTestFinished(() => page.close());
  page.setDefaultTimeout(90_000);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error));
  await page.goto(`${await until(() => servedAt(server))}/${hash}`);
  const press = (name) => page.getByRole("button", { name, exact: true }).click();
  const go = (to) => page.evaluate((own) => location.assign(own), to);
  return { page, faults, server, press, go };
}
