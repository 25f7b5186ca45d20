import { type JSX, render } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Overview } from "../src/server/api/shapes.ts";
import { rememberToken, useApi } from "./api.ts";
import { AllPipelines } from "./overview.tsx";
import { Notice } from "./parts.tsx";
import { PipelinePage } from "./pipeline.tsx";
import { hrefOf, useRoute } from "./route.ts";

const POLL_MS = 1000;

function TokenForm({ refresh }: { refresh: () => void }): JSX.Element {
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
    </main>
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
          <a key={each.name} href={hrefOf({ pipeline: each.name })} aria-current={each === pipeline}>
            {each.name}
          </a>
        ))}
      </nav>
      {error?.status === 401 ? <TokenForm refresh={refresh} /> : <Notice>{error?.message}</Notice>}
      <Notice tone="warn">
        {data?.loadError && `The last edit does not load, so the version before it runs on. ${data.loadError}`}
      </Notice>
      <Notice>{data && name !== undefined && pipeline === undefined && `There is no pipeline "${name}" here.`}</Notice>
      {data &&
        (pipeline ? (
          <PipelinePage
            key={name}
            pipeline={pipeline}
            overview={data}
            route={{ ...route, pipeline: name }}
            refresh={refresh}
          />
        ) : (
          <AllPipelines {...data} />
        ))}
    </>
  );
}

render(<App />, document.body);
