import { sum } from "../collections.ts";
import { DaybookError, explain } from "../errors.ts";
import { rangeFor, startNamed } from "../plan/ranges.ts";
import type { Source } from "../project/project.ts";
import type { Pipeline } from "../project/step.ts";
import { audit as auditRange } from "../proof/audit/audit.ts";
import type { AuditReport } from "../proof/audit/report.ts";
import type { Finding } from "../proof/lint/finding.ts";
import { TOLERANCE } from "../proof/verify/compare.ts";
import { SCENARIO_NAMES } from "../proof/verify/scenarios.ts";
import { type VerifyReport, verify as verifyRange } from "../proof/verify/verify.ts";
import { LiveSnapshot } from "../run/snapshot/snapshot.ts";
import { type Bounds, boundsOf } from "../time/interval.ts";
import {
  type AuditOptions,
  demandGiven,
  demandOneOf,
  demandWhole,
  type OpenOptions,
  type VerifyOptions,
} from "./options.ts";
import { forEachDeployment, lintAll, projectFrom, type Workspace } from "./workspace.ts";

const WINDOWS_SHOWN = 3;

export interface CheckReport {
  /** False if any finding is an error. */
  readonly ok: boolean;
  readonly findings: readonly Finding[];
  /** Each pipeline's next windows, or its last if it has ended. */
  readonly windows: readonly (Bounds & { readonly pipeline: string; readonly seconds: number })[];
}

export async function audit(workspace: Workspace, options: AuditOptions): Promise<AuditReport> {
  const reports = await forEachDeployment(workspace, options, (deployment) =>
    auditRange(new LiveSnapshot(deployment), rangeFor(deployment.pipeline, options), options.signal),
  );
  return {
    ok: reports.every(({ ok }) => ok),
    steps: reports.flatMap(({ steps }) => steps),
    missing: reports.flatMap(({ missing }) => missing),
    problems: reports.flatMap(({ problems }) => problems),
    lateness: reports.flatMap(({ lateness }) => lateness),
    notes: reports.flatMap(({ notes }) => notes),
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

function nextWindows({ name, grid }: Pipeline, nowMs: number): CheckReport["windows"] {
  const next = grid.countEndedBy(nowMs);
  const first = grid.at(next).startMs < grid.limitMs ? next : Math.max(0, next - WINDOWS_SHOWN);
  const windows = Array.from({ length: WINDOWS_SHOWN }, (_, at) => grid.at(first + at)).filter(
    ({ startMs }) => startMs < grid.limitMs,
  );
  return windows.map((window) => ({
    pipeline: name,
    ...boundsOf(window),
    seconds: (window.endMs - window.startMs) / 1000,
  }));
}

/** Loads and lints pipelines. What other commands would refuse is a finding here. */
export async function check(source: Source, options: OpenOptions): Promise<CheckReport> {
  try {
    const project = await projectFrom(source, options);
    const findings = await lintAll(project, options, true);
    const windows = project.pipelines.flatMap((pipeline) => nextWindows(pipeline, project.clock()));
    return { ok: findings.every(({ severity }) => severity !== "error"), findings, windows };
  } catch (error) {
    if (!(error instanceof DaybookError) || error.code === "no_pipeline") throw error;
    const [prefix = "", pipeline = null, step = null] =
      /^Pipeline "([^"]+)"(?:, step "([^"]+)")?:? /.exec(error.message) ?? [];
    const finding: Finding = {
      pipeline,
      step,
      rule: error.code,
      severity: "error",
      place: "definition",
      message: explain(error).slice(prefix.length),
    };
    return { ok: false, findings: [finding], windows: [] };
  }
}
