import { ActivityCancellationType, continueAsNew, proxyActivities, workflowInfo } from "@temporalio/workflow";
import type { Activities, WorkerReport, WorkOrder } from "./protocol.ts";

/** Past this many events the workflow starts afresh, so that its history stays bounded however long the run. */
const MOST_EVENTS = 1000;
const MOST_NOTES = 50;

// The workers bound the attempts, since only they can tell a refusal, an outage and a takeover apart.
const { nextRound, carryOut } = proxyActivities<Activities>({
  startToCloseTimeout: "7 days",
  heartbeatTimeout: "8 seconds",
  retry: { initialInterval: "500 milliseconds", maximumInterval: "3 seconds" },
  cancellationType: ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
});

/** Throws the first fault only once none is still at work. */
async function allEnded<T>(work: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(work);
  return Promise.all(work);
}

/** Goes through the steps in order, asking the planner for each round of work and spreading it over the workers. */
export async function daybookRun(
  order: WorkOrder,
  earlier: WorkerReport = { notes: [], failures: [] },
): Promise<WorkerReport> {
  let report = earlier;
  const hear = ({ notes, failures }: WorkerReport): void => {
    report = {
      notes: [...new Set([...report.notes, ...notes])].slice(0, MOST_NOTES),
      failures: [...report.failures, ...failures],
    };
  };
  const isLong = (): boolean => workflowInfo().historyLength > MOST_EVENTS;
  /** Says whether it finished the step. */
  const workOn = async (step: string | null): Promise<boolean> => {
    while (!isLong()) {
      const round = await nextRound(order, step);
      hear(round);
      const queue = [...round.chunks];
      if (queue.length === 0) return true;
      const lane = async (): Promise<void> => {
        for (let chunk = queue.shift(); chunk !== undefined; chunk = queue.shift())
          hear(await carryOut(order, step ?? "", chunk));
      };
      await allEnded(Array.from({ length: round.atOnce }, lane));
    }
    return false;
  };
  for (const [at, steps] of order.stages.entries()) {
    const finished = await allEnded(steps.map(workOn));
    const left = steps.filter((_, each) => !finished[each]);
    if (left.length > 0)
      return continueAsNew<typeof daybookRun>({ ...order, stages: [left, ...order.stages.slice(at + 1)] }, report);
  }
  return report;
}
