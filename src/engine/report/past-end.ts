import type { Ledger } from "../../ledger/ledger.ts";
import { hasWorkPastEnd } from "../../plan/edits.ts";
import type { Pipeline } from "../../project/step.ts";
import { listSome } from "../../text.ts";

/** An `end` that is moved earlier is an edit like any other, and removes no rows until it is applied. */
export function describeWorkPastEnd(pipeline: Pipeline, ledger: Ledger): string[] {
  const names = [...(pipeline.spec.end === undefined ? [] : pipeline.steps.values())]
    .filter((step) => hasWorkPastEnd(ledger, step))
    .map(({ name }) => name);
  if (names.length === 0) return [];
  const mend = `daybook run --rebuild ${names.join(",")} --allow-loss`;
  return [
    `Intervals from after the \`end\` of "${pipeline.name}" are still in ${listSome(names.map((name) => `"${name}"`))}, and are not kept up to date. To remove them: \`${mend}\`.`,
  ];
}
