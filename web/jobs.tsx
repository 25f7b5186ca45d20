import type { JSX } from "preact";
import type { JobView, PipelineSummary } from "../src/server/api/shapes.ts";
import { titleOf } from "./action.tsx";
import { usePost } from "./api.ts";
import { Badge, count, inPageWords, Name } from "./parts.tsx";
import { useTimes } from "./times.ts";

/** How long an ended job stays on its pipeline's page. One whose intervals still have their problem stays for as long as they do. */
const SHOWN_MS = { well: 60_000, failed: 15 * 60_000 };

const LOOKS = { queued: "waiting", running: "running", done: "done", failed: "failed", cancelled: "skipped" } as const;

const isActive = ({ state }: JobView): boolean => state === "running" || state === "queued";

export function JobLine({ job, pipelines }: { job: JobView; pipelines: readonly PipelineSummary[] }): JSX.Element {
  const { id, request, state, done, total, error, asked, ended } = job;
  const { from, to } = request;
  const times = useTimes();
  const cancel = usePost();
  const pipeline = pipelines.find(({ name }) => name === job.pipeline);
  const step = pipeline?.steps.find(({ name, was }) => name === request.step || was === request.step);
  const range =
    from &&
    to &&
    times.range(step ?? { timezone: pipeline?.timezone ?? times.zone, isInDays: false, isWhole: false }, from, to);
  return (
    <div class="job">
      <Badge state={LOOKS[state]}>{`${titleOf(request)}: ${state}`}</Badge>
      <b>
        <Name>{request.step ?? `all of ${job.pipeline}`}</Name>
        {range && `, ${range}`}
      </b>
      <time class="quiet">{times.clock(ended ?? asked)}</time>
      {state === "running" && <progress {...(total > 0 ? { value: done, max: total } : {})} />}
      <span class="quiet">
        {error === null ? total > 0 && `${count(done)} of ${count(total, "interval")}` : inPageWords(error)}
      </span>
      {job.mended && <span class="quiet">(since fixed)</span>}
      {isActive(job) && (
        <button type="button" onClick={(): void => void cancel.post(`jobs/${id}/cancel`)}>
          Cancel
        </button>
      )}
      {isActive(job) && cancel.fault && <span class="alarm">It was not cancelled. {cancel.fault}</span>}
    </div>
  );
}

/** The jobs that are under way, each failure that still stands, and the last one to have ended while that is news. */
export function JobList({
  jobs,
  pipelines,
}: {
  jobs: readonly JobView[];
  pipelines: readonly PipelineSummary[];
}): JSX.Element {
  const endedMs = ({ asked, ended }: JobView): number => Date.parse(ended ?? asked);
  const ended = jobs.filter((job) => !isActive(job)).sort((a, b) => endedMs(a) - endedMs(b));
  const keyOf = ({ pipeline, request }: JobView): string =>
    JSON.stringify([pipeline, request.action, request.step, request.from, request.to]);
  const isNews = (job: JobView): boolean => {
    const ageMs = Date.now() - endedMs(job);
    if (job.state !== "failed") return job === ended.at(-1) && ageMs < SHOWN_MS.well;
    const isRetried = jobs.some((other) => Number(other.id) > Number(job.id) && keyOf(other) === keyOf(job));
    return !job.mended && !isRetried && (job.troubles.length > 0 || ageMs < SHOWN_MS.failed);
  };
  return (
    <div role="status">
      {jobs
        .filter((job) => isActive(job) || isNews(job))
        .map((job) => (
          <JobLine key={job.id} job={job} pipelines={pipelines} />
        ))}
    </div>
  );
}
