import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Calendar, JobRequest, Overview, PipelineSummary } from "../src/server/api/shapes.ts";
import { ActionDialog, JobList } from "./action.tsx";
import { call, useApi } from "./api.ts";
import { StepCalendar } from "./calendar.tsx";
import { Chart } from "./chart.tsx";
import { Graph } from "./graph.tsx";
import { Panel } from "./interval.tsx";
import { Glance } from "./overview.tsx";
import { Notice } from "./parts.tsx";
import { hrefOf, type Route } from "./route.ts";

const SOURCES = ["files", "http", "database", "source"];

interface Props {
  readonly pipeline: PipelineSummary;
  readonly overview: Overview;
  readonly route: Route;
  readonly refresh: () => void;
}

export function PipelinePage({ pipeline, overview, route, refresh }: Props): JSX.Element {
  const { name, steps, paused } = pipeline;
  const { data: calendar, error } = useApi<Calendar>(`pipelines/${name}/calendar`, pipeline.revision);
  const [asked, ask] = useState<JobRequest>();
  const days = [...new Set(calendar?.steps.flatMap((step) => step.days.map(({ day }) => day)))].sort();
  const years = [...new Set(days.map((day) => day.slice(0, 4)))];
  const year =
    route.year ??
    years.find((each) => (route.day ?? route.start)?.startsWith(each)) ??
    years.at(-1) ??
    overview.now.slice(0, 4);
  const close = (): void => {
    ask(undefined);
    refresh();
  };
  return (
    <div class="columns">
      <main>
        <header>
          <h1>{name}</h1>
          <span class="quiet">
            <code>{pipeline.timetable}</code> in {pipeline.timezone}
          </span>
          <span class="buttons">
            {pipeline.states.outdated && (
              <button type="button" class="primary" onClick={(): void => ask({ action: "apply-changes" })}>
                Apply changes
              </button>
            )}
            <button
              type="button"
              disabled={days.length === 0}
              onClick={(): void => ask({ action: "backfill", from: days.at(-7) ?? days[0], to: days.at(-1) })}
            >
              Backfill
            </button>
            <button
              type="button"
              onClick={(): void => void call(`pipelines/${name}/${paused ? "resume" : "pause"}`, {}).finally(refresh)}
            >
              {paused ? "Resume" : "Pause"}
            </button>
          </span>
        </header>
        <JobList jobs={overview.jobs.filter((job) => job.pipeline === name)} />
        <section class="card">
          <Glance pipeline={pipeline} now={overview.now} />
        </section>
        <section class="card">
          <header>
            <h2>Calendar</h2>
            <nav class="years" aria-label="Year">
              {years.map((each) => (
                <a key={each} href={hrefOf({ pipeline: name, year: each })} aria-current={each === year}>
                  {each}
                </a>
              ))}
            </nav>
          </header>
          <Notice>{error?.message}</Notice>
          {steps.map((step) => (
            <StepCalendar
              key={step.name}
              step={step}
              calendar={calendar?.steps.find((each) => each.name === step.name)}
              year={year}
              route={route}
            />
          ))}
        </section>
        <div class="figures">
          {steps
            .filter(({ kind }) => SOURCES.includes(kind))
            .map((step) => (
              <Chart key={step.name} pipeline={pipeline} step={step.name} year={year} />
            ))}
          <Graph steps={steps} />
        </div>
      </main>
      {route.step && <Panel pipeline={pipeline} route={route} ask={ask} />}
      {asked && <ActionDialog pipeline={pipeline} initial={asked} close={close} />}
    </div>
  );
}
