const LANDED = `files({
      path: "landing/{{ ds }}.csv",
      history: "history.csv",
      columns: { event_id: "text", user_id: "integer", kind: "text", event_at: "timestamp", received_at: "timestamp" },
      time: "received_at",
    })`;

export const RECOMMENDED: string = `// A month of product events, loaded the way that Daybook recommends.
import { daily, files, model, pipeline, table } from "daybook";

export default pipeline({
  name: "demo",
  timetable: daily({ timezone: "UTC" }),
  start: "2026-09-01",
  end: "2026-09-30",
  steps: {
    // One file for each day of arrival.
    landed: ${LANDED},
    // One row for each event, however often it was delivered.
    events: model({
      sql: "select * from {{ interval_rows('landed') }}",
      key: "event_id",
      keep: { lowest: "received_at" },
      accountsFor: "landed",
    }),
    // Totals by the day that an event happened. A late event reopens that day, and no other.
    daily_events: model({
      sql: "select event_at::date as day, kind, count(*) as n from {{ interval_rows('events', by='event_at') }} group by 1, 2",
    }),
    totals: table({ sql: "select kind, sum(n) as n from {{ ref('daily_events') }} group by 1" }),
  },
});
`;

export const STUDY: string = `// Three tables that differ only in how they pick each run's rows. Daybook refuses this unless it is allowed.
import { cronTrigger, daily, files, model, pipeline } from "daybook";

const pick = (filter: string) =>
  model({
    sql: \`select * from {{ ref('landed') }} \${filter}\`,
    key: "event_id",
    keep: { lowest: "received_at" },
    accountsFor: "landed",
  });

const above = (column: string) =>
  \`{% if is_incremental() %} where \${column} > (select max(\${column}) from {{ this }}) {% endif %}\`;

const study = {
  start: "2026-09-01",
  steps: {
    landed: ${LANDED.replace('\n      time: "received_at",', "")},
    by_event_time: pick(above("event_at")),
    by_arrival: pick(above("received_at")),
    by_interval: pick("where received_at >= '{{ data_interval_start }}' and received_at < '{{ data_interval_end }}'"),
  },
};

export default [
  pipeline({ ...study, name: "daily", timetable: daily(), allow: ["high-water-mark", "whole-table-read"] }),
  // Airflow 3's default @daily: each run is an instant, with no window.
  pipeline({
    ...study,
    name: "instants",
    timetable: cronTrigger("@daily"),
    allow: ["high-water-mark", "whole-table-read", "empty-interval"],
  }),
];
`;
