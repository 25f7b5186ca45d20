import { randomInt } from "node:crypto";
import { legsOf } from "../engine/legs.ts";
import { driveLocally } from "../engine/local/drive.ts";
import type { Driven } from "../engine/local/driver.ts";
import { beginRun } from "../engine/prepare/begin.ts";
import { applyRenames } from "../engine/prepare/renames.ts";
import { conclude } from "../engine/report/conclude.ts";
import { suspectedRenames } from "../engine/report/orphans.ts";
import type { RunReport } from "../engine/report/reports.ts";
import type { Run } from "../engine/run.ts";
import type { RunSettings } from "../engine/settings.ts";
import { LiveSnapshot } from "../engine/snapshot/snapshot.ts";
import { demandIntervals, type ResolvedRange } from "../plan/ranges.ts";
import { refuseSharedTables } from "../project/project.ts";
import type { Step } from "../project/step.ts";
import { untrackedReads } from "../proof/lint/tables.ts";
import { formatCount, plural } from "../text.ts";
import { refuseUnbound } from "./binding.ts";
import { type BackfillOptions, demandGiven, type PlanOptions } from "./options.ts";
import { settingsFor, type Workspace } from "./workspace.ts";

export interface BackfillReport extends RunReport {
  readonly ranges: readonly ResolvedRange[];
}

/** Carries out a run that has begun, or some of its steps: here, or on workers. */
export async function drive(
  { temporal }: Workspace,
  run: Run,
  steps: readonly Step[] = run.steps,
  runId?: string,
): Promise<Driven> {
  return temporal === undefined
    ? driveLocally(run, steps)
    : (await import("../runners/temporal/client.ts")).driveOnTemporal(temporal, run, steps, runId);
}

/** Checks every pipeline before any of them writes, and then runs each. */
export async function runAll(
  workspace: Workspace,
  given: PlanOptions,
  notes: readonly string[] = [],
): Promise<RunReport> {
  refuseSharedTables(workspace.pipelines);
  const isUnseeded = given.order === "random" && given.seed === undefined;
  const options = isUnseeded ? { ...given, seed: randomInt(1_000_000) } : given;
  const opening = [
    ...workspace.warnings,
    ...notes,
    ...(isUnseeded ? [`The order is random; --seed ${options.seed} repeats it.`] : []),
  ];
  return workspace.writes.take(async () => {
    const settings = workspace.deployments.map(({ pipeline }) => settingsFor(workspace, pipeline, options));
    if (options.applyChanges) await refuseUnbound(workspace, settings[0]?.steps);
    for (const deployment of workspace.deployments)
      opening.push(...(await applyRenames(deployment, options.allowLoss === true, options.signal)));
    const seen = { signal: options.signal, nowMs: workspace.clock() };
    const policy = { reopened: new Map(), waitMs: workspace.lockTimeoutMs };
    const runs: Run[] = [];
    for (const [at, deployment] of workspace.deployments.entries())
      runs.push(await beginRun(new LiveSnapshot(deployment, seen), settings[at] as RunSettings, policy));
    for (const message of opening) runs[0]?.journal.note(message);
    const ended: [Run, Driven][] = [];
    const workflows: string[] = [];
    for (const { journal, snapshot } of runs) {
      for (const warning of untrackedReads(snapshot.pipeline)) journal.note(warning);
      for (const { message } of suspectedRenames(snapshot.pipeline, snapshot.ledger)) journal.note(message);
    }
    for (const { run, steps, isLast } of legsOf(runs)) {
      // One id for all its workflows, so that each finds what the earlier ones made stale.
      const driven = await drive(workspace, run, steps, workflows[0]);
      if (driven.workflow !== undefined) workflows.push(driven.workflow);
      if (isLast) ended.push([run, driven]);
    }
    // A check of a whole table may read a pipeline that ran after its own.
    const reports: RunReport[] = [];
    for (const [run, driven] of ended) reports.push(await conclude(run, driven));
    return {
      ok: reports.every(({ ok }) => ok),
      work: reports.flatMap(({ work }) => work),
      audit: { ok: reports.every(({ audit }) => audit.ok), steps: reports.flatMap(({ audit }) => audit.steps) },
      ...(workspace.temporal === undefined ? {} : { workflows }),
      notes: reports.flatMap((report) => report.notes),
    };
  });
}

export async function backfill(workspace: Workspace, options: BackfillOptions): Promise<BackfillReport> {
  demandGiven(options, ["from", "to"]);
  const ranges = demandIntervals(workspace.pipelines, options, workspace.clock());
  const notes = ranges.map(({ pipeline, start, end, due, notDue }) => {
    const rest =
      notDue === 0 ? "" : `; ${formatCount(notDue)} more ${notDue === 1 ? "is" : "are"} not due yet, and will not run`;
    return `Backfilling "${pipeline}" over [${start}, ${end}): ${plural(due, "interval")}${rest}.`;
  });
  return { ...(await runAll(workspace, options, notes)), ranges };
}
