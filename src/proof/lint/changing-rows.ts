import { isDerived, type Pipeline, type Step } from "../../project/step.ts";
import type { Draft } from "./finding.ts";

/** A `database` step whose rows change at the origin, as a key on them or `refresh` shows. */
export function lintWindowOnUpdates(pipeline: Pipeline, step: Step): Draft[] {
  if (step.origin === undefined || step.sql === undefined) return [];
  const fed = new Set([step.id]);
  for (const other of pipeline.graph.values())
    if (isDerived(other) && other.reads.some((read) => !read.isIndirect && fed.has(read.from))) fed.add(other.id);
  const keyed = [...pipeline.graph.values()].find(
    ({ id, keying }) => fed.has(id) && keying !== undefined && !keying.isSnapshot,
  );
  if (keyed === undefined && step.extracts?.refresh === undefined) return [];
  const sign = keyed === undefined ? "It uses `refresh`" : `It feeds the keyed model "${keyed.name}"`;
  return [
    {
      rule: "window-on-updates",
      severity: "warning",
      place: step.sqlFile ?? "sql",
      message: `${sign}, so its rows change at the origin. A window on a time misses deletes, late commits, and NULL or local times. Use mirror({ url, table }), unless rows are only ever added.`,
    },
  ];
}
