import { logs } from "../../api/reading.ts";
import type { Workspace } from "../../api/workspace.ts";
import { groupBy } from "../../collections.ts";
import type { History, JobView, PastRun } from "./shapes.ts";

const MOST_ATTEMPTS = 5000;
const MOST_RUNS = 200;

/** The latest work of every pipeline. It comes from the ledger, so it outlasts a restart. */
export async function historyOf(workspace: Workspace, jobs: readonly JobView[]): Promise<History> {
  const { attempts } = await logs(workspace, { limit: MOST_ATTEMPTS });
  const together = groupBy(
    attempts.toReversed(),
    ({ pipeline, step, state, at }) => `${pipeline} ${step} ${state} ${at.slice(0, 19)}`,
  );
  const runs = [...together.values()].slice(0, MOST_RUNS).flatMap(([latest, ...others]): PastRun[] => {
    if (latest === undefined) return [];
    const { pipeline, step, state, at, seconds, start, error } = latest;
    return [{ pipeline, step, state, at, seconds, intervals: others.length + 1, start, error }];
  });
  return { jobs: jobs.toReversed(), runs };
}
