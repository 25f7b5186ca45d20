import type { JSX } from "preact";
import type { EnvReport } from "../src/api/environments.ts";
import type { Overview, PipelineSummary } from "../src/server/api/shapes.ts";
import { formatLength } from "../src/time/duration.ts";
import type { Ask } from "./action.tsx";
import { useApi } from "./api.ts";
import { JobList } from "./jobs.tsx";
import { Badges, count, Fact, inPageWords, Notice } from "./parts.tsx";
import { ProblemList, problemsAmong } from "./problems.tsx";
import { hrefOf } from "./route.ts";
import { useTimes } from "./times.ts";

function nextRunOf({ paused, problem, nextDue, steps }: PipelineSummary, now: string): string {
  if (paused) return "paused";
  if (problem !== null) return "it cannot run";
  if (steps.every(({ isWhole }) => isWhole)) return "on a change";
  return nextDue === null
    ? "it has ended"
    : `in ${formatLength(Math.max(1000, Date.parse(nextDue) - Date.parse(now)))}`;
}

/** A pipeline at a glance, with its problems as links. */
export function Glance({ pipeline, now, ask }: { pipeline: PipelineSummary; now: string; ask: Ask }): JSX.Element {
  const { name, completeThrough, owed, lost, steps } = pipeline;
  const times = useTimes();
  return (
    <>
      <Notice tone="warn">{inPageWords(pipeline.warnings.join("\n"))}</Notice>
      <dl class="facts">
        {steps.some(({ isWhole }) => !isWhole) && (
          <Fact label="Complete up to">{completeThrough === null ? "nothing yet" : times.moment(completeThrough)}</Fact>
        )}
        <Fact label="Owed">{owed === 0 ? "nothing" : count(owed, "interval")}</Fact>
        <Fact label="Next due">{nextRunOf(pipeline, now)}</Fact>
        <Fact label="Rows lost">{lost === 0 ? "none" : <span class="alarm">{count(lost)}</span>}</Fact>
      </dl>
      <ProblemList problems={problemsAmong(steps.map((step) => ({ pipeline: name, step })))} base={{}} ask={ask} />
    </>
  );
}

/** The environments over the warehouse, as they were when the view opened. */
export function Environments(): JSX.Element | null {
  const { data } = useApi<EnvReport>("environments", undefined);
  if (!data?.environments.length) return null;
  return (
    <section class="card">
      <h2>Environments</h2>
      <dl class="pairs">
        {data.environments.flatMap(({ name, steps }) => [
          <dt key={name}>{name}</dt>,
          <dd key={`${name} steps`}>
            {steps === null
              ? "this role may not read it"
              : steps.length === 0
                ? "no table of its own"
                : `its own ${steps.map(({ step }) => step).join(", ")}`}
          </dd>,
        ])}
      </dl>
    </section>
  );
}

export function AllPipelines({
  overview: { pipelines, jobs, now },
  ask,
}: {
  overview: Overview;
  ask: Ask;
}): JSX.Element {
  return (
    <main>
      <h1>Pipelines</h1>
      <JobList jobs={jobs} pipelines={pipelines} />
      {pipelines.map((pipeline) => (
        <section class="card" key={pipeline.name}>
          <header>
            <h2>
              <a href={hrefOf({ pipeline: pipeline.name })}>{pipeline.name}</a>
            </h2>
            <Badges states={pipeline.states} />
          </header>
          <Glance pipeline={pipeline} now={now} ask={ask} />
        </section>
      ))}
      <Environments />
    </main>
  );
}
