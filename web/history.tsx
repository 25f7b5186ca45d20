import type { JSX } from "preact";
import { sum } from "../src/collections.ts";
import type { History, PastRun, PipelineSummary } from "../src/server/api/shapes.ts";
import type { Ask } from "./action.tsx";
import { useApi } from "./api.ts";
import { Filter } from "./filter.tsx";
import { JobLine } from "./jobs.tsx";
import { nodesOf } from "./lineage.ts";
import { Badge, count, inPageWords, Name, Notice, Pending, secondsText } from "./parts.tsx";
import { ProblemList, problemsAmong } from "./problems.tsx";
import { hrefOf, type Route, withoutInterval } from "./route.ts";
import { useTimes } from "./times.ts";

const MOST_LINKED = 7;

function Run({
  run,
  pipelines,
  route,
}: {
  run: PastRun;
  pipelines: readonly PipelineSummary[];
  route: Route;
}): JSX.Element {
  const { pipeline, state, at, seconds, intervals, first, start, errors } = run;
  const times = useTimes();
  const step = pipelines.find(({ name }) => name === pipeline)?.steps.find(({ name }) => name === run.step);
  const hrefTo = (own: string | null): string =>
    hrefOf({ ...withoutInterval(route), pipeline, step: run.step, start: own ?? "opening" });
  const unlisted = intervals - sum(errors, ({ starts }) => starts.length);
  return (
    <li class="past">
      <a class="job" href={hrefTo(start)}>
        <time class="quiet">{times.clock(at)}</time>
        <Badge state={state} />
        <b>
          <Name>{`${pipeline}.${run.step}`}</Name>
        </b>
        <span>
          {times.interval(step, first, start)}
          {intervals > 1 && `, ${count(intervals, state === "done" ? "interval" : "attempt")}`}
        </span>
        <span class="quiet">{secondsText(seconds)}</span>
      </a>
      {errors.map(({ message, starts }) => (
        <p key={message} class="error">
          {starts.slice(-MOST_LINKED).map((own) => (
            <a key={own} class="link" href={hrefTo(own)}>
              {times.interval(step, own)}
            </a>
          ))}
          {starts.length > MOST_LINKED && <span>and {count(starts.length - MOST_LINKED)} earlier</span>}
          <span class="quiet">{inPageWords(message)}</span>
        </p>
      ))}
      {errors.length > 0 && unlisted > 0 && (
        <p class="error quiet">And {count(unlisted, "other attempt")}, which `daybook logs --failed` lists.</p>
      )}
    </li>
  );
}

export function HistoryPage({
  pipelines,
  route,
  ask,
}: {
  pipelines: readonly PipelineSummary[];
  route: Route;
  ask: Ask;
}): JSX.Element {
  const page = Number(route.page ?? 1);
  const query = new URLSearchParams({
    page: String(page),
    search: route.search ?? "",
    failed: String(route.only === "problems"),
  });
  const { data, error } = useApi<History>(`history?${query}`, pipelines.map(({ revision }) => revision).join());
  // A failed check of a table, or a missing file, leaves no attempt in the log.
  const unlogged = problemsAmong(nodesOf(pipelines)).filter(
    ({ pipeline, step, problem: { kind, isWarning, reason } }) =>
      kind !== "failed" &&
      kind !== "blocked" &&
      !isWarning &&
      `${pipeline}.${step.name} ${reason}`.toLowerCase().includes((route.search ?? "").trim().toLowerCase()),
  );
  const pageLink = (to: number, text: string): JSX.Element => (
    <a class="link" href={hrefOf({ ...withoutInterval(route), page: to > 1 ? String(to) : undefined })}>
      {text}
    </a>
  );
  return (
    <main>
      <header>
        <h1>History</h1>
        <Filter route={route} search="Search steps, days and errors" only="Failed only" />
      </header>
      {data ? <Notice>{error?.message}</Notice> : <Pending error={error} />}
      {page === 1 && unlogged.length > 0 && (
        <section class="card">
          <h2>Other problems, as of now</h2>
          <ProblemList problems={unlogged} base={withoutInterval(route)} ask={ask} />
        </section>
      )}
      {page === 1 && data !== undefined && data.jobs.length > 0 && (
        <section class="card">
          <h2>Jobs</h2>
          {data.jobs.map((job) => (
            <JobLine key={job.id} job={job} pipelines={pipelines} />
          ))}
        </section>
      )}
      {data && (
        <section class="card">
          <h2>Runs</h2>
          <ul>
            {data.runs.map((run) => (
              <Run
                key={`${run.pipeline} ${run.step} ${run.state} ${run.at}`}
                run={run}
                pipelines={pipelines}
                route={route}
              />
            ))}
          </ul>
          <nav class="pages" aria-label="Pages">
            {page > 1 && pageLink(page - 1, "‹ Newer")}
            <span class="quiet">
              {data.hasMore ? `Page ${page}` : data.runs.length === 0 ? "None is logged." : "No older one is logged."}
            </span>
            {data.hasMore && pageLink(page + 1, "Older ›")}
          </nav>
        </section>
      )}
    </main>
  );
}
