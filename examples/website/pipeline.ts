// Saves each day of an API that forgets, and writes its statistics beside it.
import { daily, exportFile, http, model, pipeline } from "daybook";

export default pipeline({
  name: "website",
  timetable: daily(),
  start: "2024-01-01",
  vars: { api: "http://127.0.0.1:8081", out: "data" },
  steps: {
    events: http({
      url: "{{ var('api') }}/events/range?start_date={{ ds }}&end_date={{ data_interval_end | ds }}",
      saveAs: "{{ var('out') }}/events/{{ ds }}.json",
      // A day that is older than this, and was never saved, is reported rather than loaded as empty.
      retention: "P7D",
      columns: { user: "text", timestamp: "timestamp" },
      time: "timestamp",
    }),
    stats: model({
      sql: `select "timestamp"::date as date, "user", count(*) as events from {{ interval_rows('events') }} group by 1, 2`,
    }),
    stats_file: exportFile({
      sql: `select * from {{ interval_rows('stats') }} order by "user"`,
      path: "{{ var('out') }}/stats/{{ ds }}.csv",
    }),
  },
});
