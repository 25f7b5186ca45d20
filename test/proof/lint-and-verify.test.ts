import { readdirSync } from "node:fs";
import { cronTrigger, daily, database, exportFile, files, http, model, monthly, pipeline, shell } from "daybook";
import { runStep, verify, windows } from "daybook/testing";
import { expect, test } from "vitest";
import { check } from "../../src/api/open.ts";
import { BIN, daySource, days, longTest, NOW, onEachWarehouse, sandbox } from "../support/sandbox.ts";
import { throughCommandLine } from "../support/through-cli.ts";

const RANGE = { from: "2024-01-01", to: "2024-01-03" };
const COLUMNS = { id: "integer", t: "timestamp", x: "double" };
// Order 4 comes a day late, and order 1 is delivered again with a new amount.
const FILES = days("id,t,x", {
  1: ["1,2024-01-01 10:00,0.1", "2,2024-01-01 23:00,0.2"],
  2: ["3,2024-01-02 09:00,0.3", "4,2024-01-01 12:00,0.7"],
  3: ["5,2024-01-03 09:00,1e-3", "1,2024-01-01 10:00,0.4"],
});
const raw = daySource(COLUMNS);
const rows = "{{ interval_rows('raw') }}";
const keyed = { key: "id", accountsFor: "raw" };
const m = (sql, options, settings) => ({ steps: { raw, m: model({ sql, ...options }) }, ...settings });
const whole = { allow: ["whole-table-read"] };
const api = (url) => ({ steps: { raw, a: http({ url, columns: COLUMNS }) } });
const bounded = (test) => `select * from {{ interval_rows('raw', by='t', lookback='P1D') }} where ${test}`;
const [START, END] = ["'{{ data_interval_start }}'", "'{{ data_interval_end }}'"];
const above = `select * from ${rows} {% if is_incremental() %} where t > (select max(t) from {{ this }}) {% endif %}`;

/** Each is broken in one way: the rule of `check` that catches it or "verify", the pipeline, and its mended twin. */
const PAIRS = [
  ["a high-water mark", "high-water-mark", m(above, keyed), m(`select * from ${rows}`, keyed)],
  [
    "a window of no length",
    "empty-interval",
    { steps: { raw }, timetable: cronTrigger("@daily") },
    { steps: { raw }, timetable: "@daily" },
  ],
  ["BETWEEN", "inclusive-end", m(bounded(`t between ${START} and ${END}`)), m(bounded(`t >= ${START} and t < ${END}`))],
  [
    "NOT after the end",
    "inclusive-end",
    m(bounded(`t >= ${START} and not t > ${END}`)),
    m(bounded(`t >= ${START} and not t >= ${END}`)),
  ],
  [
    "seconds up to the end",
    "inclusive-end",
    m(bounded("epoch(t) <= {{ data_interval_end | strftime('%s') }}")),
    m(bounded("epoch(t) < {{ data_interval_end | strftime('%s') }}")),
  ],
  [
    "<= on the end",
    "inclusive-end",
    m(bounded("t::date <= date '{{ data_interval_end | ds }}'")),
    m(bounded("t::date <= date '{{ data_interval_start | strftime('%F') }}'")),
  ],
  [
    "today's date",
    "clock",
    m(`select current_date as day, count(*) as n from ${rows}`),
    m(`select date '{{ ds }}' as day, count(*) as n from ${rows} -- not current_date`),
  ],
  [
    "a random id",
    "random",
    m(`select uuid() as u, id from ${rows}`),
    m(`select md5(id::text) as u, 'random()' as how from ${rows}`),
  ],
  [
    "LIMIT with no order",
    "unordered-pick",
    m(`select * from ${rows} limit 1`),
    m(`select * from ${rows} order by t desc, id limit 1`),
  ],
  [
    "a first row with no order",
    "unordered-pick",
    m(`select * from ${rows} qualify row_number() over (partition by id) = 1`),
    m(`select * from ${rows} qualify row_number() over (partition by id order by t) = 1`),
  ],
  ["a model of no interval", "no-interval", m("select 1 as n"), m("select '{{ ds }}' as day")],
  [
    "a table named directly",
    "direct-table",
    m(`select r.* from ${rows} r join raw using (id)`),
    m(`with raw as (select * from ${rows}) select * from raw`),
  ],
  [
    "a file read behind Daybook's back",
    "outside-read",
    m(`select r.* from ${rows} r join read_csv('ids.csv') using (id)`),
    m(`select r.* from ${rows} r join range(9) i (id) using (id)`),
  ],
  [
    "a file named as a table",
    "outside-read",
    m(`select r.* from ${rows} r join 'ids.csv' using (id)`),
    m(`select *, 'ids.csv' as origin from ${rows}`),
  ],
  [
    "one path",
    "same-path",
    { steps: { raw: files({ path: "in/2024-01-01.csv", columns: COLUMNS }) } },
    { steps: { raw } },
  ],
  [
    "an export over its own input",
    "same-path",
    { steps: { raw, e: exportFile({ sql: `select * from ${rows} order by id`, path: "in/{{ ds }}.csv" }) } },
    { steps: { raw, e: exportFile({ sql: `select * from ${rows} order by id`, path: "out/{{ ds }}.csv" }) } },
  ],
  ["one URL", "constant-location", api("http://127.0.0.1:9/latest"), api("http://127.0.0.1:9/{{ ds }}")],
  [
    "a filter on when rows happened",
    "verify",
    m(`select * from ${rows} where t >= ${START}`, keyed),
    m(`select * from {{ interval_rows('raw', by='t') }}`, { ...keyed, keep: { highest: "x" } }),
  ],
  [
    "a total of the whole table",
    "verify",
    m("select count(*) as n from {{ ref('raw') }}", {}, whole),
    m("select count(*) as n from {{ rows_as_of('raw') }}"),
  ],
  [
    "late rows read from a whole table",
    "verify",
    m(`select * from {{ ref('raw') }} where t >= ${START} and t < ${END}`, {}, whole),
    m("select * from {{ interval_rows('raw', by='t') }}"),
  ],
  [
    "a key that is not one",
    "verify",
    m(`select t::date as day, x from {{ interval_rows('raw', by='t') }}`, { key: "day" }),
    m(`select t::date as day, sum(x) as x from {{ interval_rows('raw', by='t') }} group by 1`, { key: "day" }),
  ],
];

