// A table that is redone in parts keeps no order, though its readers' authors may take its ORDER BY for one.

import { stepWithId, withViews } from "../../project/graph.ts";
import { isView, isWhole, type Pipeline, type Step } from "../../project/step.ts";
import type { Draft } from "./finding.ts";

/** Whether its rows would come in the order of its input's, were it built whole. */
function passesOrderOn({ sql }: Step): boolean {
  return sql?.facts.isOrdered === false && !sql.variants.some((each) => /\b(join|group\s+by)\s/i.test(each.sql));
}

/** Such a table that a step reads, itself or through views and tables that would pass its order on. */
export function orderedInput(pipeline: Pipeline, step: Step): Step | undefined {
  const readers = new Set([step]);
  for (const { reads } of readers)
    for (const input of reads.flatMap(({ from, isIndirect }) => (isIndirect ? [] : stepWithId(pipeline, from)))) {
      const sources = input.isIncremental ? (passesOrderOn(input) ? withViews(pipeline, input) : [input]) : [];
      const ordered = sources.find(({ sql }) => sql?.facts.isOrdered);
      if (ordered !== undefined) return ordered;
      if (isView(input) || (isWhole(input) && passesOrderOn(input))) readers.add(input);
    }
  return undefined;
}

export function lintExportOrder(pipeline: Pipeline, step: Step): Draft[] {
  const ordered = step.output === "file" && passesOrderOn(step) ? orderedInput(pipeline, step) : undefined;
  if (ordered === undefined) return [];
  const message = `Its file would have its rows in the order in which they happen to be stored. The ORDER BY of "${ordered.name}" does not decide that. Add an ORDER BY to the export.`;
  return [{ rule: "unordered-pick", severity: "error", place: step.sqlFile ?? "sql", message }];
}
