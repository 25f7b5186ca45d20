// What format 2 added to the ledger and to the records beside it. The environment stands for edits.
import { daily, external, files, hourly, mirror, model, oneOf, pipeline, table, unique, view } from "daybook";

const days = { timetable: daily(), start: "2024-01-01" };
const isOld = process.env.STORED_VERSION === "old";
const amount = { amount: "integer" };

export default [
  pipeline({
    ...days,
    name: "shop",
    macros: "macros.sql",
    vars: { factor: isOld ? 1 : 10 },
    steps: {
      landed: files({
        path: "in/{{ ds }}.csv",
        columns: { id: "integer", who: "text", op: "text", ...amount },
        optionalOn: ["2024-01-02"],
        checks: { known: oneOf("op", ["U"], { severity: "warn" }) },
      }),
      orders: model({
        sql: "select * from {{ interval_rows('landed') }}",
        key: "id",
        deletedWhen: "op = 'D'",
        accountsFor: "landed",
      }),
      dump: model({ sql: "select id, amount from {{ interval_rows('landed') }}", key: "id", snapshot: true }),
      spent: table({
        per: "who",
        schema: "marts",
        sql: "select cast(sum(amount) as integer) as amount from {{ rows_per('orders') }}",
      }),
      scaled: model({
        sql: "select {{ total('amount') }} * {{ var('factor') }} as n from {{ interval_rows('landed') }}",
      }),
      [isOld ? "first_name" : "dropped"]: files({
        path: "drop/*.csv",
        byArrival: true,
        columns: amount,
        saveAs: "copies/drop",
        was: isOld ? undefined : "first_name",
      }),
      users: mirror({ url: "{{ env_var('STORED_OPS') }}", table: "users", saveAs: "copies/users" }),
      past: table({
        sql: "select * from {{ versions('users') }}",
        checks: { once: unique("id", { severity: "warn" }) },
      }),
      rates: external({ table: "raw.rates" }),
      priced: view({ sql: "select who, amount * rate as amount from {{ ref('spent') }} s, {{ ref('rates') }} r" }),
      ...(isOld ? { orphan: table({ sql: "select 1 as n" }) } : {}),
    },
  }),
  pipeline({
    ...days,
    name: "finance",
    steps: {
      close: model({ sql: "select count(*) as n from {{ interval_rows('shop.landed') }}" }),
      // Enough intervals for the ledger to pack them into a stretch.
      hours: model({ timetable: hourly(), sql: "select timestamptz '{{ data_interval_start }}' as at" }),
    },
  }),
];
