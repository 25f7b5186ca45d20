// A keyed model that sums up one interval is wrong where a key's rows span several: the last one's part replaces the others.

import { writtenName } from "../reads/registry.ts";
import { AGGREGATES } from "../sql/projection.ts";
import { children, functionName, type Node, walk } from "../sql/tree.ts";
import { rowReads, type Step } from "./step.ts";

/** With `keep`, the best of each interval's best is the best of all. */
const PICKS = /^(min|max|arg_?(min|max)|(min|max)_by|first|last|any_value)$/;

export function columnNameOf(node: Node): string {
  return node.class === "COLUMN_REF" ? String(children(node, "column_names").at(-1)).toLowerCase() : "";
}

/** All the nodes of a step's SQL. */
export function nodesOf({ sql }: Step): Node[] {
  const parsed = sql?.variants[0]?.parsed;
  return parsed !== undefined && "tree" in parsed ? [...walk(parsed.tree)].map(([node]) => node) : [];
}

export function sumsUpByKey(step: Step): boolean {
  const { keying, reads, isHighWaterMark } = step;
  if (keying === undefined || rowReads(step).length === 0) return false;
  if (isHighWaterMark || keying.isSnapshot || reads.some(({ extent }) => extent === "history")) return false;
  const isGrouped = (node: Node): boolean =>
    children(node, "group_expressions").length > 0 || node.aggregate_handling === "FORCE_AGGREGATES";
  const key = String(keying.columns.map((name) => name.toLowerCase()).sort());
  const isTotalOfKey = (node: Node): boolean =>
    node.class === "WINDOW" &&
    /^(sum|avg)$/.test(functionName(node)) &&
    String(children(node, "partitions").map(columnNameOf).sort()) === key;
  const nodes = nodesOf(step);
  return (
    nodes.some(isTotalOfKey) ||
    nodes
      .filter(isGrouped)
      .flatMap((select) => children(select, "select_list").flatMap((item) => [...walk(item)]))
      .map(([node]) => functionName(node))
      .some((name) => AGGREGATES.test(name) && !(keying.keep.length > 0 && PICKS.test(name)))
  );
}

/** What to write in its place. */
export function asTableAdvice(step: Step): string {
  const [input] = rowReads(step).map((read) => writtenName(read.via ?? read));
  return `Write table({ sql: "select … from {{ ref('${input}') }} group by …" }).`;
}
