import { join, resolve } from "node:path";
import { Mutex } from "../collections.ts";
import type { RunSettings } from "../engine/settings.ts";
import { refusal } from "../errors.ts";
import { LedgerCache } from "../ledger/cache.ts";
import { demandIntervals, rangeFor } from "../plan/ranges.ts";
import type { Project } from "../project/project.ts";
import { refuseSharedTables } from "../project/project.ts";
import type { Pipeline } from "../project/step.ts";
import type { Finding } from "../proof/lint/finding.ts";
import { canBeSilenced, lint, refuseErrors } from "../proof/lint/lint.ts";
import { type Deployment, deploy } from "../tables/deployment.ts";
import type { RangeOptions } from "../time/range.ts";
import { isPostgres, lakeUrl, refuseOtherAddress, warehouseAt } from "../warehouses/connect.ts";
import type { Warehouse } from "../warehouses/warehouse.ts";
import {
  demandEnvironmentName,
  demandOneOf,
  demandWhole,
  durationMs,
  type OpenOptions,
  type PlanOptions,
} from "./options.ts";
import { demandSelected, namedIn, selectIn, selectWithInputs } from "./selection.ts";

/** Pipelines that passed every check, and the warehouse that they use. */
export interface Workspace extends Project {
  readonly deployments: readonly Deployment[];
  readonly warehouse: Warehouse;
  /** With `env`, of which `warehouse` is then the overlay. Until `entered`, the deployments know nothing of it. */
  readonly environment: { readonly name: string; readonly base: Warehouse; readonly isEntered?: true } | undefined;
  /** Another handle on the same warehouse. */
  readonly connect: () => Promise<Warehouse>;
  /** How long a command waits for another. */
  readonly lockTimeoutMs: number;
  /** Whether its next run takes over what another warehouse owns. */
  readonly adoption: { isDue: boolean };
  /** What lint found that can be silenced. Its errors stop a run. */
  readonly findings: readonly Finding[];
  readonly onEvent: OpenOptions["onEvent"];
  readonly temporal: string | true | undefined;
  /** Commands that write go one at a time, since they share the ledger that is held in memory. */
  readonly writes: Mutex;
}

/** The warehouse that the options or the environment name, if they do. */
export function namedLocation(options: OpenOptions): string | undefined {
  const given = options.warehouse ?? (process.env.DAYBOOK_WAREHOUSE || undefined);
  if (given !== undefined) refuseOtherAddress(given);
  return given === undefined || /^\w+:\/\//.test(given) ? given : resolve(given);
}

function namedLake({ lake }: OpenOptions): string | undefined {
  return lake ?? (process.env.DAYBOOK_LAKE || undefined);
}

function lockTimeoutMsOf({ lockTimeout = "PT2M" }: OpenOptions): number {
  return durationMs("lock-timeout", lockTimeout);
}

/** The warehouse, or with `env` that environment of it. */
export async function connectTo(
  location: string,
  options: OpenOptions,
): Promise<Pick<Workspace, "warehouse" | "environment">> {
  const { adopt, onEvent, env: name } = options;
  if (name !== undefined) demandEnvironmentName(name);
  const onWait = (message: string): void => onEvent?.({ type: "note", message });
  const given = namedLake(options);
  const lake = given === undefined ? undefined : lakeUrl(given, location);
  const base = await warehouseAt(location, {
    lockTimeoutMs: lockTimeoutMsOf(options),
    adopt: adopt === true,
    lake,
    trino: options.trino ?? (process.env.DAYBOOK_TRINO || undefined),
    onWait,
  });
  if (name === undefined) return { warehouse: base, environment: undefined };
  const overlay = base.environment(name);
  const close = (): Promise<void> => overlay.close().finally(() => base.close());
  return { warehouse: { ...overlay, close }, environment: { name, base } };
}

/** An environment is there to show edits, and to leave all else as it is. */
export function settingsOfEnvironment({ environment }: Workspace): Partial<RunSettings> {
  return environment === undefined ? {} : { applyChanges: true, sideEffects: false };
}

