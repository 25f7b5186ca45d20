// What format 3 added to the ledger and to the records beside it.
import { appendFileSync, readFileSync } from "node:fs";
import { daily, files, mirror, model, pipeline, source, sync, table, unique, view } from "daybook";

const near = (name) => new URL(name, import.meta.url);

export default pipeline({
  name: "shop",
  timetable: daily(),
  start: "2024-01-01",
  steps: {
    orders: files({
      path: "orders/{{ ds }}.csv",
      columns: { id: "integer", who: "text", amount: "integer" },
      personal: { customer: "who" },
      checks: { once: unique("id"), small: { sql: "select id from {{ this }} where amount > 35", severity: "warn" } },
    }),
    staged: view({ sql: "select who, amount from {{ ref('orders') }}" }),
    spent: table({ sql: "select who, cast(sum(amount) as integer) as amount from {{ ref('staged') }} s group by 1" }),
    dump: model({ sql: "select who from {{ interval_rows('orders') }} o group by 1", key: "who", snapshot: true }),
    details: source({
      forEach: "select id from {{ interval_rows('orders') }}",
      columns: { id: { type: "integer", from: "$item.id" }, twice: "integer" },
      read: ({ item }) => [{ twice: 2 * item.id }],
    }),
    clicks: files({ path: "clicks/{{ ds }}.csv", columns: { n: "integer" }, expire: "P2D" }),
    closed: model({ sql: "select cast(sum(n) as integer) as n from {{ interval_rows('clicks') }} c", freeze: "P1D" }),
    plans: mirror({
      key: "id",
      columns: { id: "integer", plan: "text" },
      read: () => JSON.parse(readFileSync(near("plans.json"), "utf8")),
    }),
    crm: sync({
      from: "spent",
      key: "who",
      run: ({ upserts, deletes }) => appendFileSync(near("sent.jsonl"), `${JSON.stringify({ upserts, deletes })}\n`),
    }),
  },
});