async function judge(definition, engine) {
  const box = await sandbox(engine);
  box.write(FILES);
  const spec = pipeline({ name: "p", timetable: daily(), start: "2024-01-01", ...definition });
  const options = { dir: box.dir, warehouse: box.warehouse, now: NOW };
  const library = { check: () => check(spec, options), verify: (given) => verify(spec, { ...options, ...given }) };
  const daybook = process.env.DAYBOOK_TEST_CLI ? throughCommandLine(BIN, library, spec, options) : library;
  return {
    box,
    findings: (await daybook.check()).findings,
    verified: (more) => daybook.verify({ ...RANGE, ...more }),
  };
}

const [FOR_VERIFY, FOR_CHECK] = [true, false].map((wanted) =>
  PAIRS.filter(([, rule]) => (rule === "verify") === wanted),
);

test.each(FOR_CHECK)(
  "%s is caught by the rule %s, and its fixed twin raises nothing",
  async (_, rule, broken, fixed) => {
    expect((await judge(broken)).findings.map((finding) => finding.rule)).toEqual([rule]);
    expect((await judge(fixed)).findings).toEqual([]);
  },
);

longTest.each(FOR_VERIFY)("%s passes `check`, and is caught by verify", async (_, __, broken, fixed) => {
  const bad = await judge(broken);
  expect([bad.findings, (await judge(fixed)).findings]).toEqual([[], []]);
  expect((await bad.verified({ shrink: false })).ok).toBe(false);
});

longTest.each(PAIRS)("verify passes the fixed twin of %s", async (_, __, ___, fixed) => {
  expect((await (await judge(fixed)).verified()).ok).toBe(true);
});

test("a finding has a place and a rewrite, and a warning can be silenced", async () => {
  const sql = `select id,\n  now() as at\nfrom ${rows}`;
  expect((await judge(m(sql))).findings).toEqual([
    {
      pipeline: "p",
      step: "m",
      rule: "clock",
      severity: "warning",
      place: "sql:2",
      message: expect.stringContaining("data_interval_end"),
    },
  ]);
  expect((await judge(m(sql, { silence: ["clock"] }))).findings).toEqual([]);
});

