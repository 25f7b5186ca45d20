import type { AnalysedSql } from "../../project/analysis.ts";
import { child, functionName, type Node, walk } from "../../sql/tree.ts";
import type { Draft } from "./finding.ts";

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

/** SQL of a table with `per` that cannot be run for many values at once. */
export function lintPer({ variants, facts }: AnalysedSql, place: string): Draft[] {
  const nodes = variants.flatMap(({ parsed }) =>
    parsed !== undefined && "tree" in parsed ? [...walk(parsed.tree)] : [],
  );
  const found = [
    ...(facts.hasDynamicColumns ? ["a PIVOT with no IN list"] : []),
    ...nodes.flatMap(([node]) => unsupported(node) ?? []),
  ];
  return found.slice(0, 1).map((what) => ({
    rule: "per-unsupported",
    severity: "error",
    place,
    message: `DuckDB cannot run ${what} once for each value of \`per\`. Write it another way, or make this a table() with no \`per\` that reads with ref().`,
  }));
}
