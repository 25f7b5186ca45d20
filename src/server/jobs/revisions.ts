// An action carries the revision that was previewed. It begins with the version of the pipeline's files. For an action that
// gives rows up it names the plan too, since other data may put other rows at stake.

import type { PlanItem } from "../../engine/report/reports.ts";
import { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { refusal } from "../../errors.ts";
import { shortHash } from "../../hash.ts";
import { rangeFor } from "../../plan/ranges.ts";
import { withAncestors } from "../../project/graph.ts";
import type { PipelineLoop } from "../../runners/serve/pipeline-loop.ts";
import type { JobRequest } from "../api/shapes.ts";

const OF_PLAN = ".plan-";

/** What a step and its inputs have loaded, and the files that they would load now. A plan's reasons may date from an earlier attempt. */
async function inputsOf({ deployment }: PipelineLoop, request: JobRequest): Promise<unknown[]> {
  const { pipeline } = deployment;
  const asked = [...pipeline.steps.values()].filter(({ name }) => name === (request.step ?? name));
  const [snapshot, range] = [new LiveSnapshot(deployment), rangeFor(pipeline, request)];
  const steps = [...withAncestors(pipeline, asked)];
  await snapshot.refresh();
  await snapshot.finder.listAll(range, steps);
  return steps.map((step) =>
    snapshot
      .planner()
      .indexesOf(step, range)
      .map((index) => {
        const { entry, input } = snapshot.planner().cell(step, index) ?? {};
        return [entry?.built?.digest, input?.files.map(({ name, stamp }) => [name, stamp])];
      }),
  );
}

export async function revisionOf(loop: PipelineLoop, request: JobRequest, work: readonly PlanItem[]): Promise<string> {
  if (!request.allowLoss && request.action !== "skip") return loop.revision;
  const inputs = request.allowLoss ? await inputsOf(loop, request) : [];
  return loop.loadId + OF_PLAN + shortHash(JSON.stringify([work, inputs]));
}

export function isCurrent({ loadId }: PipelineLoop, revision: string | undefined): boolean {
  return revision === undefined || revision.split(".")[0] === loadId;
}

export function demandUnedited(loop: PipelineLoop, revision: string | undefined): void {
  if (!isCurrent(loop, revision))
    throw refusal(
      "edited",
      "The pipeline's files were loaded again after this was previewed, so nothing was done.",
      "Preview it again.",
    );
}

/** `revisionNow` plans the action again. */
export async function demandSamePlan(revision: string | undefined, revisionNow: () => Promise<string>): Promise<void> {
  if (revision?.includes(OF_PLAN) && revision !== (await revisionNow()))
    throw refusal("edited", "The data changed after this was previewed, so nothing was done.", "Preview it again.");
}
