import type { JSX } from "preact";
import type { JobView } from "../src/server/api/shapes.ts";
import { TITLES } from "./action.tsx";
import { call } from "./api.ts";
import { Badge, clockTime, count, inPageWords, inZone } from "./parts.tsx";

/** How long an ended job stays on its pipeline's page. One whose intervals are still in trouble stays for as long as they are. */
const SHOWN_MS = { well: 60_000, failed: 15 * 60_000 };
const LOOKS = { queued: "waiting", running: "running", done: "done", failed: "failed", cancelled: "skipped" } as const;

function subjectOf({ pipeline, request: { step, from, to } }: JobView, zone: string): string {
  const when = (bound: string): string => (bound.includes("T") ? inZone(bound, zone) : bound);
  const range = from && to ? `, ${from === to ? when(from) : `${when(from)} to ${when(to)}`}` : "";
  return (step ?? `all of ${pipeline}`) + range;
}

export function JobLine({ job, zone }: { job: JobView; zone: string }): JSX.Element {
  const { id, request, state, done, total, error, asked, ended } = job;
  return (
    <div class="job">
      <Badge state={LOOKS[state]}>{`${TITLES[request.action]}: ${state}`}</Badge>
      <b>{subjectOf(job, zone)}</b>
      <time class="quiet">{clockTime(ended ?? asked)}</time>
      {state === "running" && <progress {...(total > 0 ? { value: done, max: total } : {})} />}
      <span class="quiet">
        {error === null ? total > 0 && `${count(done)} of ${count(total, "interval")}` : inPageWords(error)}
      </span>
      {job.mended && <span class="quiet">(since mended)</span>}
      {(state === "running" || state === "queued") && (
        <button type="button" onClick={(): void => void call(`jobs/${id}/cancel`, {})}>
          Cancel
        </button>
      )}
    </div>
  );
}

/** The jobs that are under way, and the last one to have ended while that is news. */
export function JobList({ jobs, zone }: { jobs: readonly JobView[]; zone: string }): JSX.Element {
  const isActive = ({ state }: JobView): boolean => state === "running" || state === "queued";
  const isNews = ({ state, asked, ended, troubles, mended }: JobView): boolean => {
    const ageMs = Date.now() - Date.parse(ended ?? asked);
    return state === "failed" ? !mended && (troubles.length > 0 || ageMs < SHOWN_MS.failed) : ageMs < SHOWN_MS.well;
  };
  const last = jobs
    .filter((job) => !isActive(job))
    .sort((a, b) => Date.parse(a.ended ?? a.asked) - Date.parse(b.ended ?? b.asked))
    .at(-1);
  return (
    <div role="status">
      {jobs
        .filter((job) => isActive(job) || (job === last && isNews(job)))
        .map((job) => (
          <JobLine key={job.id} job={job} zone={zone} />
        ))}
    </div>
  );
}
