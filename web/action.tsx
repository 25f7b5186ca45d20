import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { groupBy } from "../src/collections.ts";
import type { PlanItem } from "../src/engine/report/reports.ts";
import type { DiffReport } from "../src/proof/diff/report.ts";
import { linesOf } from "../src/proof/diff/wording.ts";
import type { JobPlan, JobRequest, PipelineSummary } from "../src/server/api/shapes.ts";
import { call, useApi } from "./api.ts";
import { Badge, count, inPageWords, Name, Notice } from "./parts.tsx";
import { useTimes } from "./times.ts";

const TITLES: Record<JobRequest["action"], string> = {
  backfill: "Backfill",
  rerun: "Re-run",
  skip: "Skip",
  unskip: "Undo the skip",
  "apply-changes": "Apply changes",
};

export function titleOf({ action, step, allowLoss }: JobRequest): string {
  // The opening interval is run again by a backfill with no range.
  return allowLoss ? "Allow the loss" : TITLES[action === "backfill" && step !== undefined ? "rerun" : action];
}

/** Opens the dialog for an action. */
export type Ask = (pipeline: string, request: JobRequest) => void;

function Plan({ work, pipeline }: { work: readonly PlanItem[]; pipeline: PipelineSummary }): JSX.Element {
  const times = useTimes();
  const when = ({ step, start }: PlanItem, last: PlanItem | undefined): string =>
    times.interval(
      pipeline.steps.find(({ name }) => name === step),
      start,
      last?.start,
    );
  return (
    <ul class="plan">
      {work.length === 0 && <li class="quiet">There is nothing to do.</li>}
      {[...groupBy(work, ({ step, state }) => `${step} ${state}`)].map(
        ([key, [first, ...rest]]) =>
          first && (
            <li key={key}>
              <Badge state={first.state} /> <b>{first.step}</b> {when(first, rest.at(-1))}
              {rest.length > 0 && `, ${count(rest.length + 1, "interval")}`}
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
  const times = useTimes();
  return (
    <>
      <h4>What would change</h4>
      {!data && <p class="quiet">{error ? inPageWords(error.message) : "Building it in scratch…"}</p>}
      <ul class="plan">
        {data?.steps.length === 0 && <li class="quiet">No edit gives a table other rows.</li>}
        {data?.notes.map((note) => (
          <li key={note} class="quiet">
            {inPageWords(note)}
          </li>
        ))}
        {data?.steps.map((step) => {
          const [headline, ...details] = linesOf(step, (start) =>
            times.interval(
              pipeline.steps.find(({ name }) => name === step.step),
              start,
            ),
          );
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
  // What is started must be what was shown, so the dialog holds on to the revision that it opened with.
  const [revision, setRevision] = useState(pipeline.revision);
  const isEdited = revision.split(".")[0] !== pipeline.revision.split(".")[0];
  const previewAgain = (): void => {
    setRevision(pipeline.revision);
    setFault(undefined);
  };
  const [reason, setReason] = useState("");
  const [fault, setFault] = useState<string>();
  const dialog = useRef<HTMLDialogElement>(null);
  const [isSent, setSent] = useState(false);
  useEffect(() => dialog.current?.showModal(), []);
  // The browser's own way to close gives the focus back to what opened it.
  const dismiss = (): void => dialog.current?.close();
  const step = pipeline.steps.find(({ name }) => name === initial.step);

  const { data, error } = useApi<JobPlan>(`pipelines/${pipeline.name}/plan`, undefined, { ...request, revision });
  const readers = data?.readers.join(", ");
  const submit = (event: Event): void => {
    event.preventDefault();
    setSent(true);
    call(`pipelines/${pipeline.name}/jobs`, {
      ...request,
      revision: data?.revision,
      reason: reason.trim() || undefined,
    }).then(dismiss, (failed: Error) => {
      setFault(failed.message);
      setSent(false);
    });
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
    <dialog ref={dialog} onClose={close} aria-label={titleOf(initial)}>
      <form onSubmit={submit}>
        <h2>
          {titleOf(initial)}
          {initial.allowLoss && " in"} <Name>{initial.step ?? pipeline.name}</Name>
        </h2>
        {initial.action === "backfill" && initial.step === undefined && (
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
        {initial.action === "rerun" && step?.hasOrigin && !initial.allowLoss && (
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
        <Notice tone="warn">{data?.warnings?.join("\n")}</Notice>
        <Notice tone="warn">
          {initial.allowLoss &&
            (step?.hasOrigin
              ? "If its origin is asked again, all that it then lacks will be given up for good, whatever it lacked before."
              : "The rows that its input no longer has will be given up for good.")}
        </Notice>
        {initial.action === "apply-changes" && !initial.allowLoss && <Effect key={revision} pipeline={pipeline} />}
        <h4>The plan</h4>
        {data ? <Plan work={data.work} pipeline={pipeline} /> : !error && <p class="quiet">Working it out…</p>}
        {readers && !pipeline.paused && <p class="quiet">Then the scheduler runs its readers: {readers}.</p>}
        <Notice tone="warn">
          {readers &&
            pipeline.paused &&
            `The pipeline is paused, so its readers stay pending until it is resumed: ${readers}.`}
        </Notice>
        {isEdited ? (
          <Notice>
            The pipeline has been edited since this preview.{" "}
            <button type="button" onClick={previewAgain}>
              Preview again
            </button>
          </Notice>
        ) : (
          <Notice>{inPageWords(fault ?? error?.message ?? "")}</Notice>
        )}
        <p class="buttons">
          <button
            type="submit"
            class="primary"
            disabled={
              isSent ||
              isEdited ||
              !(data?.work.length || (data && (initial.allowLoss || initial.action === "apply-changes"))) ||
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
