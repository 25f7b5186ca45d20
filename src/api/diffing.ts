import { listOf } from "../collections.ts";
import { foreseeingRenames } from "../engine/prepare/renames.ts";
import { suspectedRenames } from "../engine/report/orphans.ts";
import { readBase } from "../environments/borrow.ts";
import { refusal } from "../errors.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { StepId } from "../ledger/step-id.ts";
import { diffAgainst } from "../proof/diff/against.ts";
import { diffBuilt, stepsAsked } from "../proof/diff/built.ts";
import { previewEdits } from "../proof/diff/preview.ts";
import type { DiffReport } from "../proof/diff/report.ts";
import {
  editedFunctions,
  editedGrants,
  forwardOnlyAmong,
  movedTables,
  removedSteps,
  sealedAmong,
  unjudgedOutside,
  unjudgedSources,
} from "../proof/diff/unjudged.ts";
import { deploy } from "../tables/deployment.ts";
import { listSome } from "../text.ts";
import { demandEnvironment, entered, refuseInEnvironment, stepsLeftIn } from "./environments.ts";
import type { DiffOptions } from "./options.ts";
import { forEachDeployment, settingsFor, type Workspace } from "./workspace.ts";

export async function diff(workspace: Workspace, options: DiffOptions): Promise<DiffReport> {
  const { from, to, step, exclude, signal } = options;
  const { pipelines, environment, clock } = workspace;
  const against = listOf(options.against);
  if (against.length > 0) refuseInEnvironment(workspace, "--against", "An environment is compared with its warehouse.");
  if (against.length > 0 && (from ?? to) !== undefined)
    throw refusal("bad_option", "--against compares whole tables as they are, so it takes no --from or --to.");
  const requests = new Map(
    pipelines.map((pipeline) => [pipeline.name, settingsFor(workspace, pipeline, { from, to, step, exclude, signal })]),
  );
  const besideRows = ({ steps }: DiffReport, ledger: Ledger): string[] => [
    ...sealedAmong(steps, ledger),
    ...pipelines.flatMap((pipeline) => [
      ...movedTables(stepsAsked(pipeline, requests), ledger),
      ...editedFunctions(stepsAsked(pipeline, requests), ledger),
      ...editedGrants(pipeline, stepsAsked(pipeline, requests), ledger),
    ]),
  ];
  if (environment !== undefined) {
    await demandEnvironment(environment.base, environment.name);
    const inside = await entered(workspace, { write: false, signal });
    const deployments = await forEachDeployment(inside, options, async (deployment) => deployment);
    const base = await readBase(pipelines[0], environment.base, clock, signal);
    const report = await diffBuilt(deployments, base, requests);
    const left = (await stepsLeftIn(inside)).map((name) => `"${name}"`);
    const asked = pipelines.flatMap((pipeline) => stepsAsked(pipeline, requests));
    const isOwn = (id: StepId): boolean =>
      deployments.some(({ pipeline }) => pipeline.name === id.pipeline && pipeline.steps.has(id.name));
    const notes = [
      ...report.notes,
      ...unjudgedOutside(asked, base.store.ledger),
      ...forwardOnlyAmong(asked, base.store.ledger),
      ...besideRows(report, base.store.ledger),
      ...unjudgedSources(pipelines[0], asked, isOwn),
      ...pipelines.flatMap((pipeline) => removedSteps(pipeline, base.store.ledger)),
    ];
    if (left.length > 0)
      notes.push(
        `The environment has built ${listSome(left, 12)} by another definition than the file and the vars give now. Run it, and compare again.`,
      );
    return { ...report, ok: report.ok && left.length === 0, notes };
  }
  // Stores of its own, which a scheduler's commits do not change under it.
  const deployments = await forEachDeployment(workspace, options, async ({ pipeline, warehouse }) => {
    const deployment = await foreseeingRenames(deploy(pipeline, warehouse, clock));
    await warehouse.use({ write: false, signal }, (connection) => deployment.store.refresh(connection));
    return deployment;
  });
  if (against.length > 0) return diffAgainst(deployments, against, requests);
  const base = await readBase(pipelines[0], workspace.warehouse, clock, signal);
  const report = await previewEdits(deployments, base, requests);
  const renames = deployments.flatMap(({ pipeline, store }) => suspectedRenames(pipeline, store.ledger));
  const removed =
    renames.length > 0 ? [] : deployments.flatMap(({ pipeline, store }) => removedSteps(pipeline, store.ledger));
  const notes = [...renames.map(({ message }) => message), ...report.notes, ...besideRows(report, base.store.ledger)];
  return { ...report, notes: [...notes, ...removed] };
}
