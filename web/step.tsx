import type { JSX } from "preact";
import type { Calendar, StepDetail, StepSummary } from "../src/server/api/shapes.ts";
import { useApi } from "./api.ts";
import { StepCalendar, YearLinks, yearsOf } from "./calendar.tsx";
import { Chart, Durations } from "./chart.tsx";
import { Graph } from "./graph.tsx";
import { JobList } from "./jobs.tsx";
import { lineageOf, nodesOf } from "./lineage.ts";
import { Badge, inZone, Notice } from "./parts.tsx";
import type { PageProps } from "./pipeline.tsx";
import { hrefOf } from "./route.ts";

function Checks({ checks, zone }: { checks: StepDetail["checks"]; zone: string }): JSX.Element {
  return (
    <section class="card">
      <h2>Checks</h2>
      {checks.length === 0 && <p class="quiet">It has none.</p>}
      {checks.map(({ name, scope, isWarning, sql, found }) => (
        <details key={name} class="check" open={found.length > 0}>
          <summary>
            {found.length === 0 ? (
              <Badge state="done">finds nothing</Badge>
            ) : (
              <Badge state={isWarning ? "stale" : "failed"}>{isWarning ? "warns" : "fails"}</Badge>
            )}{" "}
            <b>{name}</b> <span class="quiet">{scope === "table" ? "of the whole table" : "of new rows"}</span>
          </summary>
          <pre>{sql}</pre>
          {found.map(({ start, message }) => (
            <p key={start} class={`why ${isWarning ? "warn" : "bad"}`}>
              {start === null ? "It" : `For ${inZone(start, zone)}, it`} {message}
            </p>
          ))}
        </details>
      ))}
    </section>
  );
}

/** What one step is, and how it has been doing. */
export function StepPage({ pipeline, overview, route, step }: PageProps & { readonly step: StepSummary }): JSX.Element {
  const { name, revision } = pipeline;
  const { data, error } = useApi<StepDetail>(`pipelines/${name}/steps/${step.name}`, revision);
  const calendar = useApi<Calendar>(`pipelines/${name}/calendar?step=${step.name}`, revision).data;
  const [years, year] = yearsOf(pipeline, calendar, route, overview.now);
  const id = `${name}.${step.name}`;
  return (
    <main>
      <header>
        <h1>{step.name}</h1>
        <span class="quiet">
          {step.kind} in{" "}
          <a class="link" href={hrefOf({ pipeline: name })}>
            {name}
          </a>
        </span>
      </header>
      {step.description !== null && <p>{step.description}</p>}
      <Notice>{error?.message}</Notice>
      <JobList
        jobs={overview.jobs.filter((job) => job.pipeline === name && job.request.step === step.name)}
        zone={step.timezone}
      />
      <section class="card">
        <header>
          <h2>Calendar</h2>
          <YearLinks years={years} year={year} route={route} />
        </header>
        <StepCalendar step={step} calendar={calendar?.steps[0]} year={year} route={route} />
      </section>
      <div class="figures">
        {!step.isWhole && data !== undefined && data.columns.length > 0 && (
          <Chart pipeline={pipeline} step={step.name} year={year} />
        )}
        {data && <Durations runs={data.runs} />}
        {data && (
          <section class="card">
            <h2>Columns</h2>
            {data.columns.length === 0 && <p class="quiet">It has no table yet, or makes none.</p>}
            <dl class="columns-list">
              {data.columns.flatMap((column) => [
                <dt key={column.name}>{column.name}</dt>,
                <dd key={`${column.name} type`}>{column.type.toLowerCase()}</dd>,
              ])}
            </dl>
          </section>
        )}
        {data && <Checks checks={data.checks} zone={step.timezone} />}
      </div>
      {data?.sql && (
        <section class="card">
          <h2>SQL</h2>
          <pre>{data.sql}</pre>
        </section>
      )}
      <section class="card">
        <header>
          <h2>Inputs and readers</h2>
          <a class="close" href={hrefOf({ view: "graph", pipeline: name, step: step.name })}>
            Follow them all the way
          </a>
        </header>
        <Graph nodes={lineageOf(nodesOf(overview.pipelines), id, 1)} chosen={id} />
      </section>
    </main>
  );
}
