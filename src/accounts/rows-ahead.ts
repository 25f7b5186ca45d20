import type { StepId } from "../ledger/step-id.ts";
import { dueCount } from "../plan/due.ts";
import { definitionsInUse } from "../plan/edits.ts";
import type { Snapshot } from "../plan/planner.ts";
import { stepWithId } from "../project/graph.ts";
import { hasTable } from "../project/step.ts";
import { byColumnOf } from "../reads/by-column.ts";
import { upstreamOf } from "../reads/registry.ts";
import { instantOf } from "../sql/clauses.ts";
import { countOf } from "../tables/queries.ts";
import { Relations } from "../tables/select/relations.ts";
import { plural } from "../text.ts";
import { formatLocal } from "../time/format.ts";
import type { Connection } from "../warehouses/warehouse.ts";

/** Rows dated outside every interval that is due are not lost, but are in no result either. */
export async function notesOnRowsAhead(
  connection: Connection,
  snapshot: Snapshot,
  isOfInterest: (upstream: StepId) => boolean,
): Promise<string[]> {
  const { pipeline, ledger } = snapshot;
  const notes: string[] = [];
  for (const reader of pipeline.steps.values()) {
    for (const read of reader.reads.filter((each) => each.by !== undefined && isOfInterest(each.from))) {
      const relations = new Relations(connection, ledger, { pipeline, step: reader, id: reader.id });
      // Through a view that has been edited, the column may not be there yet.
      const isReadable =
        read.via === undefined ||
        definitionsInUse(ledger, upstreamOf(read.via, reader.id)).join() ===
          stepWithId(pipeline, upstreamOf(read.via, reader.id)).definition;
      if (relations.stored(read.from) === undefined || !ledger.hasWork(reader.id) || !isReadable) continue;
      const table = relations.tableOf(read);
      await connection.setZone(reader.grid.zone.name);
      const { grid } = reader;
      const { startMs } = grid.at(dueCount(reader, snapshot.nowMs));
      const instant = instantOf(connection.dialect, byColumnOf(table, read), grid.zone.name);
      const note = async (isOutside: string, edgeMs: number, side: string, fate: string): Promise<void> => {
        const outside = table.rows(`${instant} ${isOutside} ${connection.dialect.instant(edgeMs)}`);
        const count = await countOf(connection, outside);
        const rows = plural(count, "row has", "rows have");
        if (count > 0)
          notes.push(
            `In "${(read.via ?? read).step}", ${rows} "${read.by}" ${side} ${formatLocal(edgeMs, grid.zone)}. "${reader.name}" ${fate}.`,
          );
      };
      const fate =
        startMs < grid.limitMs
          ? "will read them when their intervals fall due"
          : "will never read them, as that is past the pipeline's `end`";
      await note(">=", startMs, "at or after", fate);
      if (!hasTable(reader))
        await note(
          "<",
          read.window(grid.at(0)).startMs,
          "before",
          "writes no file for them, as that is before `start`",
        );
    }
  }
  return [...new Set(notes)];
}
