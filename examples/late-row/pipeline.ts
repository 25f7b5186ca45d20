import { daily, files, model, pipeline } from "daybook";

export default pipeline({
  name: "shop",
  timetable: daily(),
  start: "2026-09-01",
  steps: {
    // One file comes each day. {{ ds }} stands for that day's date.
    orders: files({ path: "orders/{{ ds }}.csv", columns: { placed: "date", amount: "integer" } }),
    // Each day's revenue, from the orders that were placed on that day, whichever file brought them.
    revenue: model({
      sql: "select placed, sum(amount) as total from {{ interval_rows('orders', by='placed') }} group by 1",
    }),
  },
});
