import type { JSX } from "preact";
import type { History, PipelineSummary } from "../src/server/api/shapes.ts";
import { useApi } from "./api.ts";
import { JobLine } from "./jobs.tsx";
import { Badge, clockTime, count, inPageWords, inZone, Notice, secondsText } from "./parts.tsx";
import { hrefOf } from "./route.ts";

export function HistoryPage({ pipelines }: { pipelines: readonly PipelineSummary[] }): JSX.Element {
  const { data, error } = useApi<History>("history", pipelines.map(({ revision }) => revision).join());
  const zoneOf = (pipeline: string): string => pipelines.find(({ name }) => name === pipeline)?.timezone ?? "UTC";
  return (
    <main>
      <h1>History</h1>
      <Notice>{error?.message}</Notice>
      <section class="card">
        <h2>Jobs</h2>
        {data?.jobs.length === 0 && <p class="quiet">None has been started from this page.</p>}
        {data?.jobs.map((job) => (
          <JobLine key={job.id} job={job} zone={zoneOf(job.pipeline)} />
        ))}
      </section>
      <section class="card">
        <h2>Runs</h2>
        {data?.runs.length === 0 && <p class="quiet">None is logged.</p>}
        {data?.runs.map(({ pipeline, step, state, at, seconds, intervals, start, error: fault }) => (
          <a
            key={`${pipeline} ${step} ${state} ${at}`}
            class="job"
            href={hrefOf({ view: "history", pipeline, step, start: start ?? "opening" })}
          >
            <time class="quiet">{clockTime(at)}</time>
            <Badge state={state} />
            <b>
              {pipeline}.{step}
            </b>
            <span>{intervals > 1 ? count(intervals, "interval") : start && inZone(start, zoneOf(pipeline))}</span>
            <span class="quiet">{fault === null ? secondsText(seconds) : inPageWords(fault)}</span>
          </a>
        ))}
      </section>
    </main>
  );
}
