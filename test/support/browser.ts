import { chromium } from "playwright-core";
import { onTestFinished } from "vitest";
import { findProgram, until } from "./processes.mjs";
import { servedAt } from "./projects.ts";

export const executablePath = findProgram("chromium");

/** Starts `daybook serve`, and opens its page. */
export async function opened(box, hash = "", env = {}, flags = []) {
  // A long poll, so that only the page's own actions load anything.
  const server = box.start(["serve", "--port", "0", "--poll", "PT1H", ...flags], { env });
  const browser = await chromium.launch({
    executablePath,
    args: ["--disable-background-networking", "--disable-component-update", "--disable-quic"],
  });
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  page.setDefaultTimeout(90_000);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error));
  await page.goto(`${await until(() => servedAt(server))}/${hash}`);
  const press = (name) => page.getByRole("button", { name, exact: true }).click();
  return { page, faults, server, press };
}
