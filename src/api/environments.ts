import { rmSync } from "node:fs";
import { dirname } from "node:path";
import { readBase } from "../environments/borrow.ts";
import { followBase } from "../environments/follow.ts";
import { demandingFilesOf, withEditedFiles } from "../environments/inputs.ts";
import { refuseViewsInPlace } from "../environments/queries.ts";
import { demandRecordsOf } from "../environments/records.ts";
import { isEdited, overlaid, refuseTablesInPlace, withReaders } from "../environments/steps.ts";
import { codeOf, refusal } from "../errors.ts";
import { allRecords, LedgerCache } from "../ledger/cache.ts";
import type { StepRecord } from "../ledger/records.ts";
import { StepId } from "../ledger/step-id.ts";
import { nameIn, withAncestors } from "../project/graph.ts";
import type { Step } from "../project/step.ts";
import { sandboxFolderOf } from "../sources/owners/folders.ts";
import { type Deployment, deploy } from "../tables/deployment.ts";
import { listSome, suggest } from "../text.ts";
import type { Access, Warehouse } from "../warehouses/warehouse.ts";
import { demandEnvironmentName } from "./options.ts";
import type { Workspace } from "./workspace.ts";

export interface EnvOptions {
  /** The environment to remove. */
  readonly drop?: string | undefined;
}

export interface EnvReport {
  readonly environments: readonly {
    readonly name: string;
    /** Those that have tables of their own there. It is null if this role may not read it. */
    readonly steps: readonly { readonly pipeline: string; readonly step: string }[] | null;
  }[];
  readonly dropped: string | null;
}

/** A misspelt name would otherwise show the warehouse's own rows. */
export async function demandEnvironment(base: Warehouse, name: string): Promise<void> {
  const known = await base.environments();
  if (known.includes(name)) return;
  throw refusal(
    "unknown_env",
    `${base.label} has no environment "${name}".`,
    `${known.length === 0 ? "" : `${suggest(name, known)} `}\`daybook run --env ${name}\` makes one.`,
  );
}

/** The steps that the file gives tables of their own in any environment. */
export async function ownStepsOver(base: Deployment): Promise<Set<StepId>> {
  const seeds = await withEditedFiles(base);
  return withReaders(base.pipeline, (step) => seeds.has(step.id) || isEdited(step, base.store.ledger));
}

/**
 * The workspace with deployments that have only its environment's own steps, and that know what has changed beneath them. Without
 * `write` they know it in memory alone. `hasMarked` says that some of their work has become stale by that.
 */
export async function entered(workspace: Workspace, access: Access): Promise<Workspace & { hasMarked?: boolean }> {
  const { environment, pipelines, warehouse, clock } = workspace;
  if (environment === undefined || environment.isEntered) return workspace;
  const base = await readBase(pipelines[0], environment.base, clock, access.signal);
  const { ledger } = base.store;
  if (ledger.records.size === 0)
    throw refusal(
      "no_base",
      `An environment overlays a warehouse, and ${environment.base.label} has nothing of these pipelines.`,
      "Name production's with --warehouse or DAYBOOK_WAREHOUSE, or leave out --env.",
    );
  const own = await ownStepsOver(base);
  refuseTablesInPlace(pipelines[0], own);
  await demandRecordsOf(base, own);
  const cache = new LedgerCache();
  const edits = new Set([...pipelines[0].graph.values()].filter((step) => own.has(step.id) && isEdited(step, ledger)));
  const adapt = (step: Step): Step => ({
    ...demandingFilesOf(ledger, step),
    editsBeneath: [...withAncestors(pipelines[0], [step])].filter((each) => edits.has(each)).map(({ id }) => id),
  });
  const deployments = overlaid(pipelines, own, adapt).map((pipeline) => deploy(pipeline, warehouse, clock, cache));
  // Even with nothing edited, there is then an environment to query and to drop.
  if (access.write)
    await warehouse.use(access, (connection) => refuseViewsInPlace(connection, ledger, pipelines[0], own));
  return {
    ...workspace,
    hasMarked: await followBase(deployments, base, access),
    // What is edited in another pipeline, and read here, is this command's work too.
    deployments: deployments.filter(({ pipeline }, at) => at < pipelines.length || pipeline.steps.size > 0),
    environment: { ...environment, isEntered: true },
  };
}

