import { quoteText } from "../../sql/text.ts";
import type { Node } from "../../sql/tree.ts";
import type { Duck } from "./duck.ts";

/** A statement's logical plan, or its `error`. Whole constants come as text, since a number may not hold them. */
export async function planOf(duck: Duck, sql: string, isOptimized: boolean): Promise<Node> {
  const [{ plan = "{}" } = {}] = await duck.rows<{ plan?: string }>(
    `select json_serialize_plan(${quoteText(sql)}, optimize := ${isOptimized}, skip_null := true, skip_empty := true) as plan`,
  );
  // It has no JSON for some constants, such as a BIT.
  if (plan === "") return { error: true };
  return JSON.parse(
    plan.replace(/"value":(-?\d+)(?=[,}])|"(?:[^"\\]|\\.)*"|(-?Infinity|-?NaN)/gi, (found, digits, odd) =>
      digits === undefined ? (odd === undefined ? found : "null") : `"value":"${digits}"`,
    ),
  );
}
