import { type JSX, render } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { JobRequest, Overview } from "../src/server/api/shapes.ts";
import { ActionDialog } from "./action.tsx";
import { rememberToken, useApi } from "./api.ts";
import { GraphPage } from "./graph.tsx";
import { HistoryPage } from "./history.tsx";
import { Panel } from "./interval.tsx";
import { JobList } from "./jobs.tsx";
import { Matrix } from "./matrix.tsx";
import { AllPipelines } from "./overview.tsx";
import { Notice } from "./parts.tsx";
import { PipelinePage } from "./pipeline.tsx";
import { hrefOf, type Route, useRoute } from "./route.ts";
import { StepPage } from "./step.tsx";

const POLL_MS = 1000;
const VIEWS = { matrix: "Matrix", graph: "Graph", history: "History" } as const;

function TokenForm({ refresh, isWrong }: { refresh: () => void; isWrong: boolean }): JSX.Element {
  const submit = (event: Event): void => {
    event.preventDefault();
    rememberToken(String(new FormData(event.currentTarget as HTMLFormElement).get("token")).trim());
    refresh();
  };
  return (
    <main>
      <form class="card fields" onSubmit={submit}>
        <label>
          This server needs its token <input name="token" type="password" required />
        </label>
        <button type="submit" class="primary">
          Open
        </button>
      </form>
      <Notice>{isWrong && "Wrong token."}</Notice>
    </main>
  );
}

/** The view that the address names, with the panel of its interval and the dialog of an action. */
function View({ overview, route, refresh }: { overview: Overview; route: Route; refresh: () => void }): JSX.Element {
  const { pipelines } = overview;
  const [asked, setAsked] = useState<{ name: string; request: JobRequest }>();
  const ask = (name: string, request: JobRequest): void => setAsked({ name, request });
  useEffect(() => setAsked(undefined), [hrefOf(route)]);
  const [pipeline, subject] = [route.pipeline, asked?.name].map((name) => pipelines.find((each) => each.name === name));
  const step = pipeline?.steps.find(({ name }) => name === route.step);
  const page = (): JSX.Element => {
    if (route.view === "graph") return <GraphPage pipelines={pipelines} route={route} />;
    if (route.view === "history") return <HistoryPage pipelines={pipelines} />;
    if (route.view === "matrix")
      return (
        <main>
          <h1>Matrix</h1>
          <JobList jobs={overview.jobs} zone={pipeline?.timezone ?? "UTC"} />
          <Matrix pipelines={pipelines} route={route} />
        </main>
      );
    if (pipeline === undefined) return <AllPipelines overview={overview} ask={ask} />;
    const props = { pipeline, overview, route, ask };
    return route.view === "step" && step ? (
      <StepPage key={step.name} {...props} step={step} />
    ) : (
      <PipelinePage key={pipeline.name} {...props} refresh={refresh} />
    );
  };
  const close = (): void => {
    setAsked(undefined);
    refresh();
  };
  return (
    <div class="columns">
      {page()}
      {pipeline && route.step && (route.start ?? route.day) && <Panel pipeline={pipeline} route={route} ask={ask} />}
      {asked && subject && <ActionDialog pipeline={subject} initial={asked.request} close={close} />}
    </div>
  );
}

function App(): JSX.Element {
  const route = useRoute();
  const [polls, setPolls] = useState(0);
  const refresh = (): void => setPolls((last) => last + 1);
  const { data, error } = useApi<Overview>("pipelines", polls);
  // The next poll is timed from the last answer, so that a slow server is never asked twice at once.
  useEffect(() => {
    const timer = data || error ? setTimeout(refresh, document.hidden ? 10 * POLL_MS : POLL_MS) : undefined;
    return (): void => clearTimeout(timer);
  }, [data, error]);
  const name =
    route.pipeline ?? (data?.pipelines.length === 1 && location.hash === "" ? data.pipelines[0]?.name : undefined);
  const pipeline = data?.pipelines.find((each) => each.name === name);
  useEffect(() => {
    document.title = name === undefined ? "Daybook" : `${name} · Daybook`;
  }, [name]);
  return (
    <>
      <nav class="top">
        <a href="#all" class="brand">
          <img src="icon.svg" alt="" width="18" height="18" /> Daybook
        </a>
        {data?.pipelines.map((each) => (
          <a
            key={each.name}
            href={hrefOf({ pipeline: each.name })}
            aria-current={each === pipeline && (route.view ?? "step") === "step"}
          >
            {each.name}
          </a>
        ))}
        <span class="views">
          {(Object.keys(VIEWS) as (keyof typeof VIEWS)[]).map((view) => (
            <a key={view} href={hrefOf({ view })} aria-current={route.view === view}>
              {VIEWS[view]}
            </a>
          ))}
        </span>
      </nav>
      {error?.status === 401 ? (
        <TokenForm refresh={refresh} isWrong={error.hadToken} />
      ) : (
        <Notice>{error?.message}</Notice>
      )}
      <Notice tone="warn">
        {data?.loadError && `The last edit does not load, so the version before it runs on. ${data.loadError}`}
      </Notice>
      <Notice>{data && name !== undefined && pipeline === undefined && `There is no pipeline "${name}" here.`}</Notice>
      {data && error?.status !== 401 && <View overview={data} route={{ ...route, pipeline: name }} refresh={refresh} />}
    </>
  );
}

render(<App />, document.body);
