import { join } from "node:path";
import { failure } from "../errors.ts";
import { locationOf, patternOf } from "../ingest/locations.ts";
import type { PipelineSettings } from "../project/step.ts";
import { redact } from "../secrets.ts";
import { zoneNamed } from "../time/zone.ts";

const USUAL_FOLDER = ".daybook/extracts";

/** The folder that has a pipeline's records, which others may share. */
export function recordsRootOf(pipeline: PipelineSettings): string {
  const { dir, records, vars, library } = pipeline;
  if (records === undefined) return join(dir, USUAL_FOLDER);
  const context = { interval: undefined, zone: zoneNamed("UTC"), vars, library };
  return locationOf(patternOf(pipeline, records, context, false)).replace(/\/$/, "");
}

/** The folder of those that are its own. */
export function recordsFolderOf(pipeline: PipelineSettings): string {
  return `${recordsRootOf(pipeline)}/${pipeline.name}`;
}

/** A location as a message gives it. */
export function shownFrom({ dir }: Pick<PipelineSettings, "dir">, location: string): string {
  return redact(location.startsWith(`${dir}/`) ? location.slice(dir.length + 1) : location);
}

export function lostRecord(pipeline: PipelineSettings, location: string, what: string): Error {
  return failure(
    "broken_record",
    `${shownFrom(pipeline, location)}, which has ${what}, is gone or out of date.`,
    "Restore it from a backup. If another machine has it, keep it where all can reach it, with the pipeline's `records`.",
  );
}
