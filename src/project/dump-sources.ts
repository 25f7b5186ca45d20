import { overlapRead } from "../reads/overlap.ts";
import type { Read } from "../reads/read.ts";
import { readFrom, sameRead } from "../reads/registry.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import { stepWithId } from "./graph.ts";
import type { Pipeline, Step } from "./step.ts";
import { isDerived, rowReads } from "./step.ts";

/** Where a `snapshot` model's dumps come from. With `read`, the model picks the rows that are an interval's. */
export interface DumpSource {
  readonly source: Step;
  readonly read?: Read;
}

function passesIntervals({ sortsBy, lookback }: Read): boolean {
  return sortsBy === INTERVAL_COLUMN && lookback === undefined;
}

/** It looks through the models between, whose SQL may leave nothing of a dump. */
function sourcesBeneath(pipeline: Pick<Pipeline, "graph">, read: Read): Step[] {
  const step = stepWithId(pipeline, read.from);
  const reads = isDerived(step) ? rowReads(step) : [];
  return reads.length > 0 && reads.every(passesIntervals)
    ? reads.flatMap((each) => sourcesBeneath(pipeline, each))
    : [step];
}

export function dumpSourcesOf(pipeline: Pick<Pipeline, "graph">, model: Step): DumpSource[] {
  return rowReads(model).flatMap((read) =>
    sourcesBeneath(pipeline, read).map((source) => (passesIntervals(read) ? { source } : { source, read })),
  );
}

/** The model with a read of each that it does not read itself, so that it hears when a dump comes or goes. */
export function withDumpReads(graph: Pipeline["graph"], step: Step): Step {
  const sources = new Set(step.keying?.isSnapshot ? dumpSourcesOf({ graph }, step).map(({ source }) => source.id) : []);
  const reads = [...sources]
    .filter((id) => !rowReads(step).some(({ from }) => from === id))
    .map(({ name, pipeline }) => ({ step: name, pipeline: pipeline === step.id.pipeline ? undefined : pipeline }))
    .map((address) => readFrom({ ...address, how: overlapRead.how, isIndirect: true }, step.id, step.grid.zone))
    .filter((read) => !step.reads.some((known) => sameRead(known, read)));
  return reads.length === 0 ? step : { ...step, reads: [...step.reads, ...reads] };
}
