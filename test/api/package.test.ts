import { execFileSync, spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect } from "vitest";
import { until } from "../support/processes.mjs";
import { servedAt } from "../support/projects.ts";
import { longTest, ROOT, sandbox } from "../support/sandbox.ts";

longTest("the packed package installs small, and works from CommonJS with its types", async () => {
  const box = await sandbox();
  const run = (command, args, cwd = box.dir) => execFileSync(command, args, { cwd, encoding: "utf8", stdio: "pipe" });
  // From a copy with no scripts, since packing would otherwise rebuild dist/ under the other tests.
  const { scripts: _, ...manifest } = JSON.parse(run("cat", [join(ROOT, "package.json")]));
  box.write({ "packed/package.json": JSON.stringify(manifest), "package.json": '{ "type": "commonjs" }' });
  run("cp", ["-r", join(ROOT, "dist"), "packed/"]);
  run("npm", [
    "install",
    "--no-audit",
    "--no-fund",
    "--prefer-offline",
    `./${run("npm", ["pack", "--silent", "./packed"]).trim()}`,
  ]);
  expect(Number.parseInt(run("du", ["-sm", "node_modules"]), 10)).toBeLessThanOrEqual(150);

  const command = [box.path("node_modules/.bin/daybook")];
  for (const name of ["init", "run", "audit"]) expect((await box.start([name], { command }).done).code).toBe(0);
  const server = box.start(["serve", "--port", "0"], { command });
  expect(await (await fetch(`${await until(() => servedAt(server))}/app.js`)).text()).toContain("Complete up to");
  expect(
    run(process.execPath, [
      "-p",
      "typeof require('daybook').pipeline + typeof require('daybook/testing').runStep",
    ]).trim(),
  ).toBe("functionfunction");
  const absent = await box.start(["worker", "--temporal", "127.0.0.1:9", "--warehouse", "postgres://127.0.0.1:9/x"], {
    command,
  }).done;
  expect([absent.code, absent.stderr]).toEqual([2, expect.stringContaining("npm install @temporalio/")]);

  box.write({ "wrong.ts": box.read("pipeline.ts").replace('accountsFor: "landed",', 'dependsOn: ["landde"],') });
  const typeErrors = (file) =>
    spawnSync(join(ROOT, "node_modules/.bin/tsc"), ["--noEmit", "--strict", "--module", "nodenext", file], {
      cwd: box.dir,
      encoding: "utf8",
    }).stdout;
  expect([typeErrors("pipeline.ts"), typeErrors("wrong.ts")]).toEqual(["", expect.stringContaining("landde")]);
});
