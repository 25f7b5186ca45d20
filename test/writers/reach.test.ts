import { daily, exportFile, external, http, model, table, task, view } from "daybook";
import { describe, expect, inject, onTestFinished, test, vi } from "vitest";
import { errorsOf } from "../support/mirroring.ts";
import { sql } from "../support/processes.mjs";
import { daySource, days, httpServer, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const landed = daySource({ id: "integer", v: "integer" });
const ROWS = "{{ interval_rows('landed') }}";

async function loaded(engine, setUp = undefined) {
  const box = await sandbox(engine);
  box.write(days("id,v", { 1: ["1,10"], 2: ["2,20"], 3: ["3,-30"] }));
  await (await box.open({ landed })).run();
  if (setUp) await box.byHand(setUp);
  const run = async (steps, flags = {}, settings = {}) => {
    const daybook = await box.open({ landed, ...steps }, settings);
    const report = await daybook.run(flags);
    const rows = await values(daybook, "select * from t").then(
      (all) => all.map(([first]) => first).sort(),
      () => undefined,
    );
    await daybook.close();
    return { ok: report.ok, errors: errorsOf(report), rows, work: report.work };
  };
  return { box, run };
}

const FX = "create schema raw; create table raw.fx as select 2 as rate";

onEachWarehouse("a table that no step writes", (engine) => {
  const routine = (name, body, setting = "") =>
    engine === "duckdb"
      ? `create macro ${name}() as (${body})`
      : `create function ${name}() returns int language plpgsql ${setting} as $$ begin return (${body}); end $$`;
  test.each([
    ["by its name", "", `select v * rate from ${ROWS} l, raw.fx`],
    ["through a view", "create view rates as select * from raw.fx", `select v * rate from ${ROWS} l, rates`],
    [
      "through a routine",
      routine("rate", "select rate from (select 1) one, raw.fx"),
      `select v * rate() from ${ROWS} l`,
    ],
    engine === "duckdb"
      ? [
          "in a PIVOT",
          "",
          `select x from (pivot (select id, 'x' as k, v * rate as n from ${ROWS} l, -- the rates\n raw.fx) on k using first(n order by n))`,
        ]
      : [
          "by a function's own search path",
          routine("rate", "select rate from fx", "set search_path = raw"),
          `select v * rate() from ${ROWS} l`,
        ],
  ])("is followed %s", async (_, setUp, select) => {
    const { box, run } = await loaded(engine, `${FX}; ${setUp}`);
    const steps = { t: model({ sql: `select * from (${select}) q (n)` }) };
    expect((await run(steps)).rows).toEqual([-60, 20, 40]);
    expect((await run(steps)).work).toEqual([]);
    await box.byHand("update raw.fx set rate = 3");
    expect((await run(steps)).rows).toEqual([-90, 30, 60]);
  });

  test("is followed in an enum's labels", async () => {
    const { box, run } = await loaded(engine, "create type mood as enum ('low')");
    const steps = { t: table({ sql: "select cast(unnest(enum_range(null::mood)) as text) as name" }) };
    expect((await run(steps)).rows).toEqual(["low"]);
    await box.byHand("drop type mood; create type mood as enum ('low', 'high')");
    expect((await run(steps)).rows).toEqual(["high", "low"]);
  });

  test.runIf(engine === "postgres")("is followed through a routine that the same run makes", async () => {
    const { box, run } = await loaded(engine, FX);
    const steps = {
      first: table({ sql: "select 1 as one" }),
      setup: task({
        run: () =>
          sql(box.warehouse, routine("rate", "select rate from raw.fx").replace("create", "create or replace")),
        dependsOn: ["first"],
        whole: true,
      }),
      t: table({ sql: "select rate() as n", dependsOn: ["setup"] }),
    };
    expect((await run(steps)).rows).toEqual([2]);
    await box.byHand("update raw.fx set rate = 3");
    expect((await run(steps)).rows).toEqual([3]);
  });

  test("is followed in deletedWhen", async () => {
    const { box, run } = await loaded(engine, FX);
    const steps = {
      t: model({ sql: `select id from ${ROWS} l`, key: "id", deletedWhen: "id in (select rate from raw.fx)" }),
    };
    expect((await run(steps)).rows).toEqual([1, 3]);
    await box.byHand("update raw.fx set rate = 3");
    expect((await run(steps)).rows).toEqual([1, 2]);
  });

  test("is no way round to a step's table, even for a fetched step's check", async () => {
    const { run } = await loaded(engine, "create view mine as select id from landed");
    const api = await httpServer(() => [{ id: 9 }]);
    const checks = { known: "select id from {{ this }} t where id in (select id from mine)" };
    for (const t of [
      table({ sql: "select id from mine" }),
      http({ url: `${api.url}/{{ ds }}`, columns: { id: "integer" }, checks }),
    ])
      expect((await run({ t }, { applyChanges: true })).errors[0]).toContain('which "landed" writes');
  });

  test("a routine that reads the clock has a table follow it, and fails a model", async () => {
    const { box, run } = await loaded(engine, routine("this_year", "select extract(year from now())"));
    const t = table({ sql: "select this_year() as n" });
    await run({ t });
    box.write(days("id,v", { 4: ["4,0"] }));
    expect((await run({ t }, {}, { now: "2024-01-05" })).work.map(({ step }) => step)).toContain("t");
    expect((await run({ m: model({ sql: `select id from ${ROWS} l where id < this_year()` }) })).errors[0]).toContain(
      "reads the clock",
    );
  });
});

onEachWarehouse("a definition", (engine) => {
  test("has a new check made on the rows that are loaded", async () => {
    const { run } = await loaded(engine);
    const by = (checks) => ({ t: model({ sql: `select v from ${ROWS} l`, checks }) });
    await run(by({}));
    expect((await run(by({ sane: "select * from {{ this }} t where v < -100" }))).ok).toBe(true);
    for (const _ of [1, 2])
      expect(await run(by({ sane: "select * from {{ this }} t where v < 0" }))).toMatchObject({
        ok: false,
        rows: [-30, 10, 20],
      });
  });

  test("has the letter case of its columns", async () => {
    const { run } = await loaded(engine);
    const by = (name) => ({
      m: model({ sql: `select v as "${name}" from ${ROWS} l where id = 1` }),
      t: table({ sql: "select cast(to_json(m) as text) as j from {{ ref('m') }} m" }),
    });
    await run(by("netsum"));
    expect((await run(by("netSum"), { applyChanges: true })).rows).toEqual(['{"netSum":10}']);
  });

  test("has the environment's values in its SQL and in an export's path, which the ledger does not show", async () => {
    const { box, run } = await loaded(engine);
    onTestFinished(() => void vi.unstubAllEnvs());
    const steps = {
      t: table({ sql: "select length('{{ env_var('WORD') }}') as n" }),
      out: exportFile({ sql: "select 1 as one from {{ ref('landed') }} l limit 1", path: "{{ env_var('WORD') }}.csv" }),
    };
    vi.stubEnv("WORD", "heron");
    await run(steps);
    vi.stubEnv("WORD", "kingfisher");
    expect([(await run(steps)).rows, (await run(steps, { applyChanges: true })).rows]).toEqual([[5], [10]]);
    expect(box.read("kingfisher.csv")).toBe("one\n1\n");
    expect(JSON.stringify(await box.byHand("select * from _daybook.steps"))).not.toContain("kingfisher");
  });

  test("does not redo an old interval with another environment value until that is applied", async () => {
    const { box, run } = await loaded(engine);
    onTestFinished(() => void vi.unstubAllEnvs());
    const steps = { t: model({ sql: `select v * {{ env_var('RATE') }} as v from ${ROWS} l where id = 1` }) };
    vi.stubEnv("RATE", "2");
    await run(steps);
    vi.stubEnv("RATE", "3");
    box.write(days("id,v", { 1: ["1,11"] }));
    expect(await run(steps)).toMatchObject({ errors: [/environment value/], rows: [20] });
    expect((await run(steps, { applyChanges: true })).rows).toEqual([33]);
  });

  test("has a tag's whitespace control inside a string", async () => {
    const { run } = await loaded(engine);
    const by = (tag) => ({ t: table({ sql: `select 'a ${tag}' as x` }) });
    await run(by("{{ 'b' }}"));
    expect((await run(by("{{- 'b' }}"), { applyChanges: true })).rows).toEqual(["ab"]);
  });

  test("keeps an old interval's path", async () => {
    const { box, run } = await loaded(engine);
    box.write({ "new/2024-01-04.csv": "id,v\n4,40\n", ...days("id,v", { 1: ["1,11"] }) });
    const moved = daySource({ id: "integer", v: "integer" }, { path: "new/{{ ds }}.csv", onChange: "forward-only" });
    const steps = { landed: moved, t: table({ sql: "select v from {{ ref('landed') }} l" }) };
    expect((await run(steps, {}, { now: "2024-01-05" })).rows).toEqual([-30, 11, 20, 40]);
  });
});

onEachWarehouse("a view", (engine) => {
  test("is refused to a reader in whose zone it gives other rows", async () => {
    const { run } = await loaded(engine);
    const by = (sql) => ({
      v: view({ sql }),
      t: table({ sql: "select d from {{ ref('v') }} v", timetable: daily({ timezone: "Asia/Tokyo" }) }),
    });
    const at = "timestamptz '2024-01-01 20:00Z'";
    expect((await run(by(`select cast(${at} as date) as d`))).errors[0]).toContain("view-zone");
    expect((await run(by(`select cast(${at} at time zone 'UTC' as date) as d`), { applyChanges: true })).rows).toEqual([
      "2024-01-01",
    ]);
  });

  test("that was replaced by hand fails the audit, and is made again", async () => {
    const { box, run } = await loaded(engine);
    const steps = { t: view({ sql: "select id from {{ ref('landed') }} l" }) };
    await run(steps);
    await box.byHand("create or replace view t as select 7 as id");
    expect((await (await box.open({ landed, ...steps })).audit()).ok).toBe(false);
    expect((await run(steps)).rows).toEqual([1, 2, 3]);
  });
});

test.each([
  ["outside-read", `select id from ${ROWS} l, read_csv('in/2024-01-01.csv') c (a, b)`],
  ["clock", `select id from ${ROWS} l where to_timestamp(v) > ago(interval 1 day)`],
  ["clock", `with c (t) as (select now()) select id from ${ROWS} l, c where to_timestamp(v) > t`],
  [
    "clock",
    `select id from (select id, date '2024-01-01' as d from ${ROWS} l) l join (select current_date as d) c using (d)`,
  ],
  [
    "inclusive-end",
    `select id from ${ROWS} l where to_timestamp(v) between date '{{ ds }}' and date '{{ ds }}' + interval 1 day`,
  ],
  [
    "inclusive-end",
    `with b as (select timestamptz '{{ data_interval_end }}' as hi) select id from ${ROWS} l, b where to_timestamp(v) <= hi`,
  ],
  ["inclusive-end", `select id from ${ROWS} l where to_timestamp(v) <= '{{ data_interval_end }}'`],
])("%s stops a run until it is silenced", async (code, sql) => {
  const { run } = await loaded("duckdb");
  await expect(run({ t: model({ sql }) })).rejects.toMatchObject({ code, exitCode: 2 });
  expect((await run({ t: model({ sql, silence: [code] }) })).work.map(({ step }) => step)).toContain("t");
});

test("a model is refused a view that reads the clock", async () => {
  const { run } = await loaded("duckdb");
  const steps = {
    v: view({ sql: "select current_date as d" }),
    t: model({ sql: `select id from ${ROWS} l, {{ ref('v') }} v` }),
  };
  await expect(run(steps)).rejects.toMatchObject({ code: "clock" });
});

onEachWarehouse("the ledger", (engine) =>
  test("has a failing check's rows only in its samples, which can be emptied", async () => {
    const { box, run } = await loaded(engine);
    const steps = {
      t: model({
        sql: `select id, 'ann' || '@example.com' as email from ${ROWS} l`,
        checks: { none: "select * from {{ this }} t" },
      }),
    };
    expect((await run(steps)).errors[0]).toContain("ann@example.com");
    const holders = async () => {
      const found = [];
      for (const { name } of await box.byHand(
        "select table_name as name from information_schema.tables where table_schema = '_daybook'",
      ))
        if (JSON.stringify(await box.byHand(`select * from _daybook."${name}"`)).includes("ann@example.com"))
          found.push(name);
      return found;
    };
    expect(await holders()).toEqual(["samples"]);
    await box.byHand("delete from _daybook.samples");
    const { intervals } = await (await box.open({ landed, ...steps })).status({ step: "t" });
    expect(intervals.at(-1)).toMatchObject({ state: "failed", reason: expect.stringContaining("no samples are kept") });
  }),
);

onEachWarehouse("a keyed model that sums up an interval", (engine) => {
  const by = (month, options) => ({
    t: model({
      key: "month",
      sql: `select sum(v)::integer as v, ${month} as month from ${ROWS} l group by 2`,
      ...options,
    }),
  });

  test("fails once a key's rows span two, unless each is said to restate it", async () => {
    const { run } = await loaded(engine);
    const month = "date '2024-01-01' + id * 0";
    expect(await run(by(month))).toMatchObject({
      ok: false,
      errors: expect.arrayContaining([expect.stringContaining("spans-intervals")]),
    });
    expect(await run(by(month, { silence: ["spans-intervals"] }))).toMatchObject({ ok: true, rows: [-30] });
  });

  test("loads while none does", async () => {
    const { run } = await loaded(engine);
    expect(await run(by("date '2024-01-01' + id"))).toMatchObject({ ok: true, rows: [-30, 10, 20] });
  });
});

describe.skipIf(!inject("postgres"))("on PostgreSQL", () => {
  test("a table in a query that is given as text is watched", async () => {
    const { box, run } = await loaded("postgres", FX);
    const rate = "xpath('//rate/text()', query_to_xml('select rate from raw.fx', false, true, ''))";
    const steps = { t: table({ sql: `select (${rate})[1]::text::integer as n` }) };
    await run(steps);
    await box.byHand("update raw.fx set rate = 3");
    expect((await run(steps)).rows).toEqual([3]);
  });

  test("a function that works out a table's name is refused, until that table is named", async () => {
    const body = "declare r int; begin execute format('select rate from raw.%I', n) into r; return r; end";
    const { box, run } = await loaded(
      "postgres",
      `${FX}; create function rate(n text) returns int language plpgsql as $$ ${body} $$`,
    );
    const sql = "select rate('fx') as n";
    expect((await run({ t: table({ sql }) })).errors).toEqual([expect.stringContaining("works out a table's name")]);
    const steps = {
      fx: external({ table: "raw.fx" }),
      t: table({ sql, dependsOn: ["fx"], silence: ["outside-read"] }),
    };
    await run(steps);
    await box.byHand("update raw.fx set rate = 3");
    expect((await run(steps)).rows).toEqual([3]);
  });
});

test.skipIf(!inject("postgres")).each([
  ["s := format('select rate from raw.%I', 'fx'); execute s into r", "refused"],
  ["execute concat('select rate from ', 'raw.fx') into r", "refused"],
  [String.raw`execute E'select rate\nfrom raw.fx' into r`, 3],
  ['select rate into r from raw."fx.2"', 3],
  ["r := given", 3],
])("a function that does %s gives %s once its table changes", async (statement, expected) => {
  const { box, run } = await loaded(
    "postgres",
    `${FX}; create view raw."fx.2" as select * from raw.fx; create function usual() returns int language sql as 'select rate from raw.fx';
     create function rate(given int default ${statement.includes("given") ? "usual()" : 0}) returns int language plpgsql as $$ declare r int; s text; begin ${statement}; return r; end $$`,
  );
  const steps = { t: table({ sql: "select rate() as n" }) };
  await run(steps);
  await box.byHand("update raw.fx set rate = 3");
  const { errors, rows } = await run(steps);
  expect(errors.join().includes("works out a table's name") ? "refused" : rows[0]).toBe(expected);
});

test.each(["pivot '@' on x using sum(y)", "from query_table('@')"])("%s reads a file, and is refused", async (text) => {
  const box = await sandbox();
  box.write({ "z.csv": "x,y\na,1\n" });
  const daybook = await box.open({ t: table({ sql: text.replace("@", box.path("z.csv")) }) });
  expect(errorsOf(await daybook.run())).toEqual([expect.stringContaining("It reads files")]);
});
