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

/** Goes through the steps in order, asking the planner for each round of work and spreading it over the workers. */
export async function daybookRun(
  order: WorkOrder,
  stageAt: number = 0,
  earlier: WorkerReport = { notes: [], failures: [] },
): Promise<WorkerReport> {
  let report = earlier;
  const hear = ({ notes, failures }: WorkerReport): void => {
    report = {
      notes: [...new Set([...report.notes, ...notes])].slice(0, MOST_NOTES),
      failures: [...report.failures, ...failures],
    };
  };
  for (let at = stageAt; at < order.stages.length; ) {
    if (workflowInfo().historyLength > MOST_EVENTS) return continueAsNew<typeof daybookRun>(order, at, report);
    const stage = order.stages[at] ?? null;
    const round = await nextRound(order, stage);
    hear(round);
    const queue = [...round.chunks];
    if (queue.length === 0) at++;
    const lane = async (): Promise<void> => {
      for (let chunk = queue.shift(); chunk !== undefined; chunk = queue.shift())
        hear(await carryOut(order, stage ?? "", chunk));
    };
    const lanes = await Promise.allSettled(Array.from({ length: round.atOnce }, lane));
    for (const ended of lanes) if (ended.status === "rejected") throw ended.reason;
  }
  return report;
}
