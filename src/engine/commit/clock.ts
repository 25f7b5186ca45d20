// The clock stands still in a transaction, so a step that reads it would not see the steps before it as earlier.

import type { Pipeline, Step } from "../../project/step.ts";
import { CLOCKS, wordsIn } from "../../sql/facts.ts";
import { quoteName } from "../../sql/text.ts";
import type { Catalog } from "../../warehouses/warehouse.ts";

/** The words of each name whose SQL Daybook has not seen. */
export type Unseen = readonly (readonly string[])[];

export async function unseenIn(catalog: Catalog): Promise<Unseen> {
  return [...new Set(await catalog.routines())].map((name) => [...wordsIn(quoteName(name))]);
}

export function mayReadClock(graph: Pipeline["graph"], step: Step, unseen: Unseen): boolean {
  const upstream = step.reads.flatMap(({ from }) => graph.get(from) ?? []);
  const words = new Set([
    ...[step.sql, ...step.checks].flatMap((sql) => [...(sql?.facts.words ?? [])]),
    ...wordsIn(upstream.map(({ source }) => source?.table ?? "").join(" ")),
  ]);
  return (
    [...words].some((word) => CLOCKS.test(word.toLowerCase())) ||
    unseen.some((name) => name.every((word) => words.has(word))) ||
    upstream.some((each) => each.output === "view" && mayReadClock(graph, each, unseen))
  );
}