/** A command's options, checked and resolved for one pipeline. */
export function settingsFor(workspace: Workspace, pipeline: Pipeline, options: PlanOptions): RunSettings {
  demandOneOf("order", options.order, ["oldest", "newest", "random"]);
  demandWhole("seed", options.seed, 0, 2 ** 32 - 1);
  demandWhole("batch", options.batch, 1, 1_000_000);
  demandWhole("concurrency", options.concurrency, 1, 256);
  const { detach, force, refetch, applyChanges, follow, order, seed, batch, concurrency, signal } = options;
  demandSelected(workspace.pipelines, options, options.rebuild);
  // In an environment a step shows the edits of its inputs too. What is redone on request is only what is named.
  const select = workspace.environment === undefined || force || refetch ? selectIn : selectWithInputs;
  return {
    ...{ detach, force, refetch, applyChanges, follow, order, seed, batch, concurrency, signal },
    range: rangeFor(pipeline, options),
    ...select(workspace.pipelines, pipeline, options),
    rebuild: selectIn(workspace.pipelines, pipeline, { step: options.rebuild }).steps,
    allowLoss: options.allowLoss ? namedIn(pipeline, options.step, options.rebuild) : undefined,
    refresh: true,
    sideEffects: options.sideEffects,
    onEvent: workspace.onEvent,
    ...settingsOfEnvironment(workspace),
  };
}

export async function forEachDeployment<T>(
  workspace: Workspace,
  range: RangeOptions,
  action: (deployment: Deployment) => Promise<T>,
): Promise<T[]> {
  if ((range.from ?? range.to) !== undefined) demandIntervals(workspace.pipelines, range, workspace.clock());
  const results: T[] = [];
  for (const deployment of workspace.deployments) results.push(await action(deployment));
  return results;
}

function warehouseLocation({ pipelines }: Project, options: OpenOptions): string {
  return namedLocation(options) ?? join(pipelines[0].dir, "warehouse.duckdb");
}

export function lintAll(project: Project, options: OpenOptions, isThorough: boolean): Finding[] {
  const isDuckDb = !isPostgres(warehouseLocation(project, options)) || namedLake(options) !== undefined;
  return project.pipelines.flatMap((pipeline) => lint(pipeline, { isDuckDb, isThorough }));
}

export async function workspaceOf(project: Project, options: OpenOptions): Promise<Workspace> {
  const findings = lintAll(project, options, false);
  refuseErrors(findings.filter((finding) => !canBeSilenced(finding)));
  const { onEvent } = options;
  const temporal = options.temporal || undefined;
  if (temporal !== undefined && !isPostgres(warehouseLocation(project, options))) {
    throw refusal(
      "temporal_needs_postgres",
      "Temporal cannot be used with a DuckDB file: only one process can hold the file, so workers on other machines could not write to it.",
      "Use --warehouse postgres://…, or leave out --temporal.",
    );
  }
  if (options.env !== undefined && (temporal !== undefined || options.adopt))
    throw refusal(
      "bad_option",
      `--${options.adopt ? "adopt" : "temporal"} cannot be used with --env.`,
      "An environment's work is done by the command itself, and it owns nothing outside its tables.",
    );
  const location = warehouseLocation(project, options);
  const { warehouse, environment } = await connectTo(location, options);
  const cache = new LedgerCache();
  const deployments = project.pipelines.map((pipeline) => deploy(pipeline, warehouse, project.clock, cache));
  return {
    ...project,
    deployments,
    warehouse,
    environment,
    connect: async () => (await connectTo(location, options)).warehouse,
    lockTimeoutMs: lockTimeoutMsOf(options),
    adoption: { isDue: options.adopt === true },
    findings,
    onEvent,
    temporal,
    writes: new Mutex(),
  };
}

/** What would give wrong rows stops the commands that load them, and leaves the others to look with. */
export function refuseUnfitToRun({ pipelines, findings }: Workspace): void {
  refuseSharedTables(pipelines);
  refuseErrors(findings);
}
