import { child, type Node } from "../tree.ts";
import { demandBy, equated, keyOf, keyOfField } from "./keys.ts";
import { type Context, obstacleAt, type Scope } from "./relation.ts";

/** Every node of some expressions, but for those inside their subqueries. */
export function* nodesOfLevel(value: unknown): Generator<Node> {
  if (typeof value !== "object" || value === null) return;
  if (!Array.isArray(value)) yield value as Node;
  for (const [field, inner] of Object.entries(value)) if (field !== "subquery") yield* nodesOfLevel(inner);
}

/**
 * A correlated subquery is tied by the equalities of its own WHERE. IN ties its column only among `filters`, the conditions that
 * stand alone in WHERE: anywhere else a NULL in the subquery could be told from no match.
 */
export function visitSubqueries(
  expressions: unknown,
  context: Context,
  scope: Scope | undefined,
  filters: readonly Node[] = [],
): void {
  for (const node of nodesOfLevel(expressions)) {
    if (node.class !== "SUBQUERY") continue;
    const { fields, visit } = context.bindQuery(child(child(node, "subquery"), "node"), context, scope);
    const isIn = node.subquery_type === "ANY" && node.comparison_type === "COMPARE_EQUAL" && filters.includes(node);
    const equalities =
      isIn && scope && fields.length === 1 ? equated(keyOf(child(node, "child"), scope), keyOfField(fields[0])) : [];
    visit(demandBy(equalities, fields) ?? obstacleAt("the subquery", node));
  }
}
