import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import type { IntervalDetail, IntervalList, PipelineSummary, StepSummary } from "../src/server/api/shapes.ts";
import { type Ask, titleOf } from "./action.tsx";
import { useApi } from "./api.ts";
import { Badge, count, Fact, inPageWords, Name, Notice, Pending, secondsText } from "./parts.tsx";
import { LookBadge, lookOf } from "./problems.tsx";
import { hrefOf, type Route, withoutInterval } from "./route.ts";
import { hourOf, useTimes } from "./times.ts";

function rowsText({ state, rows, rejected, erased, kept }: IntervalDetail): string {
  if (rows === null) return state === "expired" ? "removed" : "none written";
  const own =
    kept === null
      ? [count(rows)]
      : [`${count(rows - kept.deletes)} delivered`, `${count(kept.rows)} of them in the table now`];
  const others = Object.entries({ rejected, erased }).filter(([, amount]) => amount > 0);
  return [
    ...own,
    ...(kept?.deletes ? [count(kept.deletes, "delete record")] : []),
    ...others.map(([what, amount]) => `${count(amount)} ${what}`),
  ].join(", ");
}

function Facts({ detail, step }: { detail: IntervalDetail; step: StepSummary }): JSX.Element {
  const { start, end, files, redone, keys } = detail;
  const times = useTimes();
  const fileState = ({ isGone, loaded }: IntervalDetail["files"][number]): string =>
    isGone ? "loaded, and since gone" : loaded ? "as recorded" : "not loaded yet";
  return (
    <dl>
      {end !== null && (
        <Fact label={`Covers, in ${times.zone}`}>
          {start === null ? "all" : times.clock(start)} up to {times.clock(end)}
        </Fact>
      )}
      {step.kind === "sync" && <Fact label="Last sent">{redone?.due ?? "nothing"}</Fact>}
      {step.kind !== "sync" && step.makesRows && <Fact label="Rows">{rowsText(detail)}</Fact>}
      {keys && (
        <Fact label="Keys">
          {count(keys.added)} added, {count(keys.changed)} changed, {count(keys.deleted)} deleted
        </Fact>
      )}
      {step.kind !== "sync" && redone && (
        <Fact label="Last write">
          {count(redone.rows, "row")} redone{redone.due && `: ${redone.due}`}
        </Fact>
      )}
      {files.length === 0 && detail.sought && (
        <Fact label="Looked for">
          <code>{detail.sought}</code>
        </Fact>
      )}
      {files.map((file) => (
        <Fact key={file.name} label="File">
          <code>{file.name}</code>{" "}
          <span class="quiet">
            {file.bytes !== null && `${count(file.bytes, "byte")}, `}
            {fileState(file)}
          </span>
        </Fact>
      ))}
    </dl>
  );
}

function Detail({ detail, step, ask }: { detail: IntervalDetail; step: StepSummary; ask: Ask }): JSX.Element {
  const { state, rejects, problems, sealed } = detail;
  const times = useTimes();
  const reasons = problems.map(({ reason, isWarning, kind }) => ({
    reason,
    tone: isWarning || kind === "blocked" ? "warn" : "bad",
  }));
  const isTold =
    reasons.some(({ reason }) => reason === detail.reason) || problems.some(({ kind }) => kind === "drift");
  return (
    <>
      <h3>
        {times.interval(step, detail.start)} <LookBadge look={lookOf({ ...detail, isSealed: sealed !== undefined })} />
      </h3>
      {reasons.map(({ reason, tone }) => (
        <p key={reason} class={`why ${tone}`}>
          {inPageWords(reason)}
        </p>
      ))}
      {!isTold && state !== "done" && <p class={`why ${state}`}>{inPageWords(detail.reason)}</p>}
      {sealed && <p class="quiet">It is sealed: neither new data nor edits change its rows until `daybook reopen`.</p>}
      <p class="buttons">
        {detail.actions.map((request, at) => (
          <button
            key={titleOf(request)}
            type="button"
            class={at === 0 && !request.allowLoss ? "primary" : ""}
            onClick={(): void => ask(detail.pipeline, request)}
          >
            {titleOf(request)}
          </button>
        ))}
      </p>
      <Facts detail={detail} step={step} />
      {rejects.length > 0 && (
        <h4>Rejected rows{rejects.length < detail.rejected && `: the first ${rejects.length}`}</h4>
      )}
      {rejects.length > 0 && (
        <pre>{rejects.map(({ file, line, reason }) => `${file}:${line} ${reason}`).join("\n")}</pre>
      )}
      {detail.writes.length > 0 && <h4>Why it changed</h4>}
      {detail.writes.map(({ at, text }, place) => (
        <p key={`${at} ${detail.writes.length - place}`} class="write">
          <span class="quiet">{times.clock(at)}</span> {text}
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
            no. {attempt}, {times.clock(at)}, {secondsText(seconds)}
          </span>
          {(output || error) && <pre>{[output.trimEnd(), error].filter(Boolean).join("\n")}</pre>}
        </div>
      ))}
    </>
  );
}

/** One day's intervals, and the one that is chosen. */
export function Panel({
  pipeline,
  step,
  route,
  ask,
}: {
  pipeline: PipelineSummary;
  step: StepSummary;
  route: Route;
  ask: Ask;
}): JSX.Element {
  const { day, start } = route;
  const base = `pipelines/${pipeline.name}/steps/${step.name}/intervals`;
  const list = useApi<IntervalList>(day && `${base}?${new URLSearchParams({ from: day, to: day })}`, pipeline.revision);
  const detail = useApi<IntervalDetail>(start && `${base}/${encodeURIComponent(start)}`, pipeline.revision);
  const { zone } = useTimes();
  const closed = hrefOf(withoutInterval(route));
  const panel = useRef<HTMLElement>(null);
  useEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    panel.current?.focus({ preventScroll: true });
    return (): void => opener?.focus({ preventScroll: true });
  }, [step.name, day ?? start]);
  // An action often removes its own button, which would drop the focus to the top of the page.
  useEffect(() => {
    if (document.activeElement === document.body) panel.current?.focus({ preventScroll: true });
  }, [detail.data?.actions.map(titleOf).join(), document.querySelector("dialog") === null]);
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.key === "Escape") location.hash = closed;
  };
  return (
    <aside class="card" ref={panel} tabIndex={-1} onKeyDown={onKeyDown} aria-label="Interval">
      <header>
        <h2>
          <a href={hrefOf({ view: "step", pipeline: pipeline.name, step: step.name })}>
            <Name>{step.name}</Name>
          </a>{" "}
          {day} {day && step.timezone !== zone && `(${step.timezone})`}
        </h2>
        <a href={closed} class="close">
          Close
        </a>
      </header>
      <Notice>{(list.error ?? detail.error)?.message}</Notice>
      <nav class="hours">
        {list.data?.intervals.map((item) => {
          const { tone, sign, label } = lookOf(item);
          return (
            item.start && (
              <a
                key={item.start}
                class={`badge ${tone}`}
                href={hrefOf({ ...route, start: item.start })}
                aria-current={item.start === start}
                title={label}
              >
                {sign} {hourOf(item.start, step.timezone)}
              </a>
            )
          );
        })}
      </nav>
      {detail.data ? (
        <Detail detail={detail.data} step={step} ask={ask} />
      ) : (
        start && !detail.error && <Pending error={undefined} />
      )}
    </aside>
  );
}
