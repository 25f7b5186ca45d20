// The engine keeps a map's keys sorted. Jinja keeps them as they were written, and the branches of a CASE depend on that.

import { refusal } from "../../errors.ts";
import { itemsIn } from "./literals.ts";

/** The filters that go through a map's keys. A loop does so by `list`. */
const WALKING = "items list first last join map select reject reverse unique batch slice".split(" ");

/** Stands for a key that is not written out. */
export const COMPUTED = "none";

/** The keys of each map that a template writes out, as their source. */
export type WrittenMaps = readonly (readonly string[])[];

/** A filter's subject as a list in the written order, if it is such a map. `evaluate` gives an expression's literal. */
export function inWrittenOrder(
  filter: string,
  subject: string,
  maps: WrittenMaps,
  evaluate: (expression: string) => string,
): string | undefined {
  if (!WALKING.includes(filter) || !subject.startsWith("{")) return undefined;
  const size = evaluate(`${subject} | length`);
  const orders = new Set(
    maps
      .filter((keys) => String(keys.length) === size)
      .map((keys) => evaluate(`[${keys.join(", ")}] | select("in", ${subject})`))
      .filter((keys) => evaluate(`${keys} | length`) === size),
  );
  const [keys, other] = orders;
  if (
    keys === undefined &&
    Number(size) > 1 &&
    maps.some((each) => each.includes(COMPUTED) && String(each.length) === size)
  )
    throw refusal(
      "bad_template",
      "A map with a computed key does not keep its order.",
      "Write it as a list of pairs, or go through it with `| dictsort`.",
    );
  if (keys === undefined) return undefined;
  if (other !== undefined)
    throw refusal(
      "bad_template",
      `Two maps have the keys ${keys} in different orders, and only one order is kept.`,
      "Write them in the same order, or as lists of pairs.",
    );
  if (filter !== "items") return keys;
  const pairs = new Map(itemsIn(evaluate(`${subject} | items`)).map((pair) => [itemsIn(pair)[0], pair]));
  return `[${itemsIn(keys)
    .map((key) => pairs.get(key))
    .join(", ")}]`;
}
