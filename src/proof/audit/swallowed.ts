import { sum } from "../../collections.ts";
import { DaybookError } from "../../errors.ts";
import { type Prepared, prepare } from "../../ingest/prepare.ts";
import type { FoundFile } from "../../project/source.ts";
import type { FileReading, Step } from "../../project/step.ts";
import { Scratch } from "../../scratch.ts";

/** How many rows an interval's CSV files hold, by their bytes, if one has a quote that is never closed. */
export function countSwallowed(
  step: Step,
  files: readonly FoundFile[],
  signal: AbortSignal | undefined,
): Promise<number | undefined> {
  const reading = step.reading as FileReading;
  return Scratch.during(async (scratch) => {
    const parts: Prepared[] = [];
    for (const file of files.filter(({ isCopy }) => !isCopy))
      parts.push(...(await prepare(file, { reading, scratch, signal, silence: step.options.silence })).parts);
    if (!parts.some(({ kind, count }) => kind === "csv" && count?.endsInQuotes)) return undefined;
    return sum(parts, ({ kind, count }) => (count?.records ?? 0) - Number(kind === "csv" && !reading.lacksHeader));
  }).catch((error: unknown) => (error instanceof DaybookError ? undefined : Promise.reject(error)));
}
