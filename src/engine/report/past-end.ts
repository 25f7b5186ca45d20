import type { Ledger } from "../../ledger/ledger.ts";
import { holdsWork } from "../../ledger/records.ts";
import { hasTable, isWhole, type Pipeline, type Step } from "../../project/step.ts";
import { listSome } from "../../text.ts";

function hasWorkPastEnd(ledger: Ledger, { id, grid: { limitMs } }: Step): boolean {
  const { compactedRanges, loose } = ledger.entriesOf(id);
  const isPast = ({ startMs }: { readonly startMs: number }): boolean => startMs >= limitMs;
  return (
    [...loose.values()].some((entry) => isPast(entry) && holdsWork(entry)) ||
    compactedRanges.some((compacted) => compacted.endMs > limitMs && compacted.intervals().some(isPast))
  );
}

/** An `end` that is moved earlier removes no rows, which may be what was meant. But a clean rebuild would lack them. */
export function describeWorkPastEnd(pipeline: Pipeline, ledger: Ledger): string[] {
  const names = [...(pipeline.spec.end === undefined ? [] : pipeline.steps.values())]
    .filter((step) => hasTable(step) && !isWhole(step) && hasWorkPastEnd(ledger, step))
    .map(({ name }) => name);
  if (names.length === 0) return [];
  const mend = `daybook run --rebuild ${names.join(",")} --allow-loss`;
  return [
    `Intervals from after the \`end\` of "${pipeline.name}" are still in ${listSome(names.map((name) => `"${name}"`))}, and are not kept up to date. To remove them: \`${mend}\`.`,
  ];
}
