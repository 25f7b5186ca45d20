// A pick among tied rows may come out otherwise each time, as may a list of them or a floating-point sum. So all the rows that one
// of these bears on must be redone together.

import { children, functionName, goesByPlace, type Node, ORDERED_AGGREGATES } from "../tree.ts";
import { type Context, isDemand, type Need, obstacleAt } from "./relation.ts";

const BY_VALUE = /^(mode|arg_?(min|max)(_null\w*)?|(min|max)_by)$/;
const ROUNDS = /^(sum|avg|mean|product|stddev\w*|var_\w+|variance)$/;

function isPick(node: Node): boolean {
  const name = functionName(node);
  return (
    ORDERED_AGGREGATES.test(name) ||
    BY_VALUE.test(name) ||
    /^LIMIT/.test(String(node.type)) ||
    node.ref_type === "ASOF" ||
    goesByPlace(node) ||
    children(node, "distinct_on_targets").length > 0
  );
}

function isFloatingSum({ mayBeFloat }: Context, node: Node): boolean {
  return (
    ROUNDS.test(functionName(node)) && children(node, "arguments").concat(children(node, "children")).some(mayBeFloat)
  );
}

/** Notes those among some nodes, unless each of the rows that they go by bears on one value of the key alone. */
export function notePicks(context: Context, nodes: Iterable<Node>, need: Need): void {
  if (isDemand(need) && need.from.every((origin) => origin === "due")) return;
  for (const node of nodes)
    if (isPick(node)) context.sharedPicks.push(obstacleAt("the pick among rows that may tie", node));
    else if (isFloatingSum(context, node)) context.sharedPicks.push(obstacleAt("the floating-point sum", node));
}
