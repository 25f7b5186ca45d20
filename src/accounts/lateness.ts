import type { StepId } from "../ledger/step-id.ts";
import type { Snapshot } from "../plan/planner.ts";
import { stepWithId, withAncestors } from "../project/graph.ts";
import { isWhole } from "../project/step.ts";
import { writtenName } from "../reads/registry.ts";
import { instantOf, inWindow } from "../sql/clauses.ts";
import { columnNamed, isTimeColumn } from "../sql/columns.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import type { StoredTable } from "../tables/stored.ts";
import { type Interval, OPENING_MS } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import type { Lateness } from "./counts.ts";

/** For each column that something reads `by`, how late the rows of the range arrived. */
export async function measureLateness(
  connection: Connection,
  snapshot: Snapshot,
  range: Interval,
  storedOf: (id: StepId) => StoredTable | undefined,
): Promise<Lateness[]> {
  const { pipeline } = snapshot;
  const { dialect } = connection;
  const found = new Map<string, Lateness>();
  for (const reader of pipeline.steps.values()) {
    for (const { record, from, by } of reader.reads) {
      const step = writtenName(record);
      // A whole table does not say when its rows arrived.
      if (by === undefined || isWhole(stepWithId(pipeline, from)) || found.has(`${step} ${by}`)) continue;
      const stored = storedOf(from);
      const times = stored?.columns.filter(isTimeColumn) ?? [];
      const column = columnNamed(times, by);
      if (stored === undefined || column === undefined) continue;
      const sources = [...withAncestors(pipeline, [stepWithId(pipeline, from)])].filter(
        (each) => each.reading !== undefined,
      );
      const arrival = sources
        .map((source) => columnNamed(times, source.time ?? ""))
        .find((each) => each !== undefined && each !== column);
      const zone = reader.grid.zone.name;
      const lateMs = `greatest(0, ${dialect.epochMs(arrival === undefined ? INTERVAL_COLUMN : instantOf(dialect, arrival, zone))} - ${dialect.epochMs(instantOf(dialect, column, zone))})`;
      // The opening interval's start says nothing of when its rows came.
      const window = {
        ...range,
        startMs: Math.max(range.startMs, arrival === undefined ? OPENING_MS + 1 : OPENING_MS),
      };
      const [row] = await connection.rows<{ median: number | null; p99: number; worst: number }>(
        `select percentile_disc(0.5) within group (order by late) as median, percentile_disc(0.99) within group (order by late) as p99, max(late) as worst
         from (select ${lateMs} as late from ${stored.tables.main} where ${inWindow(dialect, INTERVAL_COLUMN, window)}) l`,
      );
      if (row === undefined || row.median === null) continue;
      const seconds = { median: row.median / 1000, p99: row.p99 / 1000, worst: row.worst / 1000 };
      found.set(`${step} ${by}`, {
        pipeline: pipeline.name,
        step,
        column: column.name,
        arrival: arrival?.name ?? null,
        ...seconds,
      });
    }
  }
  return [...found.values()];
}
