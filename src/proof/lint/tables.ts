import type { Pipeline, Step } from "../../project/step.ts";
import { isTableOf } from "../../project/table-names.ts";
import type { TableName } from "../../sql/facts.ts";
import type { Draft } from "./finding.ts";

/** SQL must ask for the steps of its own pipeline through a template's function. Any other table that it names is followed whole. */
export function lintTables(
  pipeline: Pipeline,
  tables: readonly TableName[],
  placeAt: (offset: number) => string,
  takesTemplates: boolean,
): Draft[] {
  return tables.flatMap((table): Draft[] => {
    const { schema, written, isGuess, offset } = table;
    const isNamed = (step: Step): boolean =>
      isTableOf({ ...table, schema: schema ?? step.schema?.toLowerCase() }, step);
    if (isGuess || ![...pipeline.steps.values()].some(isNamed)) return [];
    const fix = takesTemplates
      ? `Write {{ interval_rows('${written}') }}, or {{ ref('${written}') }} in a table() step.`
      : `Select the condition as a column in the model's SQL, with {{ ref('${written}') }}, and name that column here.`;
    const message = `The SQL names the table "${written}" directly, so Daybook would not know to wait for it, or to redo this when it changes. ${fix}`;
    return [{ rule: "direct-table", severity: "error", place: placeAt(offset), message }];
  });
}
