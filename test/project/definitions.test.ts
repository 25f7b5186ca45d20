// A definition is all that decides a step's rows, and an interval keeps the one that built it.
import { exportFile, files, hourly, model, shell, table, task } from "daybook";
import { expect, onTestFinished, test, vi } from "vitest";
import { brief, daySource, days, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

const raw = daySource({ v: "integer", t: "date" });
const FILES = days("v,t", { 1: ["10,2024-01-01"], 2: ["10,2024-01-02"], 3: ["10,2024-01-03"] });
const LATE = days("v,t", { 4: ["10,2024-01-04", "1,2024-01-02"] });
const LATER = "2024-01-05";
const scaled = (options) =>
  model({ sql: "select sum(v) * {{ var('rate') }} as m from {{ interval_rows('raw', by='t') }}", ...options });
const column = async (daybook, name) =>
  (await values(daybook, `select m from ${name} order by _interval_start`)).flat();

// biome-ignore format: one case a line
test.each([
  ["a comment moves to another templated line", "select {{ var('a') }} as n\n-- + {{ var('b') }}", "select -- {{ var('a') }}\n {{ var('b') }} as n", "outdated"],
  ["the same, in SQL that branches on the day", "select {% if ds > '2024' %}0{% endif %} + {{ var('a') }} -- + {{ var('b') }}\n as n", "select {% if ds > '2024' %}0{% endif %} -- + {{ var('a') }}\n + {{ var('b') }} as n", "outdated"],
  ["text changes after a comment that a tag may leave out", "select 1 {% if ds < '2000' %}--{% endif %} + 1\n as n", "select 1 {% if ds < '2000' %}--{% endif %} + 2\n as n", "outdated"],
  ["a branch changes that the first day does not take", "select {{ 1 if ds != '2024-01-02' else 2 }} as n", "select {{ 1 if ds != '2024-01-02' else 3 }} as n", "outdated"],
  ["a format changes that the first day does not show", "select '{{ ds | strftime('%m') }}' as n", "select '{{ ds | strftime('%d') }}' as n", "outdated"],
  ["a comment is added", "select 1 as n", "select 1 -- was 2\n as n", "done"],
  ["a comment with a var in it is added", "select 1 as n", "select 1 -- was {{ var('a') }}\n as n", "outdated"],
  ["a number moves into a var", "select 1 as n", "{% set n = var('a') %}select {{ n }} as n", "outdated"],
  ["a format changes that most days do not show", "select '{{ ds | strftime('%U') }}' as n", "select '{{ ds | strftime('%W') }}' as n", "outdated"],
])("when %s", async (_, before, after, state) => {
  const box = await sandbox();
  const open = (sql) => box.open({ m: model({ sql, silence: ["no-interval"] }) }, { vars: { a: 1, b: 2 }, now: "2024-01-02" });
  expect((await (await open(before)).run()).ok).toBe(true);
  expect(brief((await (await open(after)).status()).intervals)).toEqual([`m 01-01 ${state}`]);
});

onEachWarehouse("an edit that is not applied", (engine) => {
  test("does not reach an interval that a late row redoes, until it is asked to", async () => {
    const box = await sandbox(engine);
    const out = exportFile({
      path: "{{ ds }}.csv",
      sql: "select sum(v) + {{ var('rate') }} as m from {{ interval_rows('raw', by='t') }}",
    });
    const steps = { raw, usual: scaled(), forward: scaled({ onChange: "forward-only" }), out };
    box.write(FILES);
    await (await box.open(steps, { vars: { rate: 1 } })).run();
    box.write(LATE);
    const daybook = await box.open(steps, { vars: { rate: 100 }, now: LATER });
    expect((await daybook.run()).ok).toBe(true);
    for (const name of ["usual", "forward"]) expect(await column(daybook, name)).toEqual([10, 11, 10, 1000]);
    expect([box.read("2024-01-02.csv"), box.read("2024-01-04.csv")]).toEqual(["m\n12\n", "m\n110\n"]);

    box.write(days("v,t", { 4: ["10,2024-01-04", "2,2024-01-02"] }));
    await daybook.run({ applyChanges: true });
    expect([await column(daybook, "usual"), await column(daybook, "forward")]).toEqual([
      [1000, 1200, 1000, 1000],
      [10, 12, 10, 1000],
    ]);
    await daybook.backfill({ from: "2024-01-02", to: "2024-01-02", force: true });
    expect(await column(daybook, "forward")).toEqual([10, 1200, 10, 1000]);
  });

  test("leaves a corrected file to be read by the old options", async () => {
    const box = await sandbox(engine);
    box.write(days("code", { 1: ["NA"] }));
    await (await box.open({ raw: daySource({ code: "text" }) }, { now: "2024-01-02" })).run();
    box.write(days("code", { 1: ["NA", "SE"], 2: ["NA"] }));
    const daybook = await box.open({ raw: daySource({ code: "text" }, { nulls: ["NA"] }) }, { now: "2024-01-03" });
    await daybook.run();
    expect((await values(daybook, "select code from raw order by _interval_start, 1")).flat()).toEqual([
      "NA",
      "SE",
      null,
    ]);
  });

  test("fails an interval whose old definition no longer runs, and names the ways out", async () => {
    const box = await sandbox(engine);
    const from = (name) =>
      model({
        sql: `select sum(v) as m from {{ interval_rows('raw', by='t') }} r where exists (select 1 from {{ interval_rows('${name}') }})`,
      });
    box.write(FILES);
    await (await box.open({ raw, gone: scaled(), m: from("gone") }, { vars: { rate: 1 } })).run();
    box.write(LATE);
    const daybook = await box.open({ raw, m: from("raw") }, { now: LATER });
    const failed = (await daybook.run()).work.filter(({ state }) => state === "failed");
    expect(failed).toMatchObject([
      { start: "2024-01-02T00:00:00Z", error: expect.stringMatching(/"gone".*--force.*--rebuild m/s) },
    ]);
    expect([(await daybook.run({ rebuild: "m" })).ok, await column(daybook, "m")]).toEqual([true, [10, 11, 10, 10]]);
  });
});

test("a function is not stored, so a warning names what its new version redid", async () => {
  const box = await sandbox();
  const steps = (version) => ({ raw, t: task({ run() {}, dependsOn: ["raw"], version }) });
  box.write(FILES);
  await (await box.open(steps(1))).run();
  box.write(days("v,t", { 2: ["11,2024-01-02"] }));
  expect((await (await box.open(steps(2))).run()).notes).toEqual([
    expect.stringMatching(/"t" was redone for 2024-01-02 by its current definition/),
  ]);
});

test("the ledger keeps no value from the environment, nor a word of one", async () => {
  const box = await sandbox();
  process.env.KEPT_OUT = "a-value-to-withhold";
  await (await box.open({ m: table({ sql: "select length('{{ env_var('KEPT_OUT') }}') as n" }) })).run();
  const [{ record }] = await box.byHand("select record from _daybook.steps");
  expect([record.includes("KEPT_OUT"), record.includes("withhold")]).toEqual([true, false]);
});

test("a late file that is read by undeclared columns leaves those that a later definition declared", async () => {
  const box = await sandbox();
  const open = (columns, now) => box.open({ t: files({ path: "{{ ds }}.parquet", columns }) }, { now });
  await box.writeParquet("2024-01-01.parquet", "select 1::bigint as id");
  await (await open(undefined, "2024-01-02")).run();
  await box.writeParquet("2024-01-02.parquet", "select 2 as id, 'kept' as w");
  const daybook = await open({ id: "bigint", w: { type: "text", optional: true } }, "2024-01-03");
  await daybook.run();
  await box.writeParquet("2024-01-01.parquet", "select 3 as id");
  expect([(await daybook.run()).ok, await values(daybook, "select id, w from t order by 1")]).toEqual([
    true,
    [
      [2, "kept"],
      [3, null],
    ],
  ]);
});

test("an interval keeps its zone, and a command takes its environment as it is now", async () => {
  const box = await sandbox();
  const open = (timezone, TOKEN) =>
    box.open(
      {
        raw: files({ path: "{{ ts_nodash }}.csv", columns: { t: "timestamp" } }),
        m: model({ onChange: "forward-only", sql: "select cast(t as date) as m from {{ interval_rows('raw') }}" }),
        s: shell({ command: "echo $TOKEN > used", env: { TOKEN }, dependsOn: ["raw"] }),
      },
      { timetable: hourly({ timezone }), start: "2024-01-01T02:00:00Z", now: "2024-01-01T03:00:00Z" },
    );
  box.write({ "20240101T020000.csv": "t\n2024-01-01T02:10:00Z\n" });
  await (await open("UTC", "first-secret")).run();
  box.write({ "20240101T020000.csv": "t\n2024-01-01T02:20:00Z\n" });
  const daybook = await open("America/New_York", "second-secret");
  expect([(await daybook.run()).ok, await column(daybook, "m"), box.read("used")]).toEqual([
    true,
    ["2024-01-01"],
    "second-secret\n",
  ]);
  expect(JSON.stringify(await box.byHand("select record from _daybook.steps"))).not.toContain("secret");
});

test("steps that change places in an edit that is not applied still follow a corrected file", async () => {
  const box = await sandbox();
  const chain = (...names) => ({
    l: files({ path: "{{ ds }}.csv", columns: { v: "integer" }, optionalOn: "any" }),
    ...Object.fromEntries(
      names.map((name, at) => [name, model({ sql: `select v from {{ interval_rows('${names[at - 1] ?? "l"}') }}` })]),
    ),
  });
  box.write({ "2024-01-01.csv": "v\n1\n" });
  await (await box.open(chain("a", "b", "c"))).run();
  box.write({ "2024-01-01.csv": "v\n22\n" });
  const edited = await box.open(chain("c", "b", "a"));
  await edited.run();
  expect(await values(edited, "select v from c")).toEqual([[22]]);
});

test.each(["var('rate')", "'TAX_' ~ var('region') | upper | replace('-', '_')"])(
  "env_var(%s) is part of a definition",
  async (name) => {
    const box = await sandbox();
    onTestFinished(() => void vi.unstubAllEnvs());
    const steps = { t: table({ sql: `select '{{ env_var(${name}) }}' as v` }) };
    for (const value of ["1", "2"]) {
      for (const variable of ["TAX_RATE", "TAX_EU_WEST"]) vi.stubEnv(variable, value);
      const daybook = await box.open(steps, { vars: { rate: "TAX_RATE", region: "eu-west" } });
      await daybook.run({ applyChanges: true });
      expect(await values(daybook, "select v from t")).toEqual([[value]]);
    }
  },
);

test.each([
  "{% set s %}@{% endset %}select '{{ s }}' as v",
  "{% macro m() %}@{% endmacro %}select '{{ m() }}' as v",
  "select {% if true %}'{% else %}'{% endif %}@' as v",
])("in %s, a space or a semicolon that ends up in a string is an edit", async (text) => {
  const box = await sandbox();
  for (const value of ["a,b", "a, b", "a, b;"]) {
    const daybook = await box.open({ t: table({ sql: text.replace("@", value) }) });
    await daybook.run({ applyChanges: true });
    expect(await values(daybook, "select v from t")).toEqual([[value]]);
  }
});
