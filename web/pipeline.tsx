import type { JSX } from "preact";
import type { Calendar, Overview, PipelineSummary } from "../src/server/api/shapes.ts";
import { DAY_MS } from "../src/time/interval.ts";
import type { Ask } from "./action.tsx";
import { useApi, usePost } from "./api.ts";
import { StepCalendar, YearLinks, yearsOf } from "./calendar.tsx";
import { Chart } from "./chart.tsx";
import { JobList } from "./jobs.tsx";
import { Matrix } from "./matrix.tsx";
import { Environments, Glance } from "./overview.tsx";
import { Notice } from "./parts.tsx";
import type { Route } from "./route.ts";
import { dayOf } from "./times.ts";

const SOURCES = ["files", "http", "database", "source"];
/** With more steps, one matrix reads better than a calendar for each. */
const MOST_CALENDARS = 8;

export interface PageProps {
  readonly pipeline: PipelineSummary;
  readonly overview: Overview;
  readonly route: Route;
  readonly ask: Ask;
}

function Calendars({ pipeline, overview, route }: PageProps): JSX.Element {
  const { data: calendar, error } = useApi<Calendar>(`pipelines/${pipeline.name}/calendar`, pipeline.revision);
  const [years, year] = yearsOf(pipeline, calendar, route, overview.now);
  return (
    <>
      <section class="card">
        <header>
          <h2>Calendar</h2>
          <YearLinks years={years} year={year} route={route} />
        </header>
        <Notice>{error?.message}</Notice>
        {pipeline.steps.map((step) => (
          <StepCalendar
            key={step.name}
            step={step}
            calendar={calendar?.steps.find(({ name }) => name === step.name)}
            year={year}
            route={route}
          />
        ))}
      </section>
      <div class="figures">
        {pipeline.steps
          .filter(({ kind }) => SOURCES.includes(kind))
          .map((step) => (
            <Chart key={step.name} pipeline={pipeline} step={step.name} year={year} />
          ))}
      </div>
    </>
  );
}

export function PipelinePage({ refresh, ...props }: PageProps & { readonly refresh: () => void }): JSX.Element {
  const { pipeline, overview, route, ask } = props;
  const { name, paused, timezone, latestStart } = pipeline;
  const pausing = usePost();
  const backfill = (): void => {
    const lastMs = Date.parse(latestStart ?? overview.now);
    ask(name, {
      action: "backfill",
      from: dayOf(Math.max(lastMs - 6 * DAY_MS, Date.parse(pipeline.start)), timezone),
      to: dayOf(lastMs, timezone),
    });
  };
  return (
    <main>
      <header>
        <h1>{name}</h1>
        <span class="quiet">
          <code>{pipeline.timetable}</code> in {timezone}
        </span>
        <span class="buttons">
          {pipeline.hasEdits && (
            <button type="button" class="primary" onClick={(): void => ask(name, { action: "apply-changes" })}>
              Apply changes
            </button>
          )}
          <button type="button" disabled={latestStart === null} onClick={backfill}>
            Backfill
          </button>
          <button
            type="button"
            aria-disabled={pausing.isWaiting}
            onClick={(): void =>
              void (
                pausing.isWaiting || pausing.post(`pipelines/${name}/${paused ? "resume" : "pause"}`).finally(refresh)
              )
            }
          >
            {pausing.isWaiting
              ? `${paused ? "Resuming" : "Pausing"}: waiting for the warehouse…`
              : paused
                ? "Resume"
                : "Pause"}
          </button>
        </span>
      </header>
      <Notice>{pausing.fault && `It is ${paused ? "still" : "not"} paused. ${pausing.fault}`}</Notice>
      <JobList jobs={overview.jobs.filter((job) => job.pipeline === name)} pipelines={overview.pipelines} />
      <section class="card">
        <Glance pipeline={pipeline} now={overview.now} ask={ask} />
      </section>
      {pipeline.steps.length > MOST_CALENDARS ? (
        <Matrix pipelines={[pipeline]} route={route} />
      ) : (
        <Calendars {...props} />
      )}
      <Environments />
    </main>
  );
}
