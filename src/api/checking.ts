import { DaybookError, explain } from "../errors.ts";
import type { Project } from "../project/project.ts";
import type { Pipeline } from "../project/step.ts";
import type { Finding } from "../proof/lint/finding.ts";
import { type Bounds, boundsOf } from "../time/interval.ts";
import type { OpenOptions } from "./options.ts";
import { lintAll } from "./workspace.ts";

export interface CheckReport {
  /** False if any finding is an error. */
  readonly ok: boolean;
  readonly findings: readonly Finding[];
  /** Each pipeline's next windows, or its last if it has ended. */
  readonly windows: readonly (Bounds & { readonly pipeline: string; readonly seconds: number })[];
}

const WINDOWS_SHOWN = 3;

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
export async function checkProject(load: () => Promise<Project>, options: OpenOptions): Promise<CheckReport> {
  try {
    const project = await load();
    const findings = lintAll(project, options, true);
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
