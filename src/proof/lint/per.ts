import type { AnalysedSql } from "../../project/analysis.ts";
import { child, children, functionName, type Node, walk } from "../../sql/tree.ts";
import type { Draft } from "./finding.ts";
import { lintTree } from "./sql-rules.ts";

/** What DuckDB refuses in a lateral join or, for GROUPING() of no rows, gets wrong there. */
function unsupported(node: Node): string | undefined {
  const isComputed = (field: string): boolean => ![undefined, "CONSTANT"].includes(child(node, field)?.class as string);
  if (child(node, "sample") !== undefined) return "a sample";
  if (node.ref_type === "POSITIONAL") return "a positional join";
  if (node.type === "GROUPING_FUNCTION" || /^grouping(_id)?$/.test(functionName(node))) return "GROUPING()";
  if (!String(node.type).startsWith("LIMIT")) return undefined;
  const isPercent = /PERCENT/.test(`${node.type} ${node.limit_type}`);
  return isPercent || isComputed("limit") || isComputed("offset")
    ? "a LIMIT or OFFSET that is not a plain number"
    : undefined;
}

/** By itself DuckDB keeps a subquery's order, and SQL may lean on that. In a lateral join it does not. */
function leansOnInnerOrder(tree: Node): boolean {
  const types = (node: Node): string =>
    children(node, "modifiers")
      .map(({ type }) => type)
      .join();
  const isSortedForNothing = (node: Node): boolean => /ORDER/.test(types(node)) && !/LIMIT/.test(types(node));
  // The SQL itself stands in one SELECT, in which it was parsed.
  const isInner = (above: readonly Node[]): boolean =>
    above.filter(({ type }) => /_NODE$/.test(String(type))).length > 1;
  return (
    [...walk(tree)].some(([node, above]) => isSortedForNothing(node) && isInner(above)) &&
    lintTree(tree, []).some(({ rule }) => rule === "unordered-pick")
  );
}

/** SQL of a table with `per` that cannot be run for many values at once. */
export function lintPer({ variants, facts }: AnalysedSql, place: string): Draft[] {
  const trees = variants.flatMap(({ parsed }) => (parsed !== undefined && "tree" in parsed ? [parsed.tree] : []));
  const found = [
    ...(facts.hasDynamicColumns ? ["a PIVOT with no IN list"] : []),
    ...trees.flatMap((tree) => [...walk(tree)].flatMap(([node]) => unsupported(node) ?? [])),
    ...(trees.some(leansOnInnerOrder)
      ? ["list(), first(), LIMIT or the like by a subquery's ORDER BY, with none of its own,"]
      : []),
  ];
  return found.slice(0, 1).map((what) => ({
    rule: "per-unsupported",
    severity: "error",
    place,
    message: `DuckDB cannot run ${what} once for each value of \`per\`. Write it another way, or make this a table() with no \`per\` that reads with ref().`,
  }));
}
