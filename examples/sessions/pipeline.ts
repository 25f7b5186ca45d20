// Sessions for each user, lifetime value for each customer, and daily figures from the sessions. See docs/plain-sql.md.
import { daily, files, model, pipeline, references, table, unique } from "daybook";

export default pipeline({
  name: "sessions",
  timetable: daily(),
  start: "2024-05-01",
  end: "2024-05-04",
  steps: {
    events: files({ path: "events/{{ ds }}.csv", columns: { user_id: "text", seen_at: "timestamp" } }),
    sessions: table({
      description: "A user's events, split wherever 30 minutes pass with none.",
      per: "user_id",
      file: "sql/sessions.sql",
      checks: { one_start: unique(["user_id", "began_at"]) },
    }),
    daily_sessions: model({
      sql: `select cast(began_at as date) as day, count(*) as sessions, sum(events) as events
            from {{ interval_rows('sessions', by='began_at') }} group by 1`,
    }),

    order_changes: files({
      path: "orders/{{ ds }}.csv",
      columns: { order_id: "integer", customer_id: "text", amount: "decimal(10,2)" },
    }),
    orders: model({ sql: "select * from {{ interval_rows('order_changes') }}", key: "order_id" }),
    payments: files({
      path: "payments/{{ ds }}.csv",
      columns: { paid_by: "text", amount: "decimal(10,2)" },
      optionalOn: "any",
      checks: { known_payer: references("paid_by", "orders", "customer_id", { severity: "warn" }) },
    }),
    lifetime_value: table({
      per: "customer_id",
      sql: `select (select coalesce(sum(amount), 0) from {{ rows_per('orders') }}) as ordered,
                   (select coalesce(sum(amount), 0) from {{ rows_per('payments', by='paid_by') }}) as paid`,
    }),
  },
});
