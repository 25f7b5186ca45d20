import { logs } from "../../api/reading.ts";
import { standingChecks } from "../../engine/checks/standing.ts";
import type { Step } from "../../project/step.ts";
import type { PipelineLoop } from "../../runners/serve/pipeline-loop.ts";
import { redact } from "../../secrets.ts";
import { boundsOf } from "../../time/interval.ts";
import type { StepDetail } from "./shapes.ts";

const MOST_FOUND = 20;
const MOST_RUNS = 200;

/** What a step is, and how it has been doing. */
export async function stepDetailOf(loop: PipelineLoop, step: Step): Promise<StepDetail> {
  const { attempts } = await logs(
    { ...loop.workspace, deployments: [loop.deployment] },
    { step: step.name, limit: MOST_RUNS },
  );
  const { ledger } = loop.deployment.store;
  const standing = standingChecks(ledger, [step]);
  const failed = loop
    .view()
    .openCellsOf(step)
    .filter(({ state }) => state === "failed");
  const checks = step.checks.map((check) => {
    // A check that fails its interval leaves its rows in that interval's error.
    const lead = `The check "${check.name}" `;
    const failures = failed.flatMap(({ interval, reason }) =>
      reason.startsWith(lead) ? { interval, message: reason.slice(lead.length) } : [],
    );
    const found = [...failures, ...(standing.find((each) => each.check === check)?.found ?? [])]
      .sort((a, b) => b.interval.startMs - a.interval.startMs)
      .slice(0, MOST_FOUND)
      .map(({ interval, message }) => ({ start: boundsOf(interval).start, message }));
    return {
      name: check.name,
      scope: check.scope,
      isWarning: check.isWarning,
      sql: redact(check.template.source),
      found,
    };
  });
  return {
    columns: ledger.records.get(step.id)?.columns ?? [],
    sql: step.sql === undefined ? null : redact(step.sql.template.source).trim(),
    checks,
    runs: attempts.map(({ output: _, ...run }) => run),
  };
}
