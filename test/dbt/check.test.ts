import { expect, test } from "vitest";
import { lintDbt } from "../../src/dbt/lint.ts";
import { ferry } from "./project.ts";

test.each(["parse", "compile", "full-refresh"])(
  "after dbt %s, check finds the models that lose rows",
  async (after) => {
    const box = await ferry({ after });
    const { code, json } = await box.cli("check", "--dbt", "ferry", "--json");
    expect([code, json.findings.map(({ step, rule, severity, place }) => [step, rule, severity, place])]).toEqual([
      0,
      [
        ["appended", "no-key", "warning", "models/loads/appended.sql"],
        ["by_arrival", "high-water-mark", "warning", "models/loads/by_arrival.sql:3, in newer_than_loaded()"],
        ["by_clock", "clock", "warning", "models/loads/by_clock.sql:3"],
        ["by_event_time", "high-water-mark", "warning", "models/loads/by_event_time.sql:5"],
        ["by_lookback", "fixed-lookback", "warning", "models/loads/by_lookback.sql:4"],
        ["by_query", "high-water-mark", "warning", "models/loads/by_query.sql:4"],
      ],
    ]);
  },
);

test("a finding says when rows are lost and what to write, and fails --strict", async () => {
  const box = await ferry({
    edit: ({ disabled }) => (disabled["model.ferry.old_bookings"][0].config.materialized = "incremental"),
  });
  box.write({ "ferry/models/loads/by_clock.sql": "select 1" });
  const { code, stdout } = await box.cli("check", "--dbt", "ferry", "--strict");
  expect(code).toBe(1);
  expect(stdout).toContain('Disabled models are not checked: "old_bookings"');
  expect(stdout).toMatch(/above the highest "sails_at".*comes later with a lower one is lost.*interval_start/);
  expect(stdout).toContain("models/loads/by_clock.sql changed after dbt wrote the manifest");
});

/** The rules that one incremental model breaks. */
function rulesOf(sql, { adapter = "duckdb", macros = [], ...config } = {}) {
  const node = {
    name: "m",
    unique_id: "model.p.m",
    resource_type: "model",
    package_name: "p",
    original_file_path: "models/m.sql",
    config: { materialized: "incremental", unique_key: "id", ...config },
    raw_code: sql,
  };
  return lintDbt({
    dir: import.meta.dirname,
    metadata: { project_name: "p", adapter_type: adapter },
    nodes: { m: node },
    macros: macros.map((macro_sql) => ({ name: /macro (\w+)/.exec(macro_sql)[1], package_name: "p", macro_sql })),
  }).map(({ rule }) => rule);
}

const later = (filter) => `select * from {{ ref('e') }} {% if is_incremental() %} where ${filter} {% endif %}`;
const MARK = "(select max(t) from {{ this }})";
const INSIDE = "t >= '{{ var('start') }}' and t < '{{ var('end') }}'";

test.each([
  ["a mark on the left", later(`${MARK} < t`), {}, ["high-water-mark"]],
  [
    "a mark with a default",
    later("t >= (select coalesce(max(t), '1900-01-01') from {{ this }})"),
    {},
    ["high-water-mark"],
  ],
  ["a mark by order", later("t > (select t from {{ this }} order by t desc limit 1)"), {}, ["high-water-mark"]],
  [
    "a mark in a WITH clause",
    "with m as (select max(t) as top from {{ this }}) select e.* from {{ ref('e') }} e, m where t > m.top",
    {},
    ["high-water-mark"],
  ],
  [
    "a mark two macros down",
    "select * from {{ ref('e') }} {{ outer('t') }}",
    {
      macros: [
        "{% macro outer(c) %}{% if is_incremental() %} where {{ inner(c, this) }}{% endif %}{% endmacro %}",
        "{% macro inner(c, own) %}{{ c }} > (select max({{ c }}) from {{ own }}){% endmacro %}",
      ],
    },
    ["high-water-mark"],
  ],
  [
    "a macro that calls itself",
    later("{{ f() }}"),
    { macros: ["{% macro f() %}{{ f() }}{{ f() }}{% endmacro %}"] },
    [],
  ],
  ["BigQuery's partition mark", later("date(t) >= _dbt_max_partition"), { adapter: "bigquery" }, ["high-water-mark"]],
  [
    "Snowflake's lookback",
    later("t > (select dateadd(day, -3, max(t)) from {{ this }}) // it's late"),
    { adapter: "snowflake" },
    ["fixed-lookback"],
  ],
  [
    "a lookback from the clock",
    later("t >= date_sub(current_date(), interval 3 day)"),
    { adapter: "bigquery" },
    ["fixed-lookback", "clock"],
  ],
  ["Jinja's clock", later("t >= '{{ run_started_at.strftime('%Y-%m-%d') }}'"), {}, ["clock"]],
  ["a microbatch", "select 1", { incremental_strategy: "microbatch", unique_key: null }, ["fixed-lookback"]],
  ["an append that ignores its key", later(INSIDE), { incremental_strategy: "append" }, ["no-key"]],
  ["a mark that takes its own row again", later(`t >= ${MARK}`), { unique_key: null }, ["high-water-mark", "no-key"]],
  [
    "a mark by the table's name",
    later("t > (select max(t) from {{ target.schema }}.{{ this.name }})"),
    {},
    ["high-water-mark"],
  ],
  [
    "a mark through WITH",
    later("t > (with m as (select t from {{ this }}) select max(t) from m)"),
    {},
    ["high-water-mark"],
  ],
  [
    "a mark with a negative default",
    later("n > (select coalesce(max(n), -1) from {{ this }})"),
    { unique_key: null },
    ["high-water-mark"],
  ],
  ["a list of recent days", later("day in (current_date, current_date - 1)"), {}, ["fixed-lookback", "clock"]],
  ["a lookback in a join", "select * from e join d on e.t >= current_date - 3", {}, ["fixed-lookback", "clock"]],
  ["days back from a var", later("t >= '{{ var('ds') }}'::date - 3"), {}, ["fixed-lookback"]],
  [
    "an append that numbers its rows",
    `select ${MARK} + 1 as n from e where ${INSIDE}`,
    { unique_key: null },
    ["no-key"],
  ],
  [
    "the day before a var",
    later("t >= '{{ var('end') }}'::date - interval '1 day' and t < '{{ var('end') }}'"),
    {},
    [],
  ],
  ["a mark for each key", later("t > (select max(o.t) from {{ this }} o where o.id = e.id)"), {}, []],
  ["a guard against the future", later("t <= current_timestamp"), {}, []],
  ["a join up to today", "select * from e join d on e.t between d.since and current_date", {}, []],
  ["an interval", later(INSIDE), {}, []],
  ["replaced partitions", later(INSIDE), { incremental_strategy: "insert_overwrite", unique_key: null }, []],
  ["an anti-join", later("id not in (select id from {{ this }})"), { unique_key: null }, []],
  ["the clock as a column", `select now() as loaded_at, * from {{ ref('e') }} where ${INSIDE}`, {}, []],
  ["a mark in comments", `{# t > ${MARK} #} /* t > ${MARK} */ ${later(INSIDE)}`, {}, []],
  ["the highest of another table", later("t <= (select max(t) from {{ ref('days') }})"), {}, []],
  ["a table, which is built whole", later(`t > ${MARK}`), { materialized: "table" }, []],
])("%s", (_, sql, config, rules) => {
  expect(rulesOf(sql, config)).toEqual(rules);
});
