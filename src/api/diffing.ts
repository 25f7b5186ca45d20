import { listOf } from "../collections.ts";
import { foreseeingRenames } from "../engine/prepare/renames.ts";
import { suspectedRenames } from "../engine/report/orphans.ts";
import { present, refusal } from "../errors.ts";
import { diffAgainst } from "../proof/diff/against.ts";
import { previewEdits } from "../proof/diff/preview.ts";
import type { DiffReport } from "../proof/diff/report.ts";
import { deploy } from "../tables/deployment.ts";
import type { DiffOptions } from "./options.ts";
import { forEachDeployment, settingsFor, stepsNamed, type Workspace } from "./workspace.ts";

export async function diff(workspace: Workspace, options: DiffOptions): Promise<DiffReport> {
  const against = listOf(options.against);
  if (against.length > 0 && (options.from ?? options.to ?? options.keep) !== undefined)
    throw refusal("bad_option", "--against compares whole tables as they are, so it takes no --from, --to or --keep.");
  // Stores of its own, which a scheduler's commits do not change under it.
  const deployments = await forEachDeployment(workspace, options, async ({ pipeline, warehouse, clock }) => {
    const deployment = await foreseeingRenames(deploy(pipeline, warehouse, clock));
    await warehouse.use({ write: false, signal: options.signal }, (connection) => deployment.store.refresh(connection));
    return deployment;
  });
  if (against.length > 0) return diffAgainst(deployments, against, stepsNamed(workspace, options));
  const { from, to, step, signal } = options;
  const requests = new Map(
    workspace.pipelines.map((pipeline) => [
      pipeline.name,
      settingsFor(workspace, pipeline, { from, to, step, signal }),
    ]),
  );
  const [first, ...others] = deployments;
  const report = await previewEdits([present(first, "a pipeline"), ...others], {
    requests,
    keeps: options.keep === true,
  });
  const renames = deployments.flatMap(({ pipeline, store }) => suspectedRenames(pipeline, store.ledger));
  return { ...report, notes: [...renames.map(({ message }) => message), ...report.notes] };
}
