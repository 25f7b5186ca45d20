import type { Workspace } from "../../api/workspace.ts";
import { groupBy } from "../../collections.ts";
import { refusal } from "../../errors.ts";
import { type AttemptGroup, attemptGroups } from "../../ledger/attempt-groups.ts";
import { PipelineRows } from "../../ledger/pipeline-rows.ts";
import { ALL_TIME, formatInstant, OPENING_MS } from "../../time/interval.ts";
import { resolveRange } from "../../time/range.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import type { History, JobView, PastRun } from "./shapes.ts";

const PAGE_SIZE = 50;
/** Of one run's failures, this many are read, and this many different errors are given. */
const MOST_FAILURES = 1000;
const MOST_ERRORS = 20;
const MAX_SEARCH_LENGTH = 200;

const startOf = (startMs: number): string | null => (startMs === OPENING_MS ? null : formatInstant(startMs));

const isDay = (text: string): boolean =>
  /^\d{4}-\d\d-\d\d$/.test(text) && new Date(text).toJSON()?.startsWith(text) === true;

async function errorsOf(
  connection: Connection,
  { pipeline, sample }: AttemptGroup,
  search: string,
): Promise<PastRun["errors"]> {
  if (sample.state !== "failed") return [];
  const secondMs = Math.floor(sample.atMs / 1000) * 1000;
  const attempts = await new PipelineRows(pipeline).attempts(connection, {
    steps: [sample.step],
    range: ALL_TIME,
    states: ["failed"],
    most: MOST_FAILURES,
    ended: { startMs: secondMs, endMs: secondMs + 1000 },
  });
  const errors = [...groupBy(attempts, ({ error = "" }) => error)].map(([message, own]) => ({
    message,
    starts: [...new Set(own.map(({ startMs }) => startMs))].sort((a, b) => a - b).map(startOf),
  }));
  const sought = errors.filter(({ message }) => message.toLowerCase().includes(search.toLowerCase()));
  return (sought.length > 0 ? sought : errors).slice(0, MOST_ERRORS);
}

/** The work of every pipeline, a page at a time. It comes from the ledger, so it outlasts a restart. */
export async function historyOf(
  { warehouse, pipelines }: Workspace,
  jobs: readonly JobView[],
  { page = "1", search = "", failed }: Readonly<Record<string, string | undefined>>,
): Promise<History> {
  if (!/^[1-9]\d{0,5}$/.test(page)) throw refusal("bad_request", "`page` must be a whole number, from 1.");
  if (search.length > MAX_SEARCH_LENGTH)
    throw refusal("bad_request", `A search may have at most ${MAX_SEARCH_LENGTH} characters.`);
  const text = search.trim();
  return warehouse.use({ write: false }, async (connection) => {
    const groups = await attemptGroups(connection, {
      pipelines: pipelines.map(({ name }) => name),
      states: failed === "true" ? ["failed"] : ["done", "failed"],
      text,
      days: (isDay(text) ? pipelines : [])
        .flatMap(({ steps }) => [...steps.values()])
        .map(({ id, grid }) => [id, resolveRange({ from: text, to: text }, grid.zone)]),
      offset: (Number(page) - 1) * PAGE_SIZE,
      most: PAGE_SIZE + 1,
    });
    const runs: PastRun[] = [];
    for (const group of groups.slice(0, PAGE_SIZE)) {
      const { step, state, atMs, tookMs } = group.sample;
      const errors = await errorsOf(connection, group, text);
      runs.push({
        pipeline: group.pipeline,
        step,
        state: state === "failed" ? "failed" : "done",
        at: formatInstant(atMs),
        seconds: tookMs / 1000,
        intervals: group.count,
        first: startOf(group.firstMs),
        start: startOf(group.lastMs),
        errors,
      });
    }
    const isSought = ({ pipeline, request, state, error }: JobView): boolean =>
      (failed !== "true" || state === "failed") &&
      `${pipeline}.${request.step ?? ""} ${error ?? ""}`.toLowerCase().includes(text.toLowerCase());
    return { jobs: jobs.filter(isSought).reverse(), runs, hasMore: groups.length > PAGE_SIZE };
  });
}
