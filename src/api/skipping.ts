import { applyRenames } from "../engine/prepare/renames.ts";
import { type Place, placeOf } from "../engine/report/reports.ts";
import { skip as skipRange } from "../engine/skip.ts";
import { LiveSnapshot } from "../engine/snapshot/snapshot.ts";
import { refusal } from "../errors.ts";
import { rangeFor } from "../plan/ranges.ts";
import { hasTable } from "../project/step.ts";
import { demandOwn, entered } from "./environments.ts";
import { demandGiven, type SkipOptions } from "./options.ts";
import { forEachDeployment, stepsNamed, type Workspace } from "./workspace.ts";

const MAX_REASON_LENGTH = 1000;

export interface SkipReport {
  readonly skipped: readonly Place[];
}

export function demandReason(reason: string = ""): void {
  if (reason.trim() === "") throw refusal("bad_option", "A skip needs a reason.");
  if (reason.length > MAX_REASON_LENGTH)
    throw refusal("bad_option", `--reason is longer than ${MAX_REASON_LENGTH} characters.`);
}

export async function skip(workspace: Workspace, options: SkipOptions, signal?: AbortSignal): Promise<SkipReport> {
  demandGiven(options, ["from", "to", "step", "reason"]);
  stepsNamed(workspace, options);
  demandReason(options.reason);
  const owners = workspace.pipelines.filter((pipeline) => pipeline.steps.has(options.step));
  if (owners.length > 1)
    throw refusal("bad_option", `More than one pipeline has a step "${options.step}".`, "Choose one with --pipeline.");
  const [step] = owners.map(({ steps }) => steps.get(options.step));
  if (step !== undefined && hasTable(step) && step.reading === undefined) {
    throw refusal(
      "bad_option",
      `"${step.name}" has no input of its own, and skipping it would leave rows out for good.`,
      "Skip the source that it waits for.",
    );
  }
  const found = await workspace.writes.run(async () => {
    const inside = await entered(workspace, { write: true, signal });
    demandOwn(inside, [options.step]);
    return forEachDeployment(inside, options, async (deployment) => {
      const own = deployment.pipeline.steps.get(options.step);
      await applyRenames(deployment, [], signal);
      const cells =
        own === undefined
          ? []
          : await skipRange(
              new LiveSnapshot(deployment, { signal }),
              own,
              rangeFor(deployment.pipeline, options),
              options.reason,
              signal,
            );
      return cells.map((cell) => placeOf(cell));
    });
  });
  if (found.flat().length > 0) return { skipped: found.flat() };
  throw refusal(
    "nothing_to_skip",
    `"${options.step}" has nothing to skip in that range.`,
    "Only an interval that is due, and has neither rows nor a file, can be skipped.",
  );
}
