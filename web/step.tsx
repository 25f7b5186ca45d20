import type { JSX } from "preact";
import type { CheckOutcome } from "../src/engine/checks/outcomes.ts";
import type { Calendar, StepDetail, StepSummary } from "../src/server/api/shapes.ts";
import { useApi } from "./api.ts";
import { StepCalendar, YearLinks, yearsOf } from "./calendar.tsx";
import { Chart, Durations, Writes } from "./chart.tsx";
import { Graph } from "./graph.tsx";
import { JobList } from "./jobs.tsx";
import { lineageOf, type Node, nodesOf } from "./lineage.ts";
import { Name, Notice, Pending } from "./parts.tsx";
import type { PageProps } from "./pipeline.tsx";
import { type Look, LookBadge, lookOf, ProblemList, problemsAmong } from "./problems.tsx";
import { hrefOf } from "./route.ts";
import { useTimes } from "./times.ts";

const OUTCOMES: Record<CheckOutcome, Look> = {
  passes: { tone: "done", sign: "✓", label: "passes" },
  warns: { tone: "warn", sign: "!", label: "warns" },
  fails: { tone: "failed", sign: "✕", label: "fails" },
  error: { tone: "failed", sign: "✕", label: "its SQL fails" },
  "not run": { tone: "pending", sign: "·", label: "not run" },
};

function Checks({ checks, step }: { checks: StepDetail["checks"]; step: StepSummary }): JSX.Element {
  const times = useTimes();
  return (
    <section class="card">
      <h2>Checks</h2>
      {checks.length === 0 && <p class="quiet">It has none.</p>}
      {checks.map(({ name, scope, outcome, sql, found }) => (
        <details key={name} class="check" open={found.length > 0}>
          <summary>
            <LookBadge look={OUTCOMES[outcome]} /> <b>{name}</b>{" "}
            <span class="quiet">{scope === "table" ? "of the whole table" : "of each row as it loads"}</span>
          </summary>
          <pre>{sql}</pre>
          {found.map(({ start, message }) => (
            <p key={start} class={`why ${OUTCOMES[outcome].tone}`}>
              {start === null ? "It" : `For ${times.interval(step, start)}, it`} {message}
            </p>
          ))}
        </details>
      ))}
    </section>
  );
}

function Pairs({
  title,
  pairs,
  empty,
}: {
  title: string;
  pairs: readonly (readonly [string, string])[];
  empty: string;
}): JSX.Element {
  return (
    <section class="card">
      <h2>{title}</h2>
      {pairs.length === 0 && <p class="quiet">{empty}</p>}
      <dl class="pairs">
        {pairs.flatMap(([name, value]) => [<dt key={name}>{name}</dt>, <dd key={`${name} value`}>{value}</dd>])}
      </dl>
    </section>
  );
}

/** `ids` may name a step of a pipeline that this server does not run. */
function Neighbours({
  title,
  ids,
  nodes,
  home,
}: {
  title: string;
  ids: readonly string[];
  nodes: readonly Node[];
  home: string;
}): JSX.Element {
  return (
    <section aria-label={title}>
      <h4>{title}</h4>
      {ids.length === 0 && <span class="quiet">None</span>}
      <ul>
        {ids.map((id) => {
          const node = nodes.find((each) => each.id === id);
          return (
            <li key={id}>
              {node === undefined ? (
                <Name>{id}</Name>
              ) : (
                <a class="link" href={hrefOf({ view: "step", pipeline: node.pipeline, step: node.step.name })}>
                  <Name>{node.pipeline === home ? node.step.name : id}</Name>
                </a>
              )}{" "}
              {node && <LookBadge look={lookOf(node.step)} />}
            </li>
          );
        })}
      </ul>
    </section>
  );
}

/** What one step is, and how it has been doing. */
export function StepPage({
  pipeline,
  overview,
  route,
  step,
  ask,
}: PageProps & { readonly step: StepSummary }): JSX.Element {
  const { name, revision } = pipeline;
  const { data, error } = useApi<StepDetail>(`pipelines/${name}/steps/${step.name}`, revision);
  const calendar = useApi<Calendar>(`pipelines/${name}/calendar?step=${step.name}`, revision).data;
  const [years, year] = yearsOf(pipeline, calendar, route, overview.now);
  const [id, nodes] = [`${name}.${step.name}`, nodesOf(overview.pipelines)];
  const readers = nodes.filter(({ inputs }) => inputs.includes(id)).map((node) => node.id);
  return (
    <main>
      <header>
        <h1>
          <Name>{step.name}</Name>
        </h1>
        <LookBadge look={lookOf(step)} />
        <span class="quiet">
          {step.kind} in{" "}
          <a class="link" href={hrefOf({ pipeline: name })}>
            {name}
          </a>
        </span>
      </header>
      {step.description !== null && <p>{step.description}</p>}
      <JobList
        jobs={overview.jobs.filter((job) => job.pipeline === name && (job.request.step ?? step.name) === step.name)}
        pipelines={overview.pipelines}
      />
      <ProblemList
        problems={problemsAmong([{ pipeline: name, step }])}
        base={{ view: "step" }}
        ask={ask}
        showsStep={false}
      />
      <section class="card">
        <header>
          <h2>Calendar</h2>
          <YearLinks years={years} year={year} route={route} />
        </header>
        <StepCalendar step={step} calendar={calendar?.steps[0]} year={year} route={route} />
      </section>
      {data ? <Notice>{error?.message}</Notice> : <Pending error={error} />}
      {data && (
        <div class="figures">
          {step.makesRows &&
            (step.isWhole ? (
              <Writes writes={data.writes} isSync={step.kind === "sync"} />
            ) : (
              <Chart pipeline={pipeline} step={step.name} year={year} />
            ))}
          <Durations runs={data.runs} />
          <Pairs title="Settings" pairs={Object.entries(data.settings)} empty="It has none but its SQL." />
          <Checks checks={data.checks} step={step} />
          <Pairs
            title="Columns"
            pairs={data.columns.map((column) => [column.name, column.type.toLowerCase()])}
            empty="It has no table yet, or makes none."
          />
          {data.sql && (
            <section class="card">
              <h2>SQL</h2>
              <pre>{data.sql}</pre>
            </section>
          )}
        </div>
      )}
      <section class="card">
        <header>
          <h2>Inputs and readers</h2>
          <a class="close" href={hrefOf({ view: "graph", pipeline: name, step: step.name })}>
            Follow them all the way
          </a>
        </header>
        <div class="figures">
          <Neighbours
            title="Inputs"
            ids={nodes.find((node) => node.id === id)?.inputs ?? []}
            nodes={nodes}
            home={name}
          />
          <Neighbours title="Readers" ids={readers} nodes={nodes} home={name} />
        </div>
        <Graph nodes={lineageOf(nodes, id, 1)} chosen={id} />
      </section>
    </main>
  );
}
