import { refusal } from "../errors.ts";
import { Outlook } from "../run/outlook.ts";
import { rangeFor } from "../run/ranges.ts";
import { type Place, placeOf } from "../run/reports.ts";
import { skip as skipRange } from "../run/skip.ts";
import { demandGiven, type SkipOptions } from "./options.ts";
import { forEachEngine } from "./reading.ts";
import { stepsNamed, type Workspace } from "./workspace.ts";

const MAX_REASON_LENGTH = 1000;

export interface SkipReport {
  readonly skipped: readonly Place[];
}

export async function skip(workspace: Workspace, options: SkipOptions): Promise<SkipReport> {
  demandGiven(options, ["from", "to", "step", "reason"]);
  stepsNamed(workspace, options);
  if (options.reason.length > MAX_REASON_LENGTH)
    throw refusal("bad_option", `--reason is longer than ${MAX_REASON_LENGTH} characters.`);
  const owners = workspace.pipelines.filter((pipeline) => pipeline.steps.has(options.step));
  if (owners.length > 1)
    throw refusal("bad_option", `More than one pipeline has a step "${options.step}".`, "Choose one with --pipeline.");
  const found = await workspace.writes.take(() =>
    forEachEngine(workspace, options, async (engine) => {
      const step = engine.pipeline.steps.get(options.step);
      const cells =
        step === undefined
          ? []
          : await skipRange(new Outlook(engine), step, rangeFor(engine.pipeline, options), options.reason);
      return cells.map((cell) => placeOf(engine.pipeline.name, cell));
    }),
  );
  if (found.flat().length > 0) return { skipped: found.flat() };
  throw refusal(
    "nothing_to_skip",
    `"${options.step}" has nothing to skip in that range.`,
    "Only an interval that is due, and has neither rows nor a file, can be skipped.",
  );
}
