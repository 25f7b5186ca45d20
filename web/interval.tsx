import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import type { StatusItem } from "../src/engine/report/reports.ts";
import type { IntervalDetail, PipelineSummary } from "../src/server/api/shapes.ts";
import { type Ask, TITLES } from "./action.tsx";
import { useApi } from "./api.ts";
import { Badge, count, Fact, inPageWords, inZone, Notice, SIGNS } from "./parts.tsx";
import { hrefOf, type Route, withoutInterval } from "./route.ts";

function Detail({ detail, ask }: { detail: IntervalDetail; ask: Ask }): JSX.Element {
  const { start, end, state, local, files, rejects } = detail;
  const span = (from: string | null, to: string | null): string =>
    to === null ? "all time" : `${from ?? "the beginning"} to ${to}`;
  return (
    <>
      <h3>
        {detail.name} <Badge state={state} />
      </h3>
      {state !== "done" && <p class={`why ${state}`}>{inPageWords(detail.reason)}</p>}
      <p class="buttons">
        {detail.actions.map((request, at) => (
          <button
            key={request.action}
            type="button"
            class={at === 0 ? "primary" : ""}
            onClick={(): void => ask(detail.pipeline, request)}
          >
            {request.action === "backfill" ? "Re-run" : TITLES[request.action]}
          </button>
        ))}
      </p>
      <dl>
        {local.timezone !== "UTC" && <Fact label={local.timezone}>{span(local.start, local.end)}</Fact>}
        <Fact label="UTC">{span(start, end)}</Fact>
        <Fact label="Rows">
          {detail.rows === null ? "none written" : count(detail.rows)}
          {detail.rejected > 0 && `, and ${count(detail.rejected)} rejected`}
        </Fact>
        {files.length === 0 && detail.sought && (
          <Fact label="Looked for">
            <code>{detail.sought}</code>
          </Fact>
        )}
        {files.map(({ name, bytes, loaded }) => (
          <Fact key={name} label="File">
            <code>{name}</code>{" "}
            <span class="quiet">
              {bytes !== null && `${count(bytes, "byte")}, `}
              {loaded ? "as recorded" : "not loaded yet"}
            </span>
          </Fact>
        ))}
      </dl>
      {rejects.length > 0 && (
        <h4>Rejected rows{rejects.length < detail.rejected && `: the first ${rejects.length}`}</h4>
      )}
      {rejects.length > 0 && (
        <pre>{rejects.map(({ file, line, reason }) => `${file}:${line} ${reason}`).join("\n")}</pre>
      )}
      {detail.writes.length > 0 && <h4>Why it changed</h4>}
      {detail.writes.map(({ at, text }, place) => (
        <p key={`${at} ${detail.writes.length - place}`} class="write">
          <span class="quiet">{inZone(at, local.timezone)}</span> {text}
        </p>
      ))}
      {detail.sql && <h4>SQL</h4>}
      {detail.sql && <pre>{detail.sql}</pre>}
      <h4>Attempts</h4>
      {detail.log.length === 0 && <p class="quiet">None is logged.</p>}
      {detail.log.toReversed().map(({ attempt, state: outcome, at, seconds, output, error }) => (
        <div key={`${at} ${attempt}`} class="attempt">
          <Badge state={outcome} />{" "}
          <span class="quiet">
            no. {attempt}, {inZone(at, local.timezone)}, {seconds} s
          </span>
          {(output || error) && <pre>{[output.trimEnd(), error].filter(Boolean).join("\n")}</pre>}
        </div>
      ))}
    </>
  );
}

/** One day's intervals, and the one that is chosen. */
export function Panel({ pipeline, route, ask }: { pipeline: PipelineSummary; route: Route; ask: Ask }): JSX.Element {
  const { step = "", day, start } = route;
  const base = `pipelines/${pipeline.name}/steps/${encodeURIComponent(step)}/intervals`;
  const list = useApi<{ intervals: StatusItem[] }>(
    day && `${base}?${new URLSearchParams({ from: day, to: day })}`,
    pipeline.revision,
  );
  const detail = useApi<IntervalDetail>(start && `${base}/${encodeURIComponent(start)}`, pipeline.revision);
  const zone = pipeline.steps.find(({ name }) => name === step)?.timezone ?? "UTC";
  const closed = hrefOf(withoutInterval(route));
  const panel = useRef<HTMLElement>(null);
  useEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    panel.current?.focus({ preventScroll: true });
    return (): void => opener?.focus({ preventScroll: true });
  }, [step, day ?? start]);
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.key === "Escape") location.hash = closed;
  };
  return (
    <aside class="card" ref={panel} tabIndex={-1} onKeyDown={onKeyDown} aria-label="Interval">
      <header>
        <h2>
          <a href={hrefOf({ view: "step", pipeline: pipeline.name, step })}>{step}</a> {day}
        </h2>
        <a href={closed} class="close">
          Close
        </a>
      </header>
      <Notice>{(list.error ?? detail.error)?.message}</Notice>
      <nav class="hours">
        {list.data?.intervals.map(
          (item) =>
            item.start && (
              <a
                key={item.start}
                class={`badge ${item.state}`}
                href={hrefOf({ ...route, start: item.start })}
                aria-current={item.start === start}
                title={item.state}
              >
                {SIGNS[item.state]} {inZone(item.start, zone).slice(11) || "00:00"}
              </a>
            ),
        )}
      </nav>
      {detail.data && <Detail detail={detail.data} ask={ask} />}
    </aside>
  );
}
