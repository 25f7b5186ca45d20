import { shortHash } from "../hash.ts";
import type { DefinitionSource } from "../ledger/records.ts";
import { redact } from "../secrets.ts";
import { type Rename, renamedIn } from "./renames.ts";
import { type Step, type StepTraits, storedKeep } from "./step.ts";
import { essenceOf } from "./template/scan.ts";
import type { Template } from "./template/template.ts";

/** A step before its definition is worked out. */
export type LinkedStep = Omit<Step, "definition" | "formerDefinitions" | "varsUsed" | "definitionSource">;

/** The templates besides its SQL that decide a step's result. Where a copy is saved does not change its rows. */
export function definingTemplates({ templates, origin }: StepTraits): Template[] {
  return [origin === undefined ? (templates.path ?? []) : [], templates.defining ?? [], templates.sheet ?? []].flat();
}

export function typedVars({ pipeline }: LinkedStep, names: readonly string[]): unknown[] {
  return names.map((name) => [name, pipeline.vars[name]]);
}

export function textBefore({ pipeline }: LinkedStep, { source }: Template, undone: readonly Rename[]): string {
  return undone.reduce((text, rename) => renamedIn(text, pipeline.name, rename), source);
}

export function definingOptions(step: LinkedStep): Record<string, unknown> {
  const { reading } = step;
  return {
    zone: step.grid.zone.name,
    reading: reading && {
      ...reading,
      columns: reading.lacksHeader ? reading.columns : reading.columns?.toSorted((a, b) => (a.name < b.name ? -1 : 1)),
    },
    keying: step.keying && { ...step.keying, keep: storedKeep(step.keying), isFromSource: undefined },
    time: step.time,
    per: step.per,
    past: step.readsOwnPast || undefined,
    ...step.identity,
    engine: step.engine,
    version: step.options.version?.toString(),
  };
}

/** The vars that a step's SQL uses, and those that its other defining templates do. */
export interface DefiningVars {
  readonly sql: readonly string[];
  readonly others: readonly string[];
}

export const uniqueSorted = (names: readonly string[]): string[] => [...new Set(names)].sort();

/** A hash of all that decides a step's rows. With `undone`, it is as it was before those renames of the steps that it reads. */
export function definitionOf(step: LinkedStep, vars: DefiningVars, undone: readonly Rename[] = []): string {
  const sql = step.templates.sql ?? step.templates.items;
  const templates = definingTemplates(step).map((template) => essenceOf(template.source, false));
  return shortHash(
    JSON.stringify([
      step.kind,
      sql && [essenceOf(textBefore(step, sql, undone), true), typedVars(step, uniqueSorted(vars.sql))],
      templates,
      typedVars(step, uniqueSorted(vars.others)),
      definingOptions(step),
      step.copies,
      step.environment,
    ]),
  );
}

/** What the ledger keeps, so that an interval can be redone by this definition after an edit. */
export function definitionSourceOf(
  step: LinkedStep,
  kept: readonly string[],
  vars: readonly string[],
): DefinitionSource | undefined {
  const given = {
    ...step.options,
    sql: step.templates.sql?.source,
    file: undefined,
    ...(step.output === "file" && { path: step.templates.path?.source }),
  };
  const options = Object.fromEntries(Object.entries(given).filter(([name]) => kept.includes(name)));
  const text = JSON.stringify({
    kind: step.kind,
    options,
    environment: step.environment,
    vars: Object.fromEntries(uniqueSorted(vars).map((name) => [name, step.pipeline.vars[name]])),
  });
  // A URL with a password in it must not be stored.
  return kept.length === 0 || redact(text, []) !== text ? undefined : (JSON.parse(text) as DefinitionSource);
}
