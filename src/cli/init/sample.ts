import { DAY_MS, formatInstant } from "../../time/interval.ts";

const DAYS = 3;

/** A small project with files for the three days before `nowMs`, so that it is caught up after one run. */
export function sampleProject(nowMs: number): Record<string, string> {
  const day = (index: number): string => formatInstant(nowMs - (DAYS - index) * DAY_MS).slice(0, 10);
  const header = "order_id,customer,amount,ordered_at,updated_at\n";
  return {
    [`orders/${day(0)}.csv`]: `${header}1,Ada,19.90,${day(0)} 09:15,${day(0)} 09:15\n2,Grace,42.00,${day(0)} 17:40,${day(0)} 17:40\n`,
    [`orders/${day(1)}.csv`]: `${header}3,Edsger,7.50,${day(1)} 11:05,${day(1)} 11:05\n2,Grace,35.00,${day(0)} 17:40,${day(1)} 08:30\n`,
    [`orders/${day(2)}.csv`]: `${header}4,Ada,12.00,${day(2)} 14:20,${day(2)} 14:20\n5,Alan,60.00,${day(0)} 23:55,${day(2)} 06:00\n`,
    "pipeline.ts": `import { daily, files, model, pipeline, table } from "daybook";

export default pipeline({
  name: "shop",
  timetable: daily({ timezone: "UTC" }),
  start: "${day(0)}",
  steps: {
    // Each day's file holds the orders that were made or changed that day.
    landed: files({
      path: "orders/{{ ds }}.csv",
      columns: {
        order_id: "integer",
        customer: "text",
        amount: "decimal(10,2)",
        ordered_at: "timestamp",
        updated_at: "timestamp",
      },
      time: "updated_at",
    }),
    // One row for each order: its latest version, whichever file loads first.
    orders: model({
      sql: "select * from {{ interval_rows('landed') }}",
      key: "order_id",
      keep: { highest: "updated_at" },
      accountsFor: "landed",
    }),
    // Plain SQL. A late or changed order redoes its own day alone.
    revenue: table({
      sql: \`select ordered_at::date as day, count(*) as orders, sum(amount) as revenue
            from {{ ref('orders') }} group by 1\`,
    }),
  },
});
`,
  };
}
