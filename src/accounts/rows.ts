import { sum } from "../collections.ts";
import type { Connection } from "../engines/warehouse.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Snapshot } from "../plan/planner.ts";
import { isWhole, type Step } from "../project/step.ts";
import { inIntervals, inWindow } from "../sql/clauses.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import { asOneInterval, rowsByInterval } from "../tables/checksums.ts";
import { type StoredTable, storedOf } from "../tables/stored.ts";
import type { Interval } from "../time/interval.ts";
import { type Count, lossesOf } from "./counts.ts";

/** The rows that the reader counted in the files, against those that are in the table. */
export async function countRows(
  connection: Connection,
  snapshot: Snapshot,
  step: Step,
  stored: StoredTable,
  intervals: readonly Interval[],
): Promise<Count> {
  const { main } = stored.tables;
  const inTable = isWhole(step)
    ? await rowsByInterval(connection, asOneInterval(connection, main), "true")
    : await rowsByInterval(connection, main, inIntervals(connection.dialect, intervals));
  const entries = [...new Set(intervals.map(({ startMs }) => startMs))].flatMap(
    (startMs) => snapshot.ledger.entry(step.id, startMs) ?? [],
  );
  const losses = lossesOf(
    step,
    entries.map(({ startMs, built }) => ({ at: startMs, lost: (built?.rows ?? 0) - (inTable.get(startMs) ?? 0) })),
  );
  const rejected = sum(entries, (entry) => entry.built?.rejected ?? 0);
  const arrived = sum(entries, (entry) => entry.built?.rows ?? 0) + rejected;
  const lost = sum(losses, (loss) => loss.lost);
  return {
    pipeline: snapshot.pipeline.name,
    step: step.name,
    counts: "rows",
    arrived,
    loaded: arrived - rejected - lost,
    rejected,
    lost,
    losses,
  };
}

/** How many rows each of a step's intervals in a range has in its table now, by the interval's start. */
export async function rowsInTable(
  connection: Connection,
  ledger: Ledger,
  step: Step,
  range: Interval,
): Promise<Map<number, number>> {
  const stored = storedOf(connection, ledger, step.id);
  if (stored === undefined || isWhole(step)) return new Map();
  return rowsByInterval(connection, stored.tables.main, inWindow(connection.dialect, INTERVAL_COLUMN, range));
}
