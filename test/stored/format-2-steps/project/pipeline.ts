// The steps of ../format-1, and the notes that a ledger keeps of lost rows and of checks. The vars stand for edits.
import { daily, database, exportFile, files, http, model, pipeline, shell, source, table, task } from "daybook";

const days = { timetable: daily({ timezone: "Europe/Berlin" }), start: "2024-01-01" };
const columns = { id: "integer", amount: "decimal(8,2)", at: "timestamp" };
const sumOf = (rows, options = {}) =>
  model({ sql: `select count(*) as n, cast(sum(amount) as decimal(12,2)) as amount from {{ ${rows} }}`, ...options });

export default [
  pipeline({
    ...days,
    name: "shop",
    vars: { factor: 2, most: 30 },
    steps: {
      landed: files({ path: "in/{{ ds }}.csv", history: "history.csv", columns, badRows: "reject" }),
      parts: files({ path: "parts/{{ ds }}.parquet" }),
      rates: table({ path: "rates.csv", columns: { rate: "integer" } }),
      api: http({
        url: "{{ env_var('STORED_API') }}/days/{{ ds }}",
        headers: { accept: "application/json" },
        saveAs: "copies/api/{{ ds }}.json",
        columns: { day: "date" },
      }),
      ops: database({ url: "{{ env_var('STORED_OPS') }}", sql: "select date '{{ ds }}' as day, 1.5 as weight" }),
      made: source({ read: ({ ds }) => [{ day: ds }], columns: { day: "date" } }),
      orders: model({ sql: "select * from {{ interval_rows('landed') }}", key: "id", accountsFor: "landed" }),
      picked: model({
        sql: "select * from {{ interval_rows('landed') }}",
        key: "id",
        keep: process.env.STORED_KEEP === "lowest" ? { lowest: "amount" } : { highest: "amount" },
        checks: { small: "select * from {{ this }} where amount > {{ var('most') }}" },
      }),
      by_day: sumOf("interval_rows('orders', by='at')"),
      two_days: sumOf("interval_rows('landed', lookback='P1D')"),
      as_of: sumOf("rows_as_of('orders')"),
      running: model({
        dependsOnPast: true,
        sql: `select cast(count(*) {% if is_incremental() %} + (select max(n) from {{ this }}) {% endif %} as integer) as n
              from {{ interval_rows('landed') }}`,
      }),
      scaled: model({
        sql: "select cast(rate * {{ var('factor') }} as integer) as n from {{ interval_rows('made') }} m, {{ ref('rates') }} r",
      }),
      total: table({ sql: "select count(*) as n from {{ ref('orders') }}" }),
      report: exportFile({ sql: "select * from {{ interval_rows('by_day') }}", path: "out/{{ ds }}.csv" }),
      told: task({ run: () => {}, dependsOn: ["report"] }),
      echoed: shell({ command: "echo {{ ds }} $WHO", env: { WHO: "shop" }, dependsOn: ["api"] }),
    },
  }),
  pipeline({
    ...days,
    name: "legacy",
    schema: "legacy",
    allow: ["high-water-mark", "whole-table-read"],
    steps: {
      feed: files({ path: "parts/{{ ds }}.parquet" }),
      newest: model({
        key: "id",
        sql: "select id from {{ ref('feed') }} {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}",
      }),
    },
  }),
  pipeline({
    ...days,
    name: "lossy",
    schema: "lossy",
    steps: {
      arrived: files({ path: "parts/{{ ds }}.parquet", optionalOn: "any" }),
      filtered: model({
        sql: "select id from {{ interval_rows('arrived') }} where id > 1",
        key: "id",
        accountsFor: "arrived",
        checks: { odd: { sql: "select id from {{ this }} where id % 2 = 0", scope: "table" } },
      }),
      latest: exportFile({ sql: "select id from {{ ref('filtered') }}", path: "out/latest.csv" }),
    },
  }),
];
