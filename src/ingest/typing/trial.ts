import { Duck } from "../../drivers/duckdb/duck.ts";
import type { StepOptions } from "../../project/options.ts";
import type { FoundFile } from "../../project/source.ts";
import type { FileReading } from "../../project/step.ts";
import { ALL_TIME } from "../../time/interval.ts";
import { zoneNamed } from "../../time/zone.ts";
import { withStagedFiles } from "./stage.ts";

const MOST_REJECTS = 10_000;

/** Stages files for no step, and gives the rows that do not fit, as text. */
export function tryReading(
  reading: FileReading,
  silence: StepOptions["silence"],
  files: readonly FoundFile[],
): Promise<Record<string, string | null>[]> {
  const step = { name: "", grid: { zone: zoneNamed("UTC") }, options: { silence }, reading, copies: "all" } as const;
  return Duck.borrow((duck) =>
    withStagedFiles(duck, step, [{ interval: ALL_TIME, files }], undefined, async ({ rejects }) => {
      if (!reading.rejects || rejects === "") return [];
      const rows = await duck.rows<{ text: string }>(
        `select distinct "row"::varchar as text from (${rejects}) limit ${MOST_REJECTS}`,
      );
      return rows.map(({ text }) => JSON.parse(text));
    }),
  );
}