export function ownStepsOf({ deployments }: Workspace): string[] {
  return deployments.flatMap(({ pipeline }) => [...pipeline.steps.keys()]);
}

/** For a workspace that has been entered. */
export function describeEnvironment(workspace: Workspace): string[] {
  const { environment } = workspace;
  if (environment === undefined) return [];
  const steps = workspace.deployments.flatMap(({ pipeline }) => [...pipeline.steps.values()]);
  const own = steps.map(({ id }) => `"${nameIn(workspace.pipelines[0].name, id)}"`);
  const what =
    own.length === 0
      ? "no step is new or edited, so it reads everything"
      : `it has tables of its own for ${listSome(own, 12)}, and reads the rest`;
  return [`In the environment "${environment.name}": ${what} from ${environment.base.label}.`];
}

/** For a command that would change a step. */
export function demandOwn(workspace: Workspace, names: readonly string[]): void {
  const borrowed = workspace.environment && names.find((name) => !ownStepsOf(workspace).includes(name));
  if (borrowed === undefined) return;
  throw refusal(
    "bad_option",
    `"${borrowed}" has no table of its own in the environment, as neither it nor what it reads is edited.`,
    "Change its `version` to give it one, or leave out --env.",
  );
}

export function refuseInEnvironment({ environment }: Workspace, what: string, hint: string): void {
  if (environment !== undefined) throw refusal("bad_option", `${what} cannot be used with --env.`, hint);
}

function builtAmong(records: readonly (readonly [StepId, StepRecord])[]): { pipeline: string; step: string }[] {
  return records
    .filter(([id, { shape, columns }]) => !id.isRebuild && !shape.isBorrowed && columns !== undefined)
    .map(([{ pipeline, name: step }]) => ({ pipeline, step }))
    .sort((a, b) => a.step.localeCompare(b.step));
}

async function stepsIn(base: Warehouse, name: string): Promise<EnvReport["environments"][number]["steps"]> {
  const environment = base.environment(name);
  try {
    return builtAmong(await environment.use({ write: false }, allRecords));
  } catch (error) {
    if (codeOf(error) === "bad_warehouse") return null;
    throw error;
  } finally {
    await environment.close();
  }
}

/** For a workspace that has been entered: the steps with tables there that its next run would give up. */
export async function stepsLeftIn({ warehouse, deployments }: Workspace): Promise<string[]> {
  const built = builtAmong(await warehouse.use({ write: false }, allRecords));
  const isLeft = ({ pipeline: { name, graph } }: Deployment, id: StepId): boolean =>
    name === id.pipeline && (!graph.has(id) || graph.get(id)?.isBorrowed === true);
  return built.flatMap(({ pipeline, step }) =>
    deployments.some((each) => isLeft(each, StepId.of(pipeline, step))) ? step : [],
  );
}

async function drop({ pipelines }: Workspace, base: Warehouse, name: string): Promise<void> {
  demandEnvironmentName(name);
  await demandEnvironment(base, name);
  const environment = base.environment(name);
  try {
    // The folder goes first, so that a new environment of this name cannot find it.
    const folder = await sandboxFolderOf(pipelines[0], "step", environment);
    rmSync(dirname(dirname(folder)), { recursive: true, force: true });
    await environment.drop();
  } finally {
    await environment.close();
  }
}

export async function env(workspace: Workspace, options: EnvOptions): Promise<EnvReport> {
  const base = workspace.environment?.base ?? workspace.warehouse;
  if (options.drop !== undefined) await drop(workspace, base, options.drop);
  const environments: EnvReport["environments"][number][] = [];
  for (const name of await base.environments()) environments.push({ name, steps: await stepsIn(base, name) });
  return { environments, dropped: options.drop ?? null };
}
