import { shortHash } from "../text.ts";
import type { Step, StepTraits } from "./step.ts";
import { essenceOf } from "./template/scan.ts";
import type { Template } from "./template/template.ts";

/** A step before its definition is worked out. */
export type LinkedStep = Omit<Step, "definition" | "varsUsed">;

/** The templates besides its SQL that decide a step's result. Where a copy is saved does not change its rows. */
export function definingTemplates({ templates, origin }: StepTraits): Template[] {
  return [origin === undefined ? (templates.path ?? []) : [], templates.defining ?? []].flat();
}

/** A hash of all that decides a step's rows. `vars` names those that its defining templates use. */
export function definitionOf(step: LinkedStep, vars: readonly string[]): string {
  const { reading, templates, pipeline } = step;
  const definition = {
    kind: step.kind,
    sql: templates.sql && essenceOf(templates.sql.source, true),
    templates: definingTemplates(step).map((template) => essenceOf(template.source, false)),
    vars: vars.map((name) => [
      name,
      Array.isArray(pipeline.vars[name]) ? pipeline.vars[name] : String(pipeline.vars[name]),
    ]),
    zone: step.grid.zone.name,
    reading: reading && {
      ...reading,
      columns: reading.lacksHeader ? reading.columns : reading.columns?.toSorted((a, b) => (a.name < b.name ? -1 : 1)),
    },
    keying: step.keying,
    time: step.time,
    past: step.readsOwnPast || undefined,
    ...step.identity,
    version: step.options.version?.toString(),
  };
  return shortHash(JSON.stringify(definition));
}
