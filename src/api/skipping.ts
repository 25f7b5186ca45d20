import { listOf } from "../collections.ts";
import { applyRenames } from "../engine/prepare/renames.ts";
import { type Place, placeOf } from "../engine/report/reports.ts";
import { skip as skipRange } from "../engine/skip.ts";
import { LiveSnapshot } from "../engine/snapshot/snapshot.ts";
import { refusal } from "../errors.ts";
import { rangeFor } from "../plan/ranges.ts";
import { stepNamed } from "../project/graph.ts";
import type { Step } from "../project/step.ts";
import { hasInput, hasTable } from "../project/step.ts";
import { sourceOf } from "../sources/source.ts";
import { demandOwn, entered } from "./environments.ts";
import { demandGiven, type SkipOptions } from "./options.ts";
import { namedIn, selectIn } from "./selection.ts";
import { forEachDeployment, type Workspace } from "./workspace.ts";

const MAX_REASON_LENGTH = 1000;

export interface SkipReport {
  readonly skipped: readonly Place[];
}

export function demandReason(reason: string = ""): void {
  if (reason.trim() === "") throw refusal("bad_option", "A skip needs a reason.");
  if (reason.length > MAX_REASON_LENGTH)
    throw refusal("bad_option", `--reason is longer than ${MAX_REASON_LENGTH} characters.`);
}

function hasOwnInput(step: Step): boolean {
  return !hasTable(step) || step.reading !== undefined;
}

function demandSkippable({ pipelines }: Workspace, { step: given }: SkipOptions): void {
  for (const name of listOf(given)) {
    const [step, other] = pipelines.flatMap((pipeline) =>
      namedIn(pipeline, name).map((each) => stepNamed(pipeline, each)),
    );
    if (other !== undefined)
      throw refusal("bad_option", `More than one pipeline has a step "${name}".`, "Choose one with --pipeline.");
    if (step !== undefined && !hasOwnInput(step))
      throw refusal(
        "bad_option",
        `"${step.name}" has no input of its own, and skipping it would leave rows out for good.`,
        "Skip the source that it waits for.",
      );
  }
}

export async function skip(workspace: Workspace, options: SkipOptions, signal?: AbortSignal): Promise<SkipReport> {
  demandGiven(options, ["from", "to", "step", "reason"]);
  demandReason(options.reason);
  demandSkippable(workspace, options);
  const { pipelines, environment } = workspace;
  const { reason } = options;
  const selected = new Map(pipelines.map((pipeline) => [pipeline.name, selectIn(pipelines, pipeline, options).steps]));
  const skipped: Place[] = [];
  await workspace.writes.run(async () => {
    const inside = await entered(workspace, { write: true, signal });
    demandOwn(
      inside,
      pipelines.flatMap((pipeline) => namedIn(pipeline, options.step)),
    );
    await forEachDeployment(inside, options, async (deployment) => {
      const { pipeline, warehouse } = deployment;
      const [range, named] = [rangeFor(pipeline, options), namedIn(pipeline, options.step)];
      await applyRenames(deployment, [], signal);
      for (const step of pipeline.steps.values()) {
        const isNamed = named.includes(step.name);
        // An export or a task that a pattern happens to reach lacks no input, and a read that it reaches may be good.
        if (!selected.get(pipeline.name)?.includes(step.name) || !(isNamed || step.reading !== undefined)) continue;
        const actor = { warehouse, hasSideEffects: environment === undefined };
        const reads = isNamed && hasInput(step) ? await sourceOf(step).skipReads?.(step, range, reason, actor) : [];
        const cells = await skipRange(new LiveSnapshot(deployment, { signal }), step, range, reason, signal);
        const intervals = [...(reads ?? []), ...cells.map(({ interval }) => interval)];
        skipped.push(...intervals.map((interval) => placeOf({ step, interval })));
      }
    });
  });
  if (skipped.length > 0) return { skipped };
  throw refusal(
    "nothing_to_skip",
    `"${listOf(options.step).join('", "')}" has nothing to skip in that range.`,
    "Only an interval that is due, and has neither rows nor a file, can be skipped. So can a read of a mirror that is named.",
  );
}
