import { sum } from "../../collections.ts";
import { withLifecycle } from "../../engine/lifecycle/foresee.ts";
import { beginRun } from "../../engine/prepare/begin.ts";
import type { PlanItem, PlanReport } from "../../engine/report/reports.ts";
import { Run } from "../../engine/run.ts";
import type { RunSettings } from "../../engine/settings.ts";
import { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { failure } from "../../errors.ts";
import { describeFault } from "../../faults.ts";
import type { Tracking } from "../../ledger/records.ts";
import type { Cell } from "../../plan/planner.ts";
import { weightOf } from "../../plan/request.ts";
import { stepWithId, withAncestors } from "../../project/graph.ts";
import { hasTable, type Step } from "../../project/step.ts";
import { subscribersOf } from "../../reads/subscribers.ts";
import { driveLocally } from "../../runners/local/drive.ts";
import { type Deployment, deploy } from "../../tables/deployment.ts";
import { writerOf } from "../../writers/writer.ts";
import { estimate, planItems } from "./estimate.ts";

/** A rehearsal is for the usual small catch-up. Past this, the plan is an estimate. */
const REHEARSAL = { intervals: 100, bytes: 32 * 1024 * 1024 };

function narrows(tracking: Tracking | undefined): boolean {
  return tracking?.inputs.some(({ why }) => why === undefined) === true;
}

/** The steps whose new rows decide which of a reader's intervals or values are due, if their work is small and has no effect outside. */
function stepsToRehearse(run: Run, cells: readonly [Cell, string][]): Step[] {
  const { pipeline, ledger, rebuilds } = run.snapshot;
  const watched = run.steps.filter((step) =>
    subscribersOf(ledger, step.id).some(
      ({ id, read, tracking, isChecks }) =>
        read.by !== undefined || ledger.records.get(id)?.per !== undefined || (!isChecks && narrows(tracking)),
    ),
  );
  const sent = cells.flatMap(([{ step }]) =>
    "describeDue" in writerOf(step) ? step.reads.map(({ from }) => stepWithId(pipeline, from)) : [],
  );
  const steps = withAncestors(pipeline, [...watched, ...sent.filter((step) => run.steps.includes(step))]);
  const work = cells
    .map(([cell]) => cell)
    .filter((cell) => steps.has(cell.step) && ["pending", "stale"].includes(cell.state));
  const isSmall =
    work.length <= REHEARSAL.intervals && sum(work, (cell) => weightOf(pipeline, ledger, cell)) <= REHEARSAL.bytes;
  const isInside = cells.every(([{ step }]) => !steps.has(step) || (hasTable(step) && step.origin === undefined));
  return work.length > 0 && isSmall && isInside && rebuilds.size === 0 && run.settings.steps === undefined
    ? [...steps]
    : [];
}

const REHEARSAL_MS = 20_000;

class RolledBack extends Error {}

/** Runs `steps` for real, and estimates the rest from what they reopened. */
async function planByRunning(
  deployment: Deployment,
  settings: RunSettings,
  steps: readonly Step[],
  before: readonly PlanItem[],
): Promise<PlanItem[]> {
  const defers = ({ step }: Cell): boolean => !steps.includes(step) || step.origin !== undefined || !hasTable(step);
  const run = await beginRun(
    new LiveSnapshot(deployment, { signal: settings.signal }),
    { ...settings, onEvent: undefined },
    { defers, stopsAtFault: true, isTrial: true },
  );
  await driveLocally([{ run, steps: run.steps }]);
  const failed = run.journal.work.find(({ state }) => state === "failed");
  if (failed !== undefined) throw failure("stopped", `"${failed.step}" fails: ${failed.error}`);
  const rehearsed = run.journal.work
    .filter(({ state }) => state === "done")
    .map(({ pipeline, step, start, end, reason }): PlanItem => {
      const state = before.find((item) => item.step === step && item.start === start)?.state ?? "stale";
      return { pipeline, step, start, end, state, reason };
    });
  const order = run.steps.map(({ name }) => name);
  return [...rehearsed, ...(await planItems(run, await estimate(run, (step) => steps.includes(step))))].sort(
    (a, b) => order.indexOf(a.step) - order.indexOf(b.step),
  );
}

/** Gives `action` a deployment whose writes are all rolled back afterwards. */
async function rehearse<T>(
  { pipeline, warehouse, clock }: Deployment,
  action: (deployment: Deployment) => Promise<T>,
): Promise<T> {
  let result: T | undefined;
  await warehouse
    .use({ write: true, signal: AbortSignal.timeout(REHEARSAL_MS) }, (connection) =>
      connection.transaction(async () => {
        result = await action(deploy(pipeline, { ...warehouse, use: (_, inner) => inner(connection) }, clock));
        throw new RolledBack();
      }),
    )
    .catch((error: unknown) => {
      if (!(error instanceof RolledBack)) throw error;
    });
  return result as T;
}

/**
 * What a run with these settings would do, and why. It leaves the warehouse as it was. Only the rows can tell where late
 * ones belong, so the writes before a `by` reader are made, looked at and rolled back.
 */
export async function forecast(
  deployment: Deployment,
  settings: RunSettings,
  mayRehearse: boolean = true,
): Promise<PlanReport> {
  const run = new Run(new LiveSnapshot(deployment, { signal: settings.signal }), settings);
  await run.snapshot.refresh(run.steps);
  for (const step of run.steps) await run.snapshot.finder.listSelected(run.selection, step);
  return withLifecycle(run, await workOf(run, mayRehearse));
}

async function workOf(run: Run, mayRehearse: boolean): Promise<PlanReport> {
  const {
    settings,
    snapshot: { deployment },
  } = run;
  const cells = await estimate(run);
  const work = await planItems(run, cells);
  const steps = stepsToRehearse(run, cells);
  if (steps.length === 0 || !mayRehearse) return { work };
  try {
    return { work: await rehearse(deployment, (inner) => planByRunning(inner, settings, steps, work)) };
  } catch (error) {
    settings.signal?.throwIfAborted();
    const why = describeFault(error);
    return {
      work,
      warnings: [
        `Late rows in "${deployment.pipeline.name}" may reopen other intervals than these, as its writes could not be tried out: ${why}`,
      ],
    };
  }
}
