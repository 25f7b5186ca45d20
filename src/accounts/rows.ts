import { sum } from "../collections.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Snapshot } from "../plan/planner.ts";
import { isWhole, type Step } from "../project/step.ts";
import { inIntervals, inWindow } from "../sql/clauses.ts";
import { DELETED } from "../sql/column.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import { asOneInterval, rowsByInterval } from "../tables/checksums.ts";
import { deliveriesOf } from "../tables/names.ts";
import { countOf } from "../tables/queries.ts";
import { type StoredTable, storedOf } from "../tables/stored.ts";
import type { Interval } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { type Count, lossesOf } from "./counts.ts";

/** All that a source has loaded. A mirror has rows that were since replaced, and its deletes, beside its table. */
export function loadedRowsOf(connection: Connection, step: Step, { tables, columns }: StoredTable): string {
  if (isWhole(step)) return asOneInterval(connection, tables.main);
  return tables.superseded === undefined ? tables.main : `(${deliveriesOf(tables, columns, "true")})`;
}

/** For a mirror: how many deletes some intervals delivered. */
export async function deletesIn(
  connection: Connection,
  stored: StoredTable | undefined,
  where: string,
): Promise<{ deleted?: number }> {
  if (!stored?.tables.marksDeletes) return {};
  return {
    deleted: await countOf(connection, `select 1 from ${stored.tables.superseded} where ${DELETED.name} and ${where}`),
  };
}

/** The rows that the reader counted in the files, against those that are in the table. */
export async function countRows(
  connection: Connection,
  snapshot: Snapshot,
  step: Step,
  stored: StoredTable,
  intervals: readonly Interval[],
): Promise<Count> {
  const where = isWhole(step) ? "true" : inIntervals(connection.dialect, intervals);
  const inTable = await rowsByInterval(connection, loadedRowsOf(connection, step, stored), where);
  const deletes = await deletesIn(connection, stored, where);
  const entries = [...new Set(intervals.map(({ startMs }) => startMs))].flatMap(
    (startMs) => snapshot.ledger.entry(step.id, startMs) ?? [],
  );
  const losses = lossesOf(
    step,
    entries.map(({ startMs, built }) => ({ at: startMs, lost: (built?.rows ?? 0) - (inTable.get(startMs) ?? 0) })),
  );
  const rejected = sum(entries, (entry) => entry.built?.rejected ?? 0);
  const erased = sum(entries, (entry) => entry.built?.erased ?? 0);
  const arrived = sum(entries, (entry) => entry.built?.rows ?? 0) + rejected + erased;
  const lost = sum(losses, (loss) => loss.lost);
  return {
    pipeline: snapshot.pipeline.name,
    step: step.name,
    counts: "rows",
    arrived,
    loaded: arrived - rejected - erased - lost - (deletes.deleted ?? 0),
    rejected,
    ...deletes,
    ...(erased > 0 && { erased }),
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
  return rowsByInterval(
    connection,
    loadedRowsOf(connection, step, stored),
    inWindow(connection.dialect, INTERVAL_COLUMN, range),
  );
}
