import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { groupBy } from "../src/collections.ts";
import type { PlanItem } from "../src/engine/report/reports.ts";
import type { DiffReport } from "../src/proof/diff/report.ts";
import { linesOf } from "../src/proof/diff/wording.ts";
import type { JobPlan, JobRequest, PipelineSummary } from "../src/server/api/shapes.ts";
import { call, useApi } from "./api.ts";
import { Badge, count, inPageWords, inZone, Notice } from "./parts.tsx";

export const TITLES: Record<JobRequest["action"], string> = {
  backfill: "Backfill",
  rerun: "Re-run",
  skip: "Skip",
  unskip: "Undo the skip",
  "apply-changes": "Apply changes",
};

/** Opens the dialog for an action. */
export type Ask = (pipeline: string, request: JobRequest) => void;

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
              <div class="quiet">{inPageWords(first.reason)}</div>
            </li>
          ),
      )}
    </ul>
  );
}

/** What the edits would do to each table. */
function Effect({ pipeline }: { pipeline: PipelineSummary }): JSX.Element {
  const { data, error } = useApi<DiffReport>(`pipelines/${pipeline.name}/diff`, undefined, {});
  const when = (start: string | null): string =>
    start === null ? "before the start" : inZone(start, pipeline.timezone);
  return (
    <>
      <h4>What would change</h4>
      {!data && <p class="quiet">{error ? inPageWords(error.message) : "Building it in scratch…"}</p>}
      <ul class="plan">
        {data?.steps.length === 0 && <li class="quiet">No table would change.</li>}
        {data?.steps.map((step) => {
          const [headline, ...details] = linesOf(step, when);
          return (
            <li key={step.step}>
              <b>{step.step}</b> <span class={step.error === null ? "" : "alarm"}>{inPageWords(headline)}</span>
              {details.length > 0 && <pre>{details.join("\n")}</pre>}
            </li>
          );
        })}
      </ul>
    </>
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
  const [isSent, setSent] = useState(false);
  useEffect(() => dialog.current?.showModal(), []);
  // The browser's own way to close gives the focus back to what opened it.
  const dismiss = (): void => dialog.current?.close();
  const step = pipeline.steps.find(({ name }) => name === initial.step);

  const { data, error } = useApi<JobPlan>(`pipelines/${pipeline.name}/plan`, undefined, request);
  const readers = data?.readers.join(", ");
  const submit = (event: Event): void => {
    event.preventDefault();
    setSent(true);
    call(`pipelines/${pipeline.name}/jobs`, { ...request, reason: reason.trim() || undefined }).then(
      dismiss,
      (failed: Error) => {
        setFault(failed.message);
        setSent(false);
      },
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
        {initial.action === "rerun" && step?.hasOrigin && (
          <p class="fields">
            {!request.refetch && <span>This loads the extract, where there is one. The origin is not asked.</span>}
            <label>
              <input
                type="checkbox"
                onChange={(event): void => setRequest({ ...request, refetch: event.currentTarget.checked })}
              />{" "}
              Ask the origin again
            </label>
          </p>
        )}
        <Notice tone="warn">{initial.allowLoss && "Rows whose input is gone will be given up for good."}</Notice>
        {initial.action === "apply-changes" && !initial.allowLoss && <Effect pipeline={pipeline} />}
        <h4>The plan</h4>
        {data ? <Plan work={data.work} zone={pipeline.timezone} /> : !error && <p class="quiet">Working it out…</p>}
        {readers && !pipeline.paused && <p class="quiet">Then the scheduler runs its readers: {readers}.</p>}
        <Notice tone="warn">
          {readers &&
            pipeline.paused &&
            `The pipeline is paused, so its readers stay pending until it is resumed: ${readers}.`}
        </Notice>
        <Notice>{inPageWords(fault ?? error?.message ?? "")}</Notice>
        <p class="buttons">
          <button
            type="submit"
            class="primary"
            disabled={
              isSent ||
              !(data?.work.length || (data && initial.allowLoss)) ||
              (initial.action === "skip" && reason.trim() === "")
            }
          >
            Start
          </button>
          <button type="button" onClick={dismiss}>
            Close
          </button>
        </p>
      </form>
    </dialog>
  );
}
