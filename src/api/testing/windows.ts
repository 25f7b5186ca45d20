import { startNamed } from "../../plan/ranges.ts";
import type { PipelineSource } from "../../project/project.ts";
import { nameOf } from "../../time/format.ts";
import { projectFrom } from "../open.ts";
import { demandWhole } from "../options.ts";
import { type Choice, sole, stepIn } from "./choice.ts";

export interface Window {
  /** The interval's name, as `--from` and `runStep` take it. */
  readonly name: string;
  readonly start: Date;
  readonly end: Date;
  readonly hours: number;
}

/** A pipeline's first windows, or those from `from` on, or a step's own. It needs no data and no warehouse. */
export async function windows(
  source: PipelineSource,
  options: Choice & { count?: number; from?: string | Date; step?: string } = {},
): Promise<Window[]> {
  const { count = 3, from, step } = options;
  demandWhole("count", count, 1, 100_000);
  const pipeline = sole((await projectFrom(source, options)).pipelines);
  const { grid } = step === undefined ? pipeline : stepIn(pipeline, step);
  const first = from === undefined ? 0 : grid.ticksBefore(startNamed(pipeline, from));
  return Array.from({ length: count }, (_, at) => grid.at(first + at))
    .filter(({ startMs }) => startMs < grid.limitMs)
    .map((each) => ({
      name: nameOf(each, grid.zone),
      start: new Date(each.startMs),
      end: new Date(each.endMs),
      hours: (each.endMs - each.startMs) / 3_600_000,
    }));
}
