// A pick among tied rows may come out otherwise each time. So all the rows that one pick bears on must be redone together.

import { children, functionName, type Node } from "../tree.ts";
import { type Context, isDemand, type Need, obstacleAt } from "./relation.ts";
import { nodesOfLevel } from "./subqueries.ts";

const PICKS = /^(first|last|any_value|arbitrary|mode|arg_?(min|max)(_null\w*)?|(min|max)_by)$/;
const BY_PLACE = /^(row_number|first_value|last_value|nth_value|lag|lead|ntile)$/;

function isPick(node: Node): boolean {
  const name = functionName(node);
  const hasRowFrame = /_ROWS$/m.test(`${node.start}\n${node.end}`);
  return (
    PICKS.test(name) ||
    /^LIMIT/.test(String(node.type)) ||
    (node.class === "WINDOW" && (BY_PLACE.test(name) || hasRowFrame)) ||
    children(node, "distinct_on_targets").length > 0
  );
}

/** Notes a query's picks, unless each of its rows bears on one value of the key alone. */
export function notePicks({ sharedPicks }: Context, expressions: unknown, need: Need): void {
  if (isDemand(need) && need.from.every((origin) => origin === "due")) return;
  const pick = [...nodesOfLevel(expressions)].find(isPick);
  if (pick !== undefined) sharedPicks.push(obstacleAt("the pick among rows that may tie", pick));
}
