import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { COUNTED, pipelineFile, RAW } from "../support/projects.ts";
import { BIN, days, longTest, ROOT, sandbox } from "../support/sandbox.ts";

async function project(steps = COUNTED) {
  const box = await sandbox();
  box.write({ ...days("id", { 1: [1], 3: [3, 33] }), "pipeline.ts": pipelineFile(steps) });
  return box;
}

longTest("piped, a run prints plain lines and ends with arrived against loaded", async () => {
  const box = await project();
  const { code, stdout } = await box.cli("run");
  expect([code, stdout.includes("\u001b"), stdout.trimEnd().split("\n").at(-1)]).toEqual([
    1,
    false,
    "3 rows arrived, 3 loaded, 0 lost.",
  ]);
  expect(stdout).toContain("missing  raw  2024-01-02: no file matches in/2024-01-02.csv");
  expect((await box.cli("audit")).code).toBe(1);
  expect(
    (await box.cli("skip", "--step", "raw", "--from", "2024-01-02", "--to", "2024-01-02", "--reason", "never sent"))
      .code,
  ).toBe(0);
  expect([(await box.cli("run")).code, (await box.cli("audit")).code]).toEqual([0, 0]);
  expect((await box.cli("status")).stdout).toContain("skipped   raw  2024-01-02: never sent");
});

test("on a terminal there is a progress bar and a calendar, with no colour under NO_COLOR", async () => {
  const box = await project();
  const onTerminal = async (name, NO_COLOR) =>
    (
      await box.start([], {
        command: ["script", "-qec", `'${process.execPath}' '${BIN}' ${name}`, "/dev/null"],
        env: { TERM: "xterm", NO_COLOR },
      }).done
    ).stdout;
  const run = await onTerminal("run", "");
  expect([/█+░* \d\/6 .* left/.test(run.replaceAll("\u001b[0m", "")), run.includes("\u001b[32m")]).toEqual([
    true,
    true,
  ]);
  const status = await onTerminal("status", "1");
  expect([status.includes("Jan 2024  ■ ? ■"), status.includes("\u001b")]).toEqual([true, false]);
});

test("plan groups like intervals, and neither it nor status makes a warehouse", async () => {
  const box = await project(RAW);
  box.write(days("id", { 2: [2] }));
  expect((await box.cli("plan")).stdout).toBe("raw\n  pending   1 Jan to 3 Jan (3 intervals): not run yet\n");
  expect([(await box.cli("status")).code, existsSync(box.warehouse)]).toEqual([0, false]);
});

test.each([
  [["backfill", "--from", "2024-01-01"], /--to/],
  [["backfill", "--from", "2023-01-01", "--to", "2023-02-01"], /its first starts at 2024-01-01/],
  [["run", "--order", "newst"], /Did you mean "newest"/],
  [["run", "--batch", "many"], /whole number/],
  [["run", "--step", "rwa"], /Did you mean "raw"/],
  [["run", "--var", "x=1"], /Nothing uses a var named "x"/],
  [["run", "--file", "absent.ts"], /no pipeline file/],
  [["run", "--temporal", "127.0.0.1:9"], /only one process can hold the file/],
  [["serve", "--host", "0.0.0.0"], /needs a token/],
  [["query", "copy (select 1) to 'out.csv'"], /Only a query that reads/],
  [["rnu"], /unknown command/],
])("%j exits 2 with one JSON document, and writes nothing", async (args, message) => {
  const box = await project();
  const { code, json } = await box.cli(...args, "--json");
  expect([code, json.ok, readdirSync(box.dir)]).toEqual([2, false, ["in", "pipeline.ts"]]);
  expect(`${json.error.message} ${json.error.hint}`).toMatch(message);
});

test("a .env beside the pipeline is read, and what the pipeline prints stays out of the JSON", async () => {
  const box = await project(`t: task({ run: () => console.log(process.env.GREETING) })`);
  box.write({ ".env": "\uFEFF# a comment\r\n  # another\r\n   \r\nGREETING='hello there'\r\n" });
  expect(await box.cli("run", "--json")).toMatchObject({
    code: 0,
    json: { ok: true },
    stderr: expect.stringContaining("hello there\n"),
  });
});

test("query needs only a warehouse, and --csv quotes and keeps formulas as text", async () => {
  const { stdout } = await (await sandbox()).cli(
    "query",
    "--csv",
    `select '=1+1' as a, -2 as b, 'x,"y' as c, null as d, '' as e`,
  );
  expect(stdout).toBe(`a,b,c,d,e\n'=1+1,-2,"x,""y",,""\n`);
});

/** The study, on the demo's files, with no engine code: each run lands a file, then merges what its filter picks. */
function simulate(box, runs, hasWindows) {
  const read = (name) =>
    box
      .read(`demo/${name}.csv`)
      .trim()
      .split("\n")
      .slice(1)
      .map((line) => line.split(","));
  const landed = read("history");
  const before = new Set(landed.map(([id]) => id));
  const tables = [0, 1, 2].map(() => new Map(landed.toReversed().map((row) => [row[0], row])));
  const above = (table, column) => {
    const highest = [...table.values()].reduce((most, row) => (row[column] > most ? row[column] : most), "");
    return (row) => row[column] > highest;
  };
  for (const day of runs) {
    for (const row of read(`landing/${day}`)) landed.push(row);
    const filters = [above(tables[0], 3), above(tables[1], 4), (row) => hasWindows && row[4].startsWith(day)];
    for (const [at, table] of tables.entries()) {
      for (const row of landed.filter(filters[at])) if (!(table.get(row[0])?.[4] < row[4])) table.set(row[0], row);
    }
  }
  const arrived = new Set(
    SEPTEMBER.flatMap((day) => read(`landing/${day}`).map(([id]) => id)).filter((id) => !before.has(id)),
  );
  return tables.map((table) => ({ arrived: arrived.size, lost: [...arrived].filter((id) => !table.has(id)).length }));
}

const SEPTEMBER = Array.from({ length: 30 }, (_, at) => `2026-09-${String(at + 1).padStart(2, "0")}`);

longTest(
  "the demo's table is what a separate simulation gives, and the recommended pipeline loses nothing",
  async () => {
    const box = await sandbox();
    const { code, json } = await box.cli("demo", "demo", "--json");
    const late = SEPTEMBER.toSpliced(9, 3, "2026-09-11", "2026-09-12", "2026-09-10");
    const expected = [
      simulate(box, SEPTEMBER, true),
      simulate(box, late, true),
      simulate(box, SEPTEMBER.toReversed(), true),
      simulate(box, [...SEPTEMBER.slice(1), "2026-10-01"], false),
    ];
    expect(json.ways.map(({ steps }) => steps)).toMatchObject(expected);
    expect([code, json.audit.steps[1].arrived, json.audit.steps[1].lost]).toEqual([0, expected[0][0].arrived, 0]);
    expect(Math.abs(expected[0][0].arrived - 90_000)).toBeLessThan(2000);
  },
);

test("a DaybookError keeps its code and hint when it comes from a helper that Node imports by itself", async () => {
  const box = await sandbox();
  box.write({
    "helper.mjs": `import { DaybookError } from "${pathToFileURL(join(ROOT, "dist/index.js"))}";
      export const fail = () => { throw new DaybookError({ code: "no_region", message: "No region.", hint: "Set one." }); };`,
    "pipeline.ts": 'import { fail } from "./helper.mjs"; export default fail();',
  });
  expect((await box.cli("run", "--json")).json.error).toEqual({
    code: "no_region",
    message: "No region.",
    hint: "Set one.",
  });
});
