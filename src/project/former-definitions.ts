// The hashes that an unchanged step may have in a ledger. `ledger/migrations.ts` gives them their present one.

import { shortHash } from "../hash.ts";
import type { Mention } from "../reads/read.ts";
import { isSignificant, quoteName, tokenize } from "../sql/text.ts";
import type { Interval } from "../time/interval.ts";
import type { DefiningVars, LinkedStep } from "./definition.ts";
import { definingOptions, definingTemplates, definitionOf, textBefore, typedVars, uniqueSorted } from "./definition.ts";
import { type Rename, renamedName, undoingsOf } from "./renames.ts";
import { templateContext } from "./step.ts";
import { asSql } from "./template/escape.ts";
import { MARK } from "./template/marks.ts";
import { essenceOf, plainTag } from "./template/scan.ts";
import { TAG } from "./template/tags.ts";
import type { Template } from "./template/template.ts";

/** What ledger format 1 took for a template's essence. It lost where the tags stood, and so missed some edits. */
function format1EssenceOf(source: string, isSql: boolean): string {
  const tags: string[] = [];
  const text = source.replace(TAG, (tag) => {
    if (tag.startsWith("{#")) return "";
    tags.push(plainTag(tag));
    return MARK.slot;
  });
  if (!isSql) return JSON.stringify([text.trim(), tags]);
  const tokens = tokenize(text)
    .filter(isSignificant)
    .map((token) => token.text);
  return JSON.stringify([tokens.filter((token) => token !== ";"), tags]);
}

/** The hash that ledger format 1 has for the same step. It must never change. */
export function format1DefinitionOf(step: LinkedStep, vars: DefiningVars, undone: readonly Rename[] = []): string {
  const { templates, pipeline } = step;
  const definition = {
    kind: step.kind,
    sql: templates.sql && format1EssenceOf(textBefore(step, templates.sql, undone), true),
    templates: definingTemplates(step).map((template) => format1EssenceOf(template.source, false)),
    vars: uniqueSorted([...vars.sql, ...vars.others]).map((name) => [
      name,
      Array.isArray(pipeline.vars[name]) ? pipeline.vars[name] : String(pipeline.vars[name]),
    ]),
    ...definingOptions(step),
  };
  return shortHash(JSON.stringify(definition));
}

/** Format 2 knew most templates by the SQL that they gave for these. */
const PROBES: readonly Interval[] = [
  { startMs: Date.UTC(2001, 1, 3, 4, 5, 6), endMs: Date.UTC(2007, 7, 9, 10, 11, 12) },
  { startMs: Date.UTC(2023, 11, 31, 23, 58, 57), endMs: Date.UTC(2025, 9, 27, 13, 47, 36, 123) },
];

function whatRuns(step: LinkedStep, template: Template, vars: readonly string[], undone: readonly Rename[]): unknown {
  const { isUniform, names, buildsText } = template.scan;
  // Up to format 2, text that a template built could be quoted whole, so the same template gave other SQL.
  const rule = buildsText ? ["value by value"] : [];
  if (!isUniform || names.has("env_var"))
    return [essenceOf(textBefore(step, template, undone), true, false), typedVars(step, vars), ...rule];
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

/** The hash that ledger format 2 has for the same step. It must never change. */
function format2DefinitionOf(step: LinkedStep, vars: DefiningVars, undone: readonly Rename[] = []): string {
  const { sql } = step.templates;
  return shortHash(
    JSON.stringify([
      step.kind,
      sql && whatRuns(step, sql, uniqueSorted(vars.sql), undone),
      definingTemplates(step).map((template) => essenceOf(template.source, false)),
      typedVars(step, uniqueSorted(vars.others)),
      definingOptions(step),
    ]),
  );
}

export function formerDefinitionsOf(step: LinkedStep, vars: DefiningVars, renames: readonly Rename[]): string[] {
  const olderFormats = (undone?: readonly Rename[]): string[] =>
    [format1DefinitionOf, format2DefinitionOf].map((hashOf) => hashOf(step, vars, undone));
  return [
    ...olderFormats(),
    ...undoingsOf(renames).flatMap((undone) => [definitionOf(step, vars, undone), ...olderFormats(undone)]),
    // Until `copies` is set no twins load, so to set it changes no rows.
    ...(step.copies === undefined ? [] : [definitionOf({ ...step, copies: undefined }, vars)]),
  ];
}
