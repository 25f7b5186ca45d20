// What has been released must keep working. These lists may grow, and nothing may leave them.
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import * as daybook from "daybook";
import * as testing from "daybook/testing";
import { expect, test } from "vitest";
import { COMMANDS, COMMON_FLAGS } from "../src/cli/commands.ts";
import { appOf } from "../src/server/api/routes.ts";
import { brief, ROOT, sandbox, values } from "./support/sandbox.ts";

const words = (items) => items.toSorted().join(" ");
const flagsOf = (flags) => flags.map(([syntax]) => syntax.split(" ")[0]);
const RUNNING =
  "--allow-loss --apply-changes --batch --concurrency --detach --no-follow --no-side-effects --order --rebuild --refetch --seed --step --temporal";

test("exports", () => {
  expect(words(Object.keys(daybook))).toBe(
    "DaybookError cronInterval cronTrigger daily database every exportFile external files hourly http mirror model monthly notNull oneOf open pipeline references shell source table task unique view weekly",
  );
  expect(words(Object.keys(testing))).toBe("runStep verify windows");
});

test("commands and flags, each with an example", () => {
  expect(words(flagsOf(COMMON_FLAGS))).toBe(
    "--adopt --file --json --lock-timeout --memory-limit --now --pipeline --var --warehouse",
  );
  expect(Object.fromEntries(COMMANDS.map(({ usage, flags }) => [usage, words(flagsOf(flags))]))).toEqual({
    run: words([...RUNNING.split(" "), "--publish"]),
    backfill: words([...RUNNING.split(" "), "--force", "--from", "--to"]),
    plan: "--apply-changes --force --from --refetch --step --to",
    status: "--from --step --to",
    audit: "--from --origin --to",
    verify: "--from --no-shrink --replay --scenario --seed --to",
    diff: "--against --from --keep --step --to",
    "drop <step>": "--copies",
    check: "--dbt --strict",
    intervals: "--count",
    "query <sql>": "--csv --no-escape-formulas",
    skip: "--from --reason --step --to",
    logs: "--failed --from --limit --step --to",
    "demo [dir]": "--port --serve",
    "init [dir]": "--from --from-dbt",
    serve: "--concurrency --host --keep-logs --poll --port --publish --temporal --token",
    worker: "--concurrency --temporal",
    "follow <workflow>": "--temporal",
    "cancel <workflow>": "--temporal",
  });
  expect(COMMANDS.filter(({ usage, example }) => !example.startsWith(`daybook ${usage.split(" ")[0]}`))).toEqual([]);
});

test("the routes are those that the manual lists", () => {
  const listed = [...readFileSync(join(ROOT, "docs/production.md"), "utf8").matchAll(/^\| `((?:GET|POST) \S+)`/gm)].map(
    ([, route]) => route,
  );
  const served = appOf({}, {}, {}, undefined)
    .routes.map(({ method, path }) => `${method} ${path}`)
    .filter((route) => /\/(api|healthz|readyz|metrics)/.test(route));
  expect([served.toSorted(), served.length]).toEqual([listed.toSorted(), 18]);
});

async function orders() {
  const box = await sandbox();
  cpSync(join(ROOT, "examples/orders"), box.dir, { recursive: true });
  return box;
}

test("JSON fields", async () => {
  const box = await orders();
  const fields = async (pick, ...args) => words(Object.keys(pick((await box.cli(...args, "--json")).json)));
  expect(await fields(({ work }) => work[0], "plan")).toBe("end pipeline reason start state step");
  expect(await fields(({ work, ...rest }) => ({ ...work[0], ...rest }), "run")).toBe(
    "audit end error notes ok pipeline reason rejected rows seconds start state step",
  );
  expect(await fields(({ intervals }) => intervals[0], "status")).toBe(
    "attempts end pipeline reason rejected rows start state step",
  );
  expect(await fields(({ steps, ...rest }) => ({ ...steps[0], ...rest }), "audit")).toBe(
    "arrived counts duplicated lateness later loaded losses lost lostSample missing notes ok pipeline problems rejected step unclaimed unexpected unverifiable",
  );
  expect(await fields(({ attempts }) => attempts[0], "logs")).toBe(
    "at attempt end error output pipeline seconds start state step",
  );
  expect(await fields(({ intervals }) => intervals[0], "intervals")).toBe("end pipeline start");
  expect(await fields((report) => report, "check")).toBe("findings notes ok windows");
  const range = ["--from", "2024-03-29", "--to", "2024-03-29", "--scenario", "twice"];
  expect(await fields(({ scenarios: [first] }) => ({ ...first, ...first.steps[0] }), "verify", ...range)).toBe(
    "arrived cause changed error extra lost name ok pipeline replay samples step steps",
  );
});

test("a new warehouse is stored in a form that older DuckDB clients open", async () => {
  const box = await orders();
  await box.cli("run");
  const [{ version }] = await box.byHand(
    "select tags['storage_version'] as version from duckdb_databases() where path is not null",
  );
  expect(version).toMatch(/^v1\.4\./);
});

// Made by `daybook backfill --from 2024-03-29 --to 2024-03-31` in examples/orders.
test("a stored warehouse of format 1 opens whole, is up to date, and goes on", async () => {
  const box = await orders();
  writeFileSync(box.warehouse, gunzipSync(readFileSync(join(ROOT, "test/stored/format-1.duckdb.gz"))));
  const opened = await box.openSource(box.path("pipeline.ts"));
  expect((await opened.audit({ to: "2024-03-31" })).ok).toBe(true);
  expect(
    new Set(brief((await opened.status({ to: "2024-03-31" })).intervals).map((line) => line.split(" ")[2])),
  ).toEqual(new Set(["done"]));
  expect((await opened.run()).ok).toBe(true);
  expect((await values(opened, "select revenue from revenue order by day")).flat()).toEqual([80, 40, 60]);
});
