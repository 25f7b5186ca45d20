import { existsSync } from "node:fs";
import { cronTrigger, daily, every, exportFile, files, hourly, model, pipeline, shell, table, task } from "daybook";
import { expect, test } from "vitest";
import { daySource, days, sandbox } from "../support/sandbox.ts";

const raw = daySource({ id: "integer" });
const from = (step, options) => model({ sql: `select * from {{ interval_rows('${step}') }}`, ...options });

test.each([
  ["a cycle", { a: from("b"), b: from("a") }, {}, /cycle: a -> b -> a/],
  ["an unknown step", { raw, a: from("rwa") }, {}, /"rwa", which is not a step.*Did you mean "raw"/],
  [
    "an unknown step in a branch",
    { raw, a: model({ sql: "select 1 {% if ds > '2030' %} from {{ ref('x') }} {% endif %}" }) },
    {},
    /"x", which is not a step/,
  ],
  [
    "an unknown option",
    { raw, a: from("raw", { keys: "id" }) },
    {},
    /step "a" has the unknown option "keys". Did you mean "key"/,
  ],
  [
    "an unknown option of a column",
    { a: daySource({ id: { type: "text", optinal: true } }) },
    {},
    /Did you mean "optional"/,
  ],
  [
    "an unknown option of a timetable",
    { raw },
    { timetable: daily({ timeZone: "Asia/Tokyo" }) },
    /Did you mean "timezone"/,
  ],
  ["an unknown zone", { raw }, { timetable: daily({ timezone: "Europe/Berln" }) }, /Did you mean "Europe\/Berlin"/],
  ["an unknown type", { a: daySource({ id: "int" }) }, {}, /"int" is not a column type/],
  ["a duration that is not ISO", { raw }, { delay: "30m" }, /`delay`.*PT30M/],
  [
    "a high-water mark",
    { raw, a: model({ sql: "select * from {{ interval_rows('raw') }} where id > (select max(id) from {{ this }})" }) },
    {},
    /skips late rows.*allow: \["high-water-mark"\]/,
  ],
  [
    "a whole-table read",
    { raw, a: model({ sql: "select * from {{ ref('raw') }}" }) },
    {},
    /Make this a table\(\).*whole-table-read/,
  ],
  ["a window of no length", { raw }, { timetable: cronTrigger("@daily") }, /no length.*cronInterval\("@daily"\)/],
  ["a duration of no length", { raw }, { timetable: every("PT0S") }, /no length/],
  [
    "a table named directly",
    { raw, a: table({ sql: "with raw as (select * from raw) select * from raw" }) },
    {},
    /names the table "raw" directly/,
  ],
  ["SQL that does not parse", { raw, a: table({ sql: "select 1\nfrom where" }) }, {}, /sql:2: It does not parse/],
  ["two statements", { raw, a: table({ sql: "select 1; drop table x" }) }, {}, /more than one statement/],
  ["one path for every interval", { a: files({ path: "all.parquet" }) }, {}, /both have the path all.parquet/],
  [
    "one path for a day of hours",
    { raw, a: exportFile({ sql: "select 1", path: "{{ ds }}.csv", timetable: hourly() }) },
    {},
    /both have the path/,
  ],
  [
    "intervals that do not nest",
    { raw, a: from("raw", { timetable: daily({ timezone: "Asia/Tokyo" }) }) },
    {},
    /does not lie inside.*by=/,
  ],
  [
    "a monthly reader of a step that starts in mid-month",
    { raw, a: from("raw", { start: "2024-01-15" }), b: from("a", { timetable: "@monthly" }) },
    {},
    /"a", which starts later than it, on 2024-01-15.*start "b" on 2024-02-01, or "a" on 2024-01-01/,
  ],
  ["keep with no key", { raw, a: from("raw", { keep: { lowest: "id" } }) }, {}, /need a `key`/],
  ["a key with dependsOnPast", { raw, a: from("raw", { key: "id", dependsOnPast: true }) }, {}, /cannot go with `key`/],
  ["an end before the start", { raw }, { end: "2023-12-01" }, /ends before its first interval/],
  [
    "an unset secret",
    { a: shell({ command: "echo {{ env_var('DAYBOOK_TEST_UNSET') }}" }) },
    {},
    /DAYBOOK_TEST_UNSET is not set/,
  ],
  ["CSV with no columns", { a: daySource(undefined) }, {}, /needs `columns`[\s\S]*\n {2}id: "bigint",/],
])("%s is refused with the reason, and nothing is written", async (_, steps, options, message) => {
  const box = await sandbox();
  box.write(days("id", { 1: [1] }));
  const error = await box
    .open(steps, options)
    .then((daybook) => daybook.run())
    .catch((caught) => caught);
  expect(`${error.message} ${error.hint}`).toMatch(message);
  expect(error.exitCode).toBe(2);
  expect(existsSync(box.warehouse)).toBe(false);
});

test("a CTE may have a step's name, and SQL may come from a file saved on Windows", async () => {
  const box = await sandbox();
  box.write({
    ...days("id", { 1: [1], 2: [2], 3: [] }),
    "a.sql": "\uFEFFwith raw as (select * from {{ interval_rows('raw') }})\r\nselect id from raw; -- done\r\n",
  });
  const daybook = await box.open({ a: model({ file: "a.sql" }), raw });
  await daybook.run();
  expect(await daybook.query("select id from a order by 1")).toEqual([{ id: 1 }, { id: 2 }]);
});

test("a program that gives `rebuild` something other than a name is told so", async () => {
  const daybook = await (await sandbox()).open({ a: daySource({ id: "integer" }) });
  await expect(daybook.run({ rebuild: true })).rejects.toMatchObject({ code: "bad_option" });
});

test("a var that only a function could use is warned of", async () => {
  const box = await sandbox();
  const steps = { t: task({ run() {} }) };
  const spec = pipeline({ name: "p", timetable: daily(), start: "2024-01-01", vars: { floor: 0 }, steps });
  const { notes } = await (await box.openSource(spec, { dir: box.dir, now: "2024-01-02", vars: { flor: 15 } })).run();
  expect(notes).toEqual([expect.stringMatching(/No template uses a var named "flor".*"floor"/)]);
});

test("forgotten quotes and braces are named", async () => {
  const box = await sandbox();
  const bare = { a: daySource({ id: "integer" }), m: model({ sql: "select * from {{ interval_rows(a) }}" }) };
  await expect(box.open(bare)).rejects.toMatchObject({ hint: "Put a step's name in quotes: 'a'." });
  const daybook = await box.open({ t: table({ sql: "select 1 as n", checks: { c: "select * from this" } }) });
  expect((await daybook.run()).work[0].error).toBe(
    'The check "c" could not be made: it reads a table "this". Write {{ this }}.',
  );
});
