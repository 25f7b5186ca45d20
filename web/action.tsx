import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { groupBy } from "../src/collections.ts";
import type { PlanItem, PlanReport } from "../src/run/report/reports.ts";
import type { JobRequest, JobView, PipelineSummary } from "../src/server/api/shapes.ts";
import { call, useApi } from "./api.ts";
import { Badge, count, inZone, Notice } from "./parts.tsx";

const TITLES: Record<JobRequest["action"], string> = {
  backfill: "Backfill",
  rerun: "Re-run",
  skip: "Skip",
  "apply-changes": "Apply changes",
};

function Plan({ work, zone }: { work: readonly PlanItem[]; zone: string }): JSX.Element {
  const when = (item: PlanItem | undefined): string =>
    item?.start ? inZone(item.start, zone) : item?.end ? "before the start" : "whole table";
  return (
    <ul class="plan">
      {work.length === 0 && <li class="quiet">There is nothing to do.</li>}
      {[...groupBy(work, ({ step, state }) => `${step} ${state}`)].map(
        ([key, [first, ...rest]]) =>
          first && (
            <li key={key}>
              <Badge state={first.state} /> <b>{first.step}</b> {when(first)}
              {rest.length > 0 && ` to ${when(rest.at(-1))} (${count(rest.length + 1, "interval")})`}
              <div class="quiet">{first.reason}</div>
            </li>
          ),
      )}
    </ul>
  );
}

/** Shows an action's plan, and starts it only when that is confirmed. */
export function ActionDialog({
  pipeline,
  initial,
  close,
}: {
  pipeline: PipelineSummary;
  initial: JobRequest;
  close: () => void;
}): JSX.Element {
  const [request, setRequest] = useState(initial);
  const [reason, setReason] = useState("");
  const [fault, setFault] = useState<string>();
  const dialog = useRef<HTMLDialogElement>(null);
  useEffect(() => dialog.current?.showModal(), []);
  const { data, error } = useApi<PlanReport>(`pipelines/${pipeline.name}/plan`, undefined, request);
  const submit = (event: Event): void => {
    event.preventDefault();
    call(`pipelines/${pipeline.name}/jobs`, { ...request, reason: reason || undefined }).then(close, (failed: Error) =>
      setFault(failed.message),
    );
  };
  const dateField = (name: "from" | "to", label: string): JSX.Element => (
    <label>
      {label}{" "}
      <input
        type="date"
        required
        value={request[name]}
        onChange={(event): void => setRequest({ ...request, [name]: event.currentTarget.value })}
      />
    </label>
  );
  return (
    <dialog ref={dialog} onClose={close} aria-label={TITLES[initial.action]}>
      <form onSubmit={submit}>
        <h2>
          {TITLES[initial.action]} {initial.step ?? pipeline.name}
        </h2>
        {initial.action === "backfill" && (
          <p class="fields">
            {dateField("from", "From")}
            {dateField("to", "To")}
            <label>
              <input
                type="checkbox"
                onChange={(event): void =>
                  setRequest({ ...request, action: event.currentTarget.checked ? "rerun" : "backfill" })
                }
              />{" "}
              Those that are done too
            </label>
          </p>
        )}
        {initial.action === "skip" && (
          <p class="fields">
            <label>
              Why will it never come?{" "}
              <input required value={reason} onInput={(event): void => setReason(event.currentTarget.value)} />
            </label>
          </p>
        )}
        <h4>The plan</h4>
        {data ? <Plan work={data.work} zone={pipeline.timezone} /> : !error && <p class="quiet">Working it out…</p>}
        <Notice>{fault ?? error?.message}</Notice>
        <p class="buttons">
          <button type="submit" class="primary" disabled={!data?.work.length}>
            Start
          </button>
          <button type="button" onClick={close}>
            Close
          </button>
        </p>
      </form>
    </dialog>
  );
}

/** The jobs that are running, and the last one to have ended. */
export function JobList({ jobs }: { jobs: readonly JobView[] }): JSX.Element {
  const shown = jobs.filter((job) => job.state === "running" || job === jobs.at(-1));
  return (
    <div role="status">
      {shown.map(({ id, request, state, done, total, error }) => (
        <p key={id} class="job">
          <Badge state={state === "cancelled" ? "skipped" : state}>{`${TITLES[request.action]}: ${state}`}</Badge>
          {state === "running" && <progress {...(total > 0 ? { value: done, max: total } : {})} />}
          <span class="quiet">{error ?? (total > 0 && `${count(done)} of ${count(total, "interval")}`)}</span>
          {state === "running" && (
            <button type="button" onClick={(): void => void call(`jobs/${id}/cancel`, {})}>
              Cancel
            </button>
          )}
        </p>
      ))}
    </div>
  );
}
