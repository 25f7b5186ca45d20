import { overlapRead } from "../reads/overlap.ts";
import type { Read } from "../reads/read.ts";
import { readFrom, sameRead } from "../reads/registry.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import { intervalStepsBeneath, stepWithId } from "./graph.ts";
import type { Pipeline, Step } from "./step.ts";
import { isDerived, isWhole, rowReads } from "./step.ts";

/** Where a `snapshot` model's dumps come from. With `read`, the model picks the rows that are an interval's. */
export interface DumpSource {
  readonly source: Step;
  readonly read?: Read;
}

function passesIntervals({ sortsBy, lookback }: Read): boolean {
  return sortsBy === INTERVAL_COLUMN && lookback === undefined;
}

function isByColumn({ by, lookback }: Read): boolean {
  return by !== undefined && lookback === undefined;
}

/** Beside a read of the interval itself, one with a `lookback` only adds to its rows. */
function ownReads(step: Step): Read[] {
  const plain = rowReads(step).filter(({ lookback }) => lookback === undefined);
  return plain.length > 0 ? plain : [...rowReads(step)];
}

function mayHaveColumn({ reading, sql }: Step, name: string): boolean {
  const declared = reading?.columns?.some((column) => column.name.toLowerCase() === name.toLowerCase());
  return declared ?? sql?.facts.words.has(name.toLowerCase()) ?? false;
}

/** It looks through the models between, whose SQL may leave nothing of a dump. */
function sourcesBeneath(pipeline: Pick<Pipeline, "graph">, read: Read): DumpSource[] {
  const step = stepWithId(pipeline, read.from);
  const inputs = isWhole(step) && isByColumn(read) ? intervalStepsBeneath(pipeline, step) : [];
  const dated = inputs.length === 1 ? inputs : inputs.filter((each) => mayHaveColumn(each, read.by ?? ""));
  if (dated.length > 0) return dated.map((source) => ({ source, read }));
  const reads = isDerived(step) ? ownReads(step) : [];
  const isFollowed = reads.every((each) => passesIntervals(each) || (passesIntervals(read) && isByColumn(each)));
  const beneath =
    reads.length > 0 && isFollowed ? reads.flatMap((each) => sourcesBeneath(pipeline, each)) : [{ source: step }];
  return passesIntervals(read) ? beneath : beneath.map(({ source }) => ({ source, read }));
}

export function dumpSourcesOf(pipeline: Pick<Pipeline, "graph">, model: Step): DumpSource[] {
  return ownReads(model).flatMap((read) => sourcesBeneath(pipeline, read));
}

/** The model with a read of each that it does not read itself, so that it hears when a dump comes or goes. */
export function withDumpReads(graph: Pipeline["graph"], step: Step): Step {
  const reads = (step.keying?.isSnapshot ? dumpSourcesOf({ graph }, step) : [])
    .filter(({ source }) => !rowReads(step).some(({ from }) => from === source.id))
    .map(({ source: { id }, read }) => {
      const address = { step: id.name, pipeline: id.pipeline === step.id.pipeline ? undefined : id.pipeline };
      const { how, by } = read?.from === id ? read : { how: overlapRead.how, by: undefined };
      return readFrom({ ...address, how, by, isIndirect: true }, step.id, step.grid.zone);
    })
    .filter((read, at, all) => ![...step.reads, ...all.slice(0, at)].some((known) => sameRead(known, read)));
  return reads.length === 0 ? step : { ...step, reads: [...step.reads, ...reads] };
}
