import { withAncestors } from "../../project/graph.ts";
import { type Pipeline, rowReads, type Step } from "../../project/step.ts";
import { writtenName } from "../../reads/registry.ts";
import { AGGREGATES } from "../../sql/projection.ts";
import { child, children, functionName, type Node, walk } from "../../sql/tree.ts";
import type { Draft } from "./finding.ts";

/** With `keep`, the best of each interval's best is the best of all. */
const PICKS = /^(min|max|arg_?(min|max)|(min|max)_by|first|last|any_value)$/;
const TIME_FUNCTIONS = /^(date_?trunc|time_bucket|strftime|to_char|to_date|make_date|date|date_bin)$/;
/** Where a column's type cannot be known without data, its name is the clue. */
const TIME_WORDS = /(^|_)(at|on|ts|ds|dt|date|day|hour|minute|week|month|year|time|timestamp|tstamp|period)($|_)/;

function columnNameOf(node: Node): string {
  return node.class === "COLUMN_REF" ? String(children(node, "column_names").at(-1)).toLowerCase() : "";
}

/** Whether a selected column is, or is made from, a time. `nodes` are all of the SQL's, so aliases can be followed. */
function holdsTime(name: string, nodes: readonly Node[], times: ReadonlySet<string>): boolean {
  const names = new Set([name.toLowerCase()]);
  for (const each of names) {
    if (times.has(each) || TIME_WORDS.test(each)) return true;
    const parts = nodes.filter(({ alias }) => String(alias).toLowerCase() === each).flatMap((node) => [...walk(node)]);
    for (const [part] of parts) {
      const isDate = /\d{4}-?\d\d-?\d\d/.test(String(child(part, "literal")?.text));
      const isCast = part.class === "CAST" && /"(date|timestamp\w*)"/i.test(JSON.stringify({ ...part, child: null }));
      if (isDate || isCast || TIME_FUNCTIONS.test(functionName(part))) return true;
      names.add(columnNameOf(part));
    }
  }
  return false;
}

/** A keyed model that aggregates by a key with no time in it: each interval's part of a key would replace the last. */
export function lintSpans(pipeline: Pipeline, step: Step): Draft[] {
  const { keying, sql } = step;
  const [read] = rowReads(step);
  const parsed = sql?.variants[0]?.parsed;
  if (keying === undefined || read === undefined || parsed === undefined || !("tree" in parsed)) return [];
  if (step.isHighWaterMark || keying.isSnapshot || step.reads.some(({ extent }) => extent === "history")) return [];
  const nodes = [...walk(parsed.tree)].map(([node]) => node);
  const isGrouped = (node: Node): boolean =>
    children(node, "group_expressions").length > 0 || node.aggregate_handling === "FORCE_AGGREGATES";
  const aggregates = nodes
    .filter(isGrouped)
    .flatMap((select) => children(select, "select_list").flatMap((item) => [...walk(item)]))
    .map(([node]) => functionName(node))
    .filter((name) => AGGREGATES.test(name) && !(keying.keep.length > 0 && PICKS.test(name)));
  const declared = [...withAncestors(pipeline, [step])].flatMap(({ time, reads, reading }) => [
    ...[time, ...reads.map(({ by }) => by)].flatMap((name) => name ?? []),
    ...(reading?.columns ?? []).flatMap(({ name, type }) => (type === "date" || type === "timestamp" ? name : [])),
  ]);
  const times = new Set(declared.map((name) => name.toLowerCase()));
  if (aggregates.length === 0 || keying.columns.some((name) => holdsTime(name, nodes, times))) return [];
  return [
    {
      rule: "spans-intervals",
      severity: "warning",
      place: step.sqlFile ?? "sql",
      message: `It aggregates one interval at a time, by a key with no time in it (${keying.columns.join(", ")}). Where a key's rows span intervals, the last interval's part replaces the others. Write table({ sql: "select … from {{ ref('${writtenName(read.via ?? read)}') }} group by …" }).`,
    },
  ];
}
