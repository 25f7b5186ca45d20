import { sum } from "../collections.ts";
import { TOLERANCE } from "../drivers/row-difference.ts";
import { foreseeingRenames } from "../engine/prepare/renames.ts";
import { LiveSnapshot } from "../engine/snapshot/snapshot.ts";
import { rangeFor, startNamed } from "../plan/ranges.ts";
import { audit as auditRange } from "../proof/audit/audit.ts";
import { withUnsaved } from "../proof/audit/origins.ts";
import { withRecomputed } from "../proof/audit/recompute.ts";
import type { AuditReport } from "../proof/audit/report.ts";
import { describeUnclaimed, unclaimedFiles } from "../proof/audit/unclaimed.ts";
import { SCENARIO_NAMES } from "../proof/verify/scenarios.ts";
import { type VerifyReport, verify as verifyRange } from "../proof/verify/verify.ts";
import { demandEnvironment, describeEnvironment, entered } from "./environments.ts";
import { type AuditOptions, demandGiven, demandOneOf, demandWhole, type VerifyOptions } from "./options.ts";
import { forEachDeployment, type Workspace } from "./workspace.ts";

export async function audit(opened: Workspace, options: AuditOptions): Promise<AuditReport> {
  if (opened.environment) await demandEnvironment(opened.environment.base, opened.environment.name);
  const workspace = await entered(opened, { write: false, signal: options.signal });
  const everyStep = [...new Set(workspace.pipelines.flatMap(({ graph }) => [...graph.values()]))];
  const reports = await forEachDeployment(workspace, options, async (deployment) => {
    const snapshot = new LiveSnapshot(await foreseeingRenames(deployment));
    const range = rangeFor(deployment.pipeline, options);
    const saved = await auditRange(snapshot, range, options.signal);
    const asked = options.origin ? await withUnsaved(saved, snapshot, range, options.signal) : saved;
    const report = options.recompute ? await withRecomputed(asked, snapshot, options.signal) : asked;
    const unclaimed = await unclaimedFiles(snapshot, everyStep);
    return { ...report, unclaimed, notes: [...report.notes, ...describeUnclaimed(unclaimed)] };
  });
  return {
    ok: reports.every(({ ok }) => ok),
    steps: reports.flatMap(({ steps }) => steps),
    missing: reports.flatMap(({ missing }) => missing),
    problems: reports.flatMap(({ problems }) => problems),
    unclaimed: reports.flatMap(({ unclaimed }) => unclaimed),
    lateness: reports.flatMap(({ lateness }) => lateness),
    notes: [...describeEnvironment(workspace), ...reports.flatMap(({ notes }) => notes)],
  };
}

export async function verify(workspace: Workspace, options: VerifyOptions): Promise<VerifyReport> {
  demandGiven(options, ["from", "to"]);
  demandWhole("seed", options.seed, 0, 2 ** 32 - 1);
  for (const name of options.scenario ?? []) demandOneOf("scenario", name, SCENARIO_NAMES);
  const reports = await forEachDeployment(workspace, options, (deployment) => {
    const range = rangeFor(deployment.pipeline, options);
    return verifyRange(deployment, {
      range,
      seed: options.seed ?? 1,
      scenarios: options.scenario?.length ? options.scenario : undefined,
      replay: options.replay?.map((name) => startNamed(deployment.pipeline, name, range)),
      shrink: options.shrink !== false,
      findings: workspace.findings.filter((finding) => finding.pipeline === deployment.pipeline.name),
      signal: options.signal,
      onEvent: workspace.onEvent,
    });
  });
  return {
    ok: reports.every(({ ok }) => ok),
    scenarios: reports.flatMap(({ scenarios }) => scenarios),
    rowsCompared: sum(reports, (report) => report.rowsCompared),
    leftOut: reports.flatMap(({ leftOut }) => leftOut),
    tolerance: TOLERANCE,
  };
}
