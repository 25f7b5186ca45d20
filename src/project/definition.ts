import type { DefinitionSource } from "../ledger/records.ts";
import type { Mention } from "../reads/read.ts";
import { redact } from "../secrets.ts";
import { isSignificant, quoteName, tokenize } from "../sql/text.ts";
import { shortHash } from "../text.ts";
import type { Interval } from "../time/interval.ts";
import { type Rename, renamedIn, renamedName } from "./renames.ts";
import { checksOfScope, type Step, type StepTraits, storedKeep, templateContext } from "./step.ts";
import { asSql } from "./template/escape.ts";
import { essenceOf } from "./template/scan.ts";
import type { Template } from "./template/template.ts";

/** A step before its definition is worked out. */
export type LinkedStep = Omit<Step, "definition" | "formerDefinitions" | "varsUsed" | "definitionSource">;

/** The templates besides its SQL that decide a step's result. Where a copy is saved does not change its rows. */
export function definingTemplates({ templates, origin }: StepTraits): Template[] {
  return [origin === undefined ? (templates.path ?? []) : [], templates.defining ?? [], templates.sheet ?? []].flat();
}

/** Any two ways to print a time give different text for one of these. They are the same whatever the step's `start`. */
const PROBES: readonly Interval[] = [
  { startMs: Date.UTC(2001, 1, 3, 4, 5, 6), endMs: Date.UTC(2007, 7, 9, 10, 11, 12) },
  { startMs: Date.UTC(2023, 11, 31, 23, 58, 57), endMs: Date.UTC(2025, 9, 27, 13, 47, 36, 123) },
];

function typedVars({ pipeline }: LinkedStep, names: readonly string[]): unknown[] {
  return names.map((name) => [name, pipeline.vars[name]]);
}

export function textBefore({ pipeline }: LinkedStep, { source }: Template, undone: readonly Rename[]): string {
  return undone.reduce((text, rename) => renamedIn(text, pipeline.name, rename), source);
}

/**
 * The SQL that a template gives, less comments and spacing. If what it gives depends on the environment, or on more than
 * how the interval is printed, no sample can stand for it, and the template itself does, with its vars.
 */
function whatRuns(step: LinkedStep, template: Template, vars: readonly string[], undone: readonly Rename[]): unknown {
  const { isUniform, names, buildsText } = template.scan;
  // Up to format 2, text that a template built could be quoted whole, so the same template gave other SQL.
  const rule = buildsText ? ["value by value"] : [];
  if (!isUniform || names.has("env_var"))
    return [essenceOf(textBefore(step, template, undone), true), typedVars(step, vars), ...rule];
  const nameBefore = (name: string): string =>
    undone.reduce((each, rename) => renamedName(each, step.pipeline.name, rename), name);
  const relation = ({ call, step: name, by, columns, lookback }: Mention): string =>
    quoteName(JSON.stringify([call, name && nameBefore(name), by ?? columns, lookback]));
  return PROBES.flatMap((probe) =>
    [false, true].map((isIncremental) =>
      tokenize(asSql(template.render({ ...templateContext(step, probe), isIncremental, relation })))
        .filter(isSignificant)
        .map(({ text }) => text),
    ),
  );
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
  const { sql } = step.templates;
  const templates = definingTemplates(step).map((template) => essenceOf(template.source, false));
  return shortHash(
    JSON.stringify([
      step.kind,
      sql && whatRuns(step, sql, uniqueSorted(vars.sql), undone),
      templates,
      typedVars(step, uniqueSorted(vars.others)),
      definingOptions(step),
    ]),
  );
}

/** What the ledger keeps, so that an interval can be redone by this definition after an edit. */
export function definitionSourceOf(
  step: LinkedStep,
  kept: readonly string[],
  vars: readonly string[],
): DefinitionSource | undefined {
  // A check of the whole table is always made as it is now.
  const checks = checksOfScope(step, "rows").map(({ name, template: { source: sql }, isWarning }) => [
    name,
    isWarning ? { sql, severity: "warn" } : sql,
  ]);
  const given = {
    ...step.options,
    sql: step.templates.sql?.source,
    file: undefined,
    ...(step.output === "file" && { path: step.templates.path?.source }),
    checks: checks.length === 0 ? undefined : Object.fromEntries(checks),
  };
  const options = Object.fromEntries(Object.entries(given).filter(([name]) => kept.includes(name)));
  const text = JSON.stringify({
    kind: step.kind,
    options,
    vars: Object.fromEntries(uniqueSorted(vars).map((name) => [name, step.pipeline.vars[name]])),
  });
  // A URL with a password in it must not be stored.
  return kept.length === 0 || redact(text, []) !== text ? undefined : (JSON.parse(text) as DefinitionSource);
}
