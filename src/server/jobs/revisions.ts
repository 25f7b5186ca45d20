// An action carries the revision that was previewed. It begins with the version of the pipeline's files. For an action that
// gives rows up it names the plan too, since other data may put other rows at stake.

import type { PlanItem } from "../../engine/report/reports.ts";
import { refusal } from "../../errors.ts";
import { shortHash } from "../../hash.ts";
import type { PipelineLoop } from "../../runners/serve/pipeline-loop.ts";
import type { JobRequest } from "../api/shapes.ts";

const OF_PLAN = ".plan-";

export function revisionOf(loop: PipelineLoop, { action, allowLoss }: JobRequest, work: readonly PlanItem[]): string {
  return allowLoss || action === "skip" ? loop.loadId + OF_PLAN + shortHash(JSON.stringify(work)) : loop.revision;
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
