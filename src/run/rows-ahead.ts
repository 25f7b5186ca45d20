import { byColumnOf, storedOf } from "../steps/relations.ts";
import { plural } from "../text.ts";
import { formatLocal } from "../time/format.ts";
import { countOf, instantOf } from "../warehouse/sql.ts";
import type { Connection } from "../warehouse/warehouse.ts";
import type { Outlook } from "./outlook.ts";

/** Rows dated later than any interval that is due are not lost, but are in no result yet either. */
export async function notesOnRowsAhead(
  connection: Connection,
  outlook: Outlook,
  isOfInterest: (upstream: string) => boolean,
): Promise<string[]> {
  const { pipeline, ledger } = outlook;
  const notes: string[] = [];
  for (const reader of pipeline.steps.values()) {
    for (const read of reader.reads.filter((each) => each.how === "by" && isOfInterest(each.step))) {
      const stored = storedOf(connection, pipeline, ledger, read.step);
      if (stored === undefined || !ledger.hasWork(reader.name)) continue;
      const { grid } = reader;
      const { startMs } = grid.at(outlook.survey().dueCount(reader));
      const instant = instantOf(byColumnOf(stored, read), grid.zone.name);
      const count = await countOf(
        connection,
        `select 1 from ${stored.tables.main} where ${instant} >= ${connection.dialect.instant(startMs)}`,
      );
      const fate =
        startMs < grid.limitMs
          ? "will read them when their intervals fall due"
          : "will never read them, as that is past the pipeline's `end`";
      if (count > 0)
        notes.push(
          `In "${read.step}", ${plural(count, "row has", "rows have")} "${read.by}" at or after ${formatLocal(startMs, grid.zone)}. "${reader.name}" ${fate}.`,
        );
    }
  }
  return [...new Set(notes)];
}
