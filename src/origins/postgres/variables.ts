import { variablesBehind } from "../../drivers/postgres/settings.ts";
import { environmentOf, UNSET } from "../../project/environment.ts";
import { type Step, templateContext } from "../../project/step.ts";
import { asUrl } from "../../project/template/escape.ts";

/** The variables of libpq that decide which database a step's origin is. */
export function driverVariablesOf(step: Step): string[] {
  const { address } = step.templates;
  if (address === undefined || environmentOf(step.pipeline, [address]) === UNSET) return [];
  const url = asUrl(address.render(templateContext(step, step.grid.at(0))));
  return url.startsWith("postgres") ? variablesBehind(url) : [];
}