onEachWarehouse("verify", (engine) => {
  longTest("names the cause, shows rows, and gives a shortest order that replays", async () => {
    const { verified } = await judge(m("select count(*) as n from {{ ref('raw') }}", {}, whole), engine);
    const report = await verified();
    expect(report.scenarios.filter(({ ok }) => ok).map(({ name }) => name)).toEqual(
      expect.arrayContaining(["in-order", "one-batch"]),
    );
    const [, failure] = report.scenarios.find(({ name }) => name === "newest-first").steps;
    expect(failure).toMatchObject({
      lost: 0,
      extra: 0,
      changed: 2,
      cause: expect.stringContaining("ref()"),
      replay: ["2024-01-02", "2024-01-01"],
    });
    expect(failure.samples.map(({ row }) => row.n).sort()).toContain(6);
    expect([
      (await verified({ replay: failure.replay })).ok,
      (await verified({ replay: failure.replay.toReversed() })).ok,
    ]).toEqual([false, true]);
  });

  longTest("touches nothing, says what it left out, and does not pass what it could not compare", async () => {
    const outside = {
      out: exportFile({ sql: "select 1", path: "out/{{ ds }}.csv" }),
      cmd: shell({ command: "touch ran" }),
    };
    const { box, verified } = await judge(
      { steps: { raw, ...outside, month: model({ timetable: monthly(), sql: `select * from ${rows}` }) } },
      engine,
    );
    const report = await verified();
    expect([
      report.ok,
      report.scenarios[0].steps.map(({ step }) => step),
      report.leftOut.map((note) => note.split('"')[1]),
    ]).toEqual([true, ["raw"], ["out", "cmd", "month"]]);
    expect(readdirSync(box.dir)).toEqual(["in"]);
    if (engine === "postgres")
      expect(await box.byHand("select nspname from pg_namespace where nspname like '%daybook%'")).toEqual([]);
    box.remove("in");
    expect(await verified()).toMatchObject({ ok: false, rowsCompared: 0 });
  });
});

longTest("floating-point values are equal within the tolerance, and not beyond it", async () => {
  const noisy = async (size) =>
    (
      await (
        await judge(m(`select sum(x) * (1 + random() * ${size}) as x from ${rows}`))
      ).verified({ scenario: ["in-order"], shrink: false })
    ).ok;
  expect([await noisy("1e-12"), await noisy("1e-3")]).toEqual([true, false]);
});

test("daybook/testing names an interval by its start, and types inline rows as the source declares", async () => {
  const spec = pipeline({
    name: "p",
    timetable: daily(),
    start: "2024-01-01",
    ...m(`select '{{ ds }}' as day, typeof(max(id)) as type from ${rows}`),
  });
  expect(await windows(spec, { from: "2024-02-29", count: 1 })).toEqual([
    { name: "2024-02-29", start: new Date("2024-02-29"), end: new Date("2024-03-01"), hours: 24 },
  ]);
  expect(await runStep(spec, "m", { interval: "2024-02-29", rows: { raw: [{ id: 1 }] } })).toEqual([
    { day: "2024-02-29", type: "INTEGER" },
  ]);
  await expect(runStep(spec, "m", { interval: "2024-02-29T12:00", rows: { raw: [] } })).rejects.toThrow(
    /No interval.*starts at/,
  );
});

const queried = (where) => database({ url: "postgres://127.0.0.1/none", sql: `select * from o where ${where}` });
const totalled = (over) => model({ key: "id", sql: `select id, sum(id) over (${over}) as n from ${rows}` });
const filtered = (where) => model({ sql: `select * from ${rows} where ${where}` });

test.each([
  [
    "inclusive-end",
    queried(`t <@ tstzrange(${START}, ${END}, '[]')`),
    queried(`t <@ tstzrange(${START}, ${END}, '[)')`),
  ],
  [
    "inclusive-end",
    queried(`t between ${START} and timestamptz ${START} + interval '24 hours'`),
    queried(`t >= ${START}`),
  ],
  ["constant-location", queried("m = '{{ data_interval_start | strftime('%Y-%m') }}'"), queried("d = '{{ ds }}'")],
  ["spans-intervals", totalled("partition by id"), totalled("partition by id, t")],
  ["clock", filtered("t > 'now'"), filtered("label = 'now'")],
  ["clock", filtered("t::date = 'today'"), filtered("label <> 'today'")],
])("%s finds another spelling, and not its innocent neighbour (%#)", async (rule, broken, sound) => {
  const box = await sandbox();
  const rulesOf = async (step) => {
    const source = pipeline({ name: "p", timetable: "@daily", start: "2024-01-01", steps: { raw, step } });
    return (await check(source, { dir: box.dir })).findings.map((each) => each.rule);
  };
  expect(await rulesOf(broken)).toContain(rule);
  expect(await rulesOf(sound)).not.toContain(rule);
});
