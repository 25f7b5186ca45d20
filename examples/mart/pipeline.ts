// A mart as a dbt user would write it: sources, staging views, a dimension with history, and marts in plain SQL. See docs/plain-sql.md.
import { daily, files, model, pipeline, references, table, unique, view } from "daybook";

export default pipeline({
  name: "mart",
  timetable: daily(),
  start: "2026-03-01",
  end: "2026-03-05",
  steps: {
    customer_changes: files({
      path: "input/customers/{{ ds }}.csv",
      columns: { id: "integer", name: "text", tier: "text" },
      optionalOn: "any",
    }),
    order_changes: files({
      path: "input/orders/{{ ds }}.csv",
      columns: { id: "integer", customer_id: "integer", placed_at: "timestamp", op: "text" },
      optionalOn: "any",
    }),
    lines: files({
      path: "input/lines/{{ ds }}.csv",
      columns: { order_id: "integer", product: "text", quantity: "integer", price: "decimal(10,2)" },
      optionalOn: "any",
    }),
    // For a live database, each of these two would be a mirror().
    customers: model({ sql: "select * from {{ interval_rows('customer_changes') }}", key: "id" }),
    orders: model({ sql: "select * from {{ interval_rows('order_changes') }}", key: "id", deletedWhen: "op = 'D'" }),

    stg_customers: view({ sql: "select id as customer_id, name, lower(tier) as tier from {{ ref('customers') }}" }),
    stg_orders: view({ sql: "select id as order_id, customer_id, placed_at from {{ ref('orders') }}" }),
    stg_lines: view({ sql: "select order_id, product, quantity * price as amount from {{ ref('lines') }}" }),

    dim_customers: table({ sql: "select * from {{ versions('stg_customers') }}" }),
    fct_orders: table({
      file: "sql/fct_orders.sql",
      checks: { once: unique("order_id"), known: references("customer_id", "dim_customers", "customer_id") },
    }),
    lifetime_value: table({
      sql: "select customer_id, count(*) as orders, sum(total) as spent from {{ ref('fct_orders') }} group by 1",
    }),
    daily_revenue: table({
      sql: "select cast(placed_at as date) as day, sum(total) as revenue from {{ ref('fct_orders') }} group by 1",
    }),
  },
});
