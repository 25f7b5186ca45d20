import { groupBy } from "../collections.ts";
import type { Input, SourceRules } from "../project/source.ts";
import type { Step } from "../project/step.ts";
import type { Interval } from "../time/interval.ts";
import { listInputs } from "./listing.ts";
import type { Look, Source } from "./source.ts";

/** An interval's files are where its own definition has them. If none is left there, they may have moved with an edit of `path`. */
async function listByDefinition(step: Step, intervals: readonly Interval[], look: Look): Promise<Map<number, Input>> {
  const found = new Map<number, Input>();
  for (const [earlier, own] of groupBy(intervals, look.definitionAt))
    for (const [startMs, input] of earlier === step ? [] : await listInputs(earlier, own, look))
      if (input.files.length > 0) found.set(startMs, input);
  const inputs = await listInputs(
    step,
    intervals.filter(({ startMs }) => !found.has(startMs)),
    look,
  );
  for (const [startMs, input] of found) inputs.set(startMs, input);
  return inputs;
}

/** Files that others deliver, each at a path that names its interval. */
export function fileSource(rules: Pick<SourceRules, "grace" | "recheck" | "isOptionalAt"> = {}): Source {
  return { ...rules, list: listByDefinition };
}
