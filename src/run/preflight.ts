import { within } from "../errors.ts";
import { isExtract, type Reading, type Step, scopeOf } from "../pipeline/model.ts";
import { needsFetch } from "../plan/request.ts";
import type { Survey } from "../plan/survey.ts";
import { formatOfName } from "../read/locations.ts";
import { Scratch } from "../read/scratch.ts";
import type { Outlook } from "./outlook.ts";
import type { Scope } from "./scope.ts";

async function demandColumns(outlook: Outlook, step: Step, reading: Reading): Promise<void> {
  const files = [...(outlook.inputs.get(step.name)?.values() ?? [])].flatMap((input) => input.files);
  const texts = files.filter((file) => (reading.format ?? formatOfName(file.name) ?? "parquet") !== "parquet");
  if (texts.length === 0) return;
  const { columnsNeeded, prepareSome } = await import("../read/infer.ts");
  throw await Scratch.during(async (scratch) => columnsNeeded(step, await prepareSome(texts, reading, scratch)));
}

/** Renders for real what will need the environment, so that an unset variable stops the command before it writes. */
function demandEnvironment(outlook: Outlook, scope: Scope, survey: Survey, step: Step): void {
  const { sql, url, command, inner } = step.templates;
  const templates = [sql, url, command, ...inner].filter((template) => template?.scan.names.has("env_var"));
  if (templates.length === 0) return;
  // A saved copy needs no secret to be loaded again.
  if (!scope.cellsOf(survey, step).some((cell) => !isExtract(step) || needsFetch(cell, scope.request, outlook.nowMs)))
    return;
  const first = { ...scopeOf(outlook.pipeline, step, step.grid.at(0)), relation: (): string => "t" };
  for (const template of templates) within(`Step "${step.name}"`, () => template?.render(first));
}

/** Refuses a wrong call or a wrong pipeline while nothing has been written. */
export async function preflight(outlook: Outlook, scope: Scope, steps: readonly Step[]): Promise<void> {
  for (const step of steps) await scope.list(step);
  const survey = outlook.survey();
  for (const step of steps) {
    if (step.reading !== undefined && step.reading.columns === undefined)
      await demandColumns(outlook, step, step.reading);
    scope.refuseSharedExports(survey, step);
    demandEnvironment(outlook, scope, survey, step);
  }
}
