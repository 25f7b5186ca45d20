// The same job with a command and a function, as an Airflow DAG would do it. Daybook still gives each its interval.
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { daily, pipeline, shell, task } from "daybook";

export default pipeline({
  name: "website_by_hand",
  timetable: daily(),
  start: "2024-01-01",
  vars: { api: "http://127.0.0.1:8081", out: "data/by-hand" },
  steps: {
    fetch: shell({
      command: `
        curl --fail --silent --show-error --create-dirs --output {{ var('out') }}/events/{{ ds }}.part \\
          "{{ var('api') }}/events/range?start_date={{ ds }}&end_date={{ data_interval_end | ds }}"
        mv {{ var('out') }}/events/{{ ds }}.part {{ var('out') }}/events/{{ ds }}.json`,
      retries: 2,
    }),
    stats: task({
      dependsOn: ["fetch"],
      async run({ ds, vars, log }) {
        const out = resolve(import.meta.dirname, String(vars.out));
        const events: { user: string }[] = JSON.parse(await readFile(`${out}/events/${ds}.json`, "utf8"));
        const users = [...new Set(events.map(({ user }) => user))].sort();
        const lines = users.map((name) => `${ds},${name},${events.filter(({ user }) => user === name).length}\n`);
        await mkdir(`${out}/stats`, { recursive: true });
        await writeFile(`${out}/stats/${ds}.csv`, `date,user,events\n${lines.join("")}`);
        log(`${events.length} events`);
      },
    }),
  },
});
