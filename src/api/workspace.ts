import { join, resolve } from "node:path";
import { Turns } from "../collections.ts";
import { listOf } from "../pipeline/columns.ts";
import type { Pipeline } from "../pipeline/model.ts";
import { type Finding, lint, refuseErrors } from "../proof/lint/lint.ts";
import { loadProject, type Project, type Source } from "../proof/project.ts";
import { rangeFor } from "../run/ranges.ts";
import type { RunSettings } from "../run/run.ts";
import { demandSteps } from "../run/scope.ts";
import type { Engine } from "../steps/job.ts";
import { isPostgres, warehouseAt } from "../warehouse/connect.ts";
import { LedgerStore } from "../warehouse/ledger-store.ts";
import type { Warehouse } from "../warehouse/warehouse.ts";
import {
  demandOneOf,
  demandWhole,
  durationMs,
  type OpenOptions,
  type PlanOptions,
  type StepFilter,
} from "./options.ts";

/** Pipelines that passed every check, and the warehouse that they use. */
export interface Workspace extends Project {
  readonly engines: readonly Engine[];
  readonly warehouse: Warehouse;
  /** Lint warnings. */
  readonly findings: readonly Finding[];
  readonly onEvent: OpenOptions["onEvent"];
  /** Commands that write go one at a time, since they share the ledger that is held in memory. */
  readonly writes: Turns;
}

/** A pipeline's file gets this very library when it imports "daybook", wherever the file is. */
export async function projectFrom(source: Source, options: OpenOptions): Promise<Project> {
  return loadProject(
    source,
    options,
    typeof source === "string" ? { daybook: { ...(await import("../index.ts")) } } : {},
  );
}

export function locationOf({ pipelines }: Project, options: OpenOptions): string {
  const given = options.warehouse ?? (process.env.DAYBOOK_WAREHOUSE || undefined);
  if (given === undefined) return join(pipelines[0].dir, "warehouse.duckdb");
  return /^\w+:\/\//.test(given) ? given : resolve(given);
}

export async function lintAll(project: Project, options: OpenOptions, isThorough: boolean): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const pipeline of project.pipelines)
    findings.push(...(await lint(pipeline, { isDuckDb: !isPostgres(locationOf(project, options)), isThorough })));
  return findings;
}

export async function openWorkspace(source: Source, options: OpenOptions): Promise<Workspace> {
  const project = await projectFrom(source, options);
  const findings = await lintAll(project, options, false);
  refuseErrors(findings);
  const { onEvent } = options;
  const warehouse = await warehouseAt(locationOf(project, options), {
    lockTimeoutMs: durationMs("lock-timeout", options.lockTimeout ?? "PT2M"),
    adopt: options.adopt === true,
    onWait: (message) => onEvent?.({ type: "note", message }),
  });
  const engines = project.pipelines.map((pipeline) => ({
    pipeline,
    warehouse,
    store: new LedgerStore(pipeline.name),
    clock: project.clock,
  }));
  return { ...project, engines, warehouse, findings, onEvent, writes: new Turns() };
}

export function stepsNamed({ pipelines }: Workspace, { step }: StepFilter): readonly string[] | undefined {
  const names = listOf(step);
  demandSteps(pipelines, names);
  return names.length === 0 ? undefined : names;
}

/** A command's options, checked and resolved for one pipeline. */
export function settingsFor(workspace: Workspace, pipeline: Pipeline, options: PlanOptions): RunSettings {
  demandOneOf("order", options.order, ["oldest", "newest", "random"]);
  demandWhole("seed", options.seed, 0, 2 ** 32 - 1);
  demandWhole("batch", options.batch, 1, 1_000_000);
  demandWhole("concurrency", options.concurrency, 1, 256);
  const { force, refetch, allowLoss, applyChanges, follow, order, seed, batch, concurrency, signal } = options;
  return {
    ...{ force, refetch, allowLoss, applyChanges, follow, order, seed, batch, concurrency, signal },
    range: rangeFor(pipeline, options),
    steps: stepsNamed(workspace, options),
    rebuild: stepsNamed(workspace, { step: options.rebuild }),
    refresh: true,
    onEvent: workspace.onEvent,
  };
}
