// The hashes that an unchanged step may have in a ledger. `ledger/migrations.ts` gives them their present one.

import { isSignificant, tokenize } from "../sql/text.ts";
import { shortHash } from "../text.ts";
import type { DefiningVars, LinkedStep } from "./definition.ts";
import { definingOptions, definingTemplates, definitionOf, textBefore, uniqueSorted } from "./definition.ts";
import { type Rename, undoingsOf } from "./renames.ts";
import { MARK } from "./template/marks.ts";
import { plainTag } from "./template/scan.ts";
import { TAG } from "./template/tags.ts";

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

export function formerDefinitionsOf(step: LinkedStep, vars: DefiningVars, renames: readonly Rename[]): string[] {
  const beforeRenames = undoingsOf(renames).flatMap((undone) => [
    definitionOf(step, vars, undone),
    format1DefinitionOf(step, vars, undone),
  ]);
  return [format1DefinitionOf(step, vars), ...beforeRenames];
}
