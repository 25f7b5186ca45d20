import { suspectedRenames } from "../engine/report/orphans.ts";
import { DaybookError, explain, FatalError } from "../errors.ts";
import { isForwardOnly } from "../plan/own-state.ts";
import { nameIn } from "../project/graph.ts";
import type { Project } from "../project/project.ts";
import type { Pipeline } from "../project/step.ts";
import type { Finding } from "../proof/lint/finding.ts";
import { canBeSilenced } from "../proof/lint/lint.ts";
import type { InputReach } from "../proof/narrowing.ts";
import { redact } from "../secrets.ts";
import { listSome } from "../text.ts";
import { type Bounds, boundsOf } from "../time/interval.ts";
import { bindAll } from "./binding.ts";
import type { OpenOptions } from "./options.ts";
import { lintAll, workspaceOf } from "./workspace.ts";

export interface CheckReport {
  /** False if any finding is an error. */
  readonly ok: boolean;
  readonly findings: readonly Finding[];
  /** What could not be checked. */
  readonly notes: readonly string[];
  /** For each input of each table in plain SQL, what a change to it redoes. */
  readonly inputs?: readonly InputReach[];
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

/** What only the warehouse's engine and ledger can tell. Without them, the rest of the check still stands. */
async function againstWarehouse(
  project: Project,
  options: OpenOptions,
): Promise<Pick<CheckReport, "findings" | "notes" | "inputs">> {
  const workspace = await workspaceOf(project, { ...options, temporal: undefined, env: undefined });
  try {
    const { unbound, notes, unchecked, inputs } = await bindAll(workspace, isForwardOnly, true);
    const renamed = workspace.deployments.flatMap(({ pipeline, store }) =>
      suspectedRenames(pipeline, store.ledger).map(
        ({ step, message }): Finding => ({
          pipeline: pipeline.name,
          step: step.name,
          rule: "renamed",
          severity: "warning",
          place: "definition",
          message,
        }),
      ),
    );
    const names = listSome([...new Set(unchecked.map(({ id }) => `"${nameIn(project.pipelines[0].name, id)}"`))]);
    const note = `The SQL of ${names} was not bound, as the columns of what it reads are not known yet.`;
    return {
      findings: [...unbound.map(({ finding }) => finding), ...renamed],
      notes: unchecked.length === 0 ? [...notes] : [...notes, note],
      inputs,
    };
  } catch (error) {
    if (!(error instanceof FatalError)) throw error;
    return { findings: [], notes: [`No SQL was bound, as the warehouse cannot be read: ${redact(error.message)}`] };
  } finally {
    await workspace.warehouse.close();
  }
}

/** Loads, lints and binds pipelines. What other commands would refuse is a finding here. */
export async function checkProject(load: () => Promise<Project>, options: OpenOptions): Promise<CheckReport> {
  try {
    const project = await load();
    const linted = lintAll(project, options, true);
    const bound = linted.some((finding) => finding.severity === "error" && !canBeSilenced(finding))
      ? { findings: [], notes: [] }
      : await againstWarehouse(project, options);
    const findings = [...linted, ...bound.findings];
    const windows = project.pipelines.flatMap((pipeline) => nextWindows(pipeline, project.clock()));
    return { ok: findings.every(({ severity }) => severity !== "error"), ...bound, findings, windows };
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
    return { ok: false, findings: [finding], notes: [], windows: [] };
  }
}
