import { daily, files, pipeline, table } from "daybook";

export default pipeline({
  name: "shop",
  timetable: daily(),
  start: "2026-09-01",
  steps: {
    // One file comes each day. {{ ds }} stands for that day's date.
    orders: files({ path: "orders/{{ ds }}.csv", columns: { placed: "date", amount: "integer" } }),
    // Plain SQL, with no filter to write. Daybook works out which of its rows each change reaches.
    revenue: table({ sql: "select placed, sum(amount) as total from {{ ref('orders') }} group by 1" }),
  },
});
