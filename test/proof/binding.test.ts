import { files, model, table } from "daybook";
import { expect, test } from "vitest";
import { until } from "../support/processes.mjs";
import { COUNTED, pipelineFile } from "../support/projects.ts";
import { daySource, days, longTest, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";
import { serving } from "../support/serving.ts";

const raw = daySource({ id: "integer", v: "integer" });
const FILES = days("id,v", { 1: ["1,1"], 2: ["2,2"], 3: ["3,3"] });
const chain = (name, reads = "gross", options = {}) => ({
  raw,
  m: model({ sql: `select id, v as ${name} from {{ interval_rows('raw') }}` }),
  n: model({ sql: `select\n  sum(${reads}) as total\nfrom {{ interval_rows('m') }}`, ...options }),
});

onEachWarehouse("binding", (engine) => {
  test("check finds a wrong column or function with no data, in a file, a macro, a check or a table with `per`", async () => {
    const box = await sandbox(engine);
    box.write({
      "a.sql": "-- amount\nselect id,\n  amout\nfrom {{ interval_rows('named') }}",
      "macros.sql": "{% macro twice() %}\n2 * idd\n{% endmacro %}",
    });
    const steps = {
      raw,
      named: model({
        sql: "select id, v as amount from {{ interval_rows('raw') }}",
        checks: { low: "select 1 from {{ this }} t where t.amont < 0" },
      }),
      a: model({ file: "a.sql" }),
      b: model({ sql: "select {{ twice() }} as n from {{ interval_rows('raw') }}" }),
      c: model({ sql: "select\nlowr('x') as n from {{ interval_rows('raw') }}" }),
      d: table({ per: "id", sql: "select sum(amount) as n from {{ rows_per('named') }} t" }),
      e: table({ sql: "select id, n, nn from {{ ref('d') }}" }),
      unknown: files({ path: "{{ ds }}.parquet" }),
      f: model({ sql: "select anything from {{ interval_rows('unknown') }}" }),
    };
    const { findings, notes } = await (await box.open(steps, { macros: "macros.sql" })).check();
    expect(
      findings.map(({ rule, step, place, message }) => [rule, step, place, /Did you mean "(\w+)"/.exec(message)?.[1]]),
    ).toEqual([
      ["unbound", "named", 'check "low":1', "amount"],
      ["unbound", "a", "a.sql:3", "amount"],
      ["unbound", "b", "macros.sql:2", "id"],
      ["unbound", "c", "sql:2", engine === "duckdb" ? "lower" : undefined],
      ["unbound", "e", "sql:1", "n"],
    ]);
    expect(notes).toEqual([expect.stringContaining('"f" was not bound')]);
  });

  test("--apply-changes refuses before it writes, also for a reader's stored definition", async () => {
    const box = await sandbox(engine);
    box.write(FILES);
    await (await box.open(chain("gross"))).run();
    for (const steps of [chain("gmv"), chain("gmv", "gmv", { onChange: "forward-only" })]) {
      const edited = await box.open(steps);
      await expect(edited.run({ applyChanges: true })).rejects.toMatchObject({
        code: "unbound",
        message: expect.stringMatching(/step "n".*gross/),
      });
      expect(await values(edited, "select max(gross) from m")).toEqual([[3]]);
    }
    expect((await (await box.open(chain("gmv", "gmv"))).run({ applyChanges: true })).ok).toBe(true);
  });
});

test("over files that declare no columns, a slip is an error and a new column is not", async () => {
  const box = await sandbox();
  const steps = (select) => ({
    raw: files({ path: "{{ ds }}.parquet" }),
    m: model({ sql: `select ${select} from {{ interval_rows('raw') }}` }),
  });
  const now = "2024-01-02";
  await box.writeParquet("2024-01-01.parquet", "select 1 as amount");
  await (await box.open(steps("amount"), { now })).run();
  expect((await (await box.open(steps("amout"), { now })).check()).ok).toBe(false);
  await box.writeParquet("2024-01-01.parquet", "select 1 as amount, 2 as tax");
  expect((await (await box.open(steps("amount, tax"), { now })).run({ applyChanges: true })).ok).toBe(true);
});

longTest("serve keeps the last good version when an edit does not bind", async () => {
  const box = await sandbox();
  box.write({ ...FILES, "pipeline.ts": pipelineFile(COUNTED) });
  const { api, summary } = await serving(box);
  await summary(({ states }) => states.done === 6);
  box.write({ "pipeline.ts": pipelineFile(COUNTED.replace("count(*)", "count(idd)")) });
  await until(async () => (await api("pipelines")).loadError?.includes('Did you mean "id"'));
  expect((await api("pipelines/p")).states).toEqual({ done: 6 });
});
