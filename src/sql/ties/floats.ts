// The parse tree has no types, so what may be a float is told by where floats come from.

import { child, children, functionName, type Node, walk } from "../tree.ts";
import { folded } from "./names.ts";
import type { Grammar, Input } from "./relation.ts";

const GIVES_FLOAT =
  /^(sqrt|cbrt|ln|log\d*|exp|pow(er)?|\^|\*\*|a?(sin|cos|tan)h?|atan2|pi|degrees|radians|epoch|date_part|percent_rank|cume_dist|corr|regr_\w+)$/;
/** PostgreSQL gives these exactly, unless it is given a float. */
const GIVES_FLOAT_IN_DUCKDB = /^(\/|avg|mean|median|stddev\w*|var_\w+|variance)$/;

/** Gives a test of whether an expression of a statement may be a float. A column is followed through its aliases by name. */
export function floatsIn(tree: Node, inputs: readonly Input[], grammar: Grammar): (expression: Node) => boolean {
  const columns = inputs.flatMap((input) => input.columns);
  const names = new Set(columns.flatMap(({ name, type }) => (/^(DOUBLE|FLOAT)$/.test(type) ? folded(name) : [])));
  const isFloat = (node: Node): boolean => {
    if (node.class === "COLUMN_REF") return names.has(folded(children(node, "column_names").at(-1)));
    if (node.class === "CAST") return /^(double|float|real)/i.test(String(child(node, "type_expr")?.type_name));
    return (
      GIVES_FLOAT.test(functionName(node)) || (grammar === "duckdb" && GIVES_FLOAT_IN_DUCKDB.test(functionName(node)))
    );
  };
  const mayBeFloat = (expression: Node): boolean => [...walk(expression)].some(([node]) => isFloat(node));
  const aliased = [...walk(tree)].map(([node]) => node).filter((node) => node.class && node.alias);
  for (let known = -1; known < names.size; ) {
    known = names.size;
    for (const node of aliased) if (mayBeFloat(node)) names.add(folded(node.alias));
  }
  return mayBeFloat;
}
