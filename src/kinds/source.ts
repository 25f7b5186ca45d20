import { saveYielded } from "../origins/function/rows.ts";
import type { ExtractOptions, RunContext, StepSpec } from "../project/options.ts";
import { is } from "../project/schema.ts";
import { defineKind } from "./kind.ts";
import { FROM_ORIGIN, KEPT_FOR_FILES, originTraits } from "./shared-options.ts";

export interface SourceOptions<Name extends string = string> extends ExtractOptions<Name> {
  /** Yields the interval's rows as objects, singly or in arrays. */
  readonly read: (context: RunContext) => AsyncIterable<object> | Iterable<object> | Promise<Iterable<object>>;
  /** Also call `read` for the opening interval. */
  readonly history?: boolean;
}

declare module "../project/options.ts" {
  interface KindOptions<Name extends string> {
    source: SourceOptions<Name>;
  }
}

/** Saves the rows that a generator yields for the interval as a file, and loads that. */
export function source<const Name extends string = never>(options: SourceOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "source", options };
}

defineKind("source", {
  options: is.options({ read: is.action }, { ...FROM_ORIGIN, history: is.flag }),
  kept: KEPT_FOR_FILES,
  compile: (options, context) => ({
    ...originTraits(
      options,
      { format: "jsonl", question: {}, fetch: (...given) => saveYielded(...given, options.read) },
      {},
      context,
    ),
    hasHistory: options.history,
    runsFunction: true,
  }),
});
