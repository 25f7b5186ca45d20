// What has been released must keep working. These lists may grow, and nothing may leave them.

import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import * as daybook from "daybook";
import * as testing from "daybook/testing";
import { expect, test } from "vitest";
import { COMMANDS, COMMON_FLAGS } from "../../src/cli/commands.ts";
import { KINDS } from "../../src/kinds/kind.ts";
import { appOf } from "../../src/server/api/routes.ts";
import { ferry } from "../dbt/project.ts";
import { pipelineFile } from "../support/projects.ts";
import { brief, ROOT, sandbox, values } from "../support/sandbox.ts";

const words = (items) => items.toSorted().join(" ");
const flagsOf = (flags) => flags.map(([syntax]) => syntax.split(" ")[0]);
const RUNNING =
  "--allow-loss --apply-changes --batch --concurrency --detach --exclude --no-follow --no-side-effects --order --rebuild --refetch --seed --step --temporal";

test("exports", () => {
  expect(words(Object.keys(daybook))).toBe(
    "DaybookError cronInterval cronTrigger daily database every exportFile external files hourly http mirror model monthly notNull oneOf open pipeline references shell source sync table task unique view weekly",
  );
  expect(words(Object.keys(testing))).toBe("runStep verify windows");
});

test("commands and flags, each with an example", () => {
  expect(words(flagsOf(COMMON_FLAGS))).toBe(
    "--adopt --env --file --json --lake --lock-timeout --memory-limit --now --pipeline --trino --var --warehouse",
  );
  expect(Object.fromEntries(COMMANDS.map(({ usage, flags }) => [usage, words(flagsOf(flags))]))).toEqual({
    run: words([...RUNNING.split(" "), "--publish"]),
    backfill: words([...RUNNING.split(" "), "--force", "--from", "--to"]),
    plan: "--apply-changes --exclude --force --from --refetch --step --to",
    status: "--exclude --from --step --to",
    audit: "--from --origin --recompute --to",
    verify: "--from --no-shrink --replay --scenario --seed --to",
    diff: "--against --exclude --from --step --to",
    "drop <step>": "--copies",
    check: "--dbt --strict",
    intervals: "--count",
    "query <sql>": "--csv --no-escape-formulas",
    skip: "--exclude --from --reason --step --to",
    logs: "--exclude --failed --from --limit --step --to",
    "why <step>": "--at --limit",
    env: "--drop",
    reopen: "--allow-loss --from --step --to",
    "erase [kind=value...]": "--allow-loss --from-file --yes",
    "demo [dir]": "--port --serve",
    "init [dir]": "--from --from-dbt",
    serve: "--concurrency --host --keep-logs --poll --port --publish --temporal --token",
    worker: "--concurrency --temporal",
    "follow <workflow>": "--temporal",
    "cancel <workflow>": "--temporal",
  });
  expect(COMMANDS.filter(({ usage, example }) => !example.startsWith(`daybook ${usage.split(" ")[0]}`))).toEqual([]);
});

test("each kind's options, each with a place in the manual", () => {
  const EVERY = "dependsOn description onChange retries retryDelay silence start tags timeout timetable version was";
  const TABLE = "checks descriptions grants indexes schema";
  const READING = `${TABLE} blank personal badRows columns comment copies decimal encoding escape footer format header member nulls quote rowsPath separator sheet timezone trim`;
  const SAVING = `${READING} concurrency expire independent recheck refresh retention saveAs time`;
  const own = {
    files: `${READING} byArrival expire grace history marker optionalOn path recheck reusedNames saveAs time`,
    http: `${SAVING} auth body failOn forEach headers history maxBytes method notFound overRetained paging rate rowsOptional url`,
    database: `${SAVING} file history sql url`,
    source: `${SAVING} forEach history overRetained read`,
    mirror: `${TABLE} blank personal expire columns exclude file fullEvery history http independent key overlap read saveAs sql table timezone url`,
    model: `${TABLE} blank personal expire freeze overRetained accountsFor deletedWhen dependsOnPast engine file keep key opening snapshot sql ties time`,
    table: `${READING} complete engine file incremental overRetained path per sql`,
    view: "checks descriptions file grants schema sql",
    external: "checks table",
    exportFile: "checks complete escapeFormulas file format overRetained path sql",
    task: "run whole",
    shell: "command env whole",
    sync: "batch from key overRetained run saveAs",
  };
  const taken = [...KINDS].map(([kind, { options }]) => [kind, Object.keys(options.def.shape).sort()]);
  expect(Object.fromEntries(taken)).toEqual(
    Object.fromEntries(Object.entries(own).map(([kind, names]) => [kind, `${EVERY} ${names}`.split(" ").sort()])),
  );
  const page = readFileSync(join(ROOT, "docs/options.md"), "utf8");
  expect(taken.flatMap(([, names]) => names).filter((name) => !page.includes(`| \`${name}\``))).toEqual([]);
});

test("the library's methods", async () => {
  const opened = await (await sandbox()).open({ t: daybook.table({ sql: "select 1 as n" }) });
  expect(words(Object.keys(opened))).toBe(
    "audit backfill check close diff drop env erase intervals logs plan query reopen run skip status verify why",
  );
});

test("the routes are those that the manual lists", () => {
  const listed = [...readFileSync(join(ROOT, "docs/production.md"), "utf8").matchAll(/^\| `((?:GET|POST) \S+)`/gm)].map(
    ([, route]) => route,
  );
  const served = appOf({}, {}, {}, undefined)
    .routes.map(({ method, path }) => `${method} ${path}`)
    .filter((route) => /\/(api|healthz|readyz|metrics)/.test(route));
  expect([served.toSorted(), served.length]).toEqual([listed.toSorted(), 19]);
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
    "audit end error notes ok pipeline reason redone rejected rows seconds start state step",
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
  expect(await fields((report) => report, "check")).toBe("findings inputs notes ok windows");
  const range = ["--from", "2024-03-29", "--to", "2024-03-29", "--scenario", "twice"];
  expect(await fields(({ scenarios: [first] }) => ({ ...first, ...first.steps[0] }), "verify", ...range)).toBe(
    "arrived cause changed error extra lost name ok pipeline replay samples step steps",
  );
});

test("JSON fields of an edit", async () => {
  const box = await sandbox();
  const edit = (steps) => box.write({ "pipeline.ts": pipelineFile(steps) });
  const json = async (...args) => (await box.cli(...args, "--json")).json;
  const fields = (...objects) => words(objects.flatMap(Object.keys));
  edit('t: table({ sql: "select 1 as n" }), gone: table({ sql: "select 3 as n" })');
  await box.cli("run");
  edit('t: table({ sql: "select 2 as n" })');
  const [diff, status] = [await json("diff"), await json("status")];
  const [step] = diff.steps;
  expect([fields(diff), fields(step), fields(step.columns), fields(step.totals[0])]).toEqual([
    "notes ok steps",
    "added changed columns error intervals pipeline removed samples step totals unbuilt",
    "added changed dropped moved retyped",
    "after before column",
  ]);
  expect([fields(status), fields(status.orphans[0]), fields(await json("drop", "gone"))]).toEqual([
    "intervals orphans warnings",
    "pipeline rows step table",
    "copies intervals pipeline step tables",
  ]);
});

test("JSON fields of an import from dbt", async () => {
  const { json } = await (await ferry()).cli("init", "new", "--from-dbt", "ferry", "--json");
  expect([json, json.leftOut[0], json.renamed[0]].map((each) => words(Object.keys(each)))).toEqual([
    "leftOut notes ok renamed written",
    "name reason",
    "name reason step",
  ]);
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
