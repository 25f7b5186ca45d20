import { type JSX, render } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { JobRequest, Overview } from "../src/server/api/shapes.ts";
import { ActionDialog } from "./action.tsx";
import { rememberToken } from "./api.ts";
import { GraphPage } from "./graph.tsx";
import { HistoryPage } from "./history.tsx";
import { Panel } from "./interval.tsx";
import { JobList } from "./jobs.tsx";
import { Matrix } from "./matrix.tsx";
import { doubtsOf, Notices } from "./notices.tsx";
import { AllPipelines } from "./overview.tsx";
import { Notice } from "./parts.tsx";
import { PipelinePage } from "./pipeline.tsx";
import { useOverview } from "./poll.ts";
import { hrefOf, type Route, useRoute } from "./route.ts";
import { StepPage } from "./step.tsx";
import { PageZone, zonesOf } from "./times.ts";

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

/** Says what became of a step that the address names, and follows one that was renamed. */
function Whereabouts({ overview, route }: { overview: Overview; route: Route }): JSX.Element {
  const pipeline = overview.pipelines.find(({ name }) => name === route.pipeline);
  const isAbsent = route.step !== undefined && !pipeline?.steps.some(({ name }) => name === route.step);
  const heir = isAbsent ? pipeline?.steps.find(({ was }) => was === route.step) : undefined;
  useEffect(() => {
    if (heir !== undefined) location.replace(hrefOf({ ...route, step: heir.name, was: route.step }));
  }, [heir?.name]);
  const isRenamed = pipeline?.steps.some(({ name, was }) => name === route.step && was === route.was);
  const text =
    route.pipeline !== undefined && pipeline === undefined
      ? `There is no pipeline "${route.pipeline}" here.`
      : isAbsent && heir === undefined
        ? `There is no step "${route.step}"${pipeline ? ` in "${pipeline.name}"` : ""}. ${overview.environment ? "An environment shows only the steps that have tables of their own." : "It may have been removed, or renamed."}`
        : isRenamed && `"${route.was}" has been renamed "${route.step}".`;
  return (
    <div class="notices">
      <Notice tone="warn">{text}</Notice>
    </div>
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
    if (route.view === "graph") return <GraphPage overview={overview} route={route} ask={ask} />;
    if (route.view === "history") return <HistoryPage pipelines={pipelines} route={route} ask={ask} />;
    if (route.view === "matrix")
      return (
        <main>
          <h1>Matrix</h1>
          <JobList jobs={overview.jobs} pipelines={pipelines} />
          <Matrix pipelines={pipelines} route={route} />
        </main>
      );
    if (pipeline === undefined) return <AllPipelines overview={overview} ask={ask} />;
    const props = { pipeline, overview, route, ask };
    return route.view === "step" && step ? (
      <StepPage key={`${pipeline.name}.${step.name}`} {...props} step={step} />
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
      {pipeline && step && (route.start ?? route.day) && (
        <Panel pipeline={pipeline} step={step} route={route} ask={ask} />
      )}
      {asked && subject && <ActionDialog pipeline={subject} initial={asked.request} close={close} />}
    </div>
  );
}

function App(): JSX.Element {
  const polled = useOverview();
  const { overview, error, refresh } = polled;
  const given = useRoute();
  const sole = overview?.pipelines.length === 1 && location.hash === "" ? overview.pipelines[0]?.name : undefined;
  const route = { ...given, pipeline: given.pipeline ?? sole };
  const [chosenZone, setZone] = useState(localStorage.getItem("zone"));
  const zones = zonesOf(overview?.pipelines ?? []);
  const zone = zones.find((each) => each === chosenZone) ?? zones[0];
  const chooseZone = (name: string): void => {
    localStorage.setItem("zone", name);
    setZone(name);
  };
  useEffect(() => {
    document.title = route.pipeline === undefined ? "Daybook" : `${route.pipeline} · Daybook`;
  }, [route.pipeline]);
  const isLocked = error?.status === 401;
  return (
    <PageZone.Provider value={zone}>
      <nav class="top">
        <a href="#all" class="brand">
          <img src="icon.svg" alt="" width="18" height="18" /> Daybook
        </a>
        {overview?.environment && <span class="badge outdated">environment {overview.environment}</span>}
        {overview?.pipelines.map(({ name }) => (
          <a
            key={name}
            href={hrefOf({ pipeline: name })}
            aria-current={name === route.pipeline && (route.view ?? "step") === "step"}
          >
            {name}
          </a>
        ))}
        <span class="views">
          {(Object.keys(VIEWS) as (keyof typeof VIEWS)[]).map((view) => (
            <a key={view} href={hrefOf({ view })} aria-current={route.view === view}>
              {VIEWS[view]}
            </a>
          ))}
          <label class="quiet">
            Times in{" "}
            <select value={zone} onChange={(event): void => chooseZone(event.currentTarget.value)}>
              {zones.map((name) => (
                <option key={name}>{name}</option>
              ))}
            </select>
          </label>
        </span>
      </nav>
      {isLocked ? <TokenForm refresh={refresh} isWrong={error.hadToken} /> : <Notices polled={polled} />}
      {overview && !isLocked && (
        <div class={doubtsOf(polled).length > 0 ? "doubtful" : ""}>
          <Whereabouts overview={overview} route={route} />
          <View overview={overview} route={route} refresh={refresh} />
        </div>
      )}
    </PageZone.Provider>
  );
}

render(<App />, document.body);
