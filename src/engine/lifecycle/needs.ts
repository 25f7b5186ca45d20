// Which intervals of a step's readers were made of the rows that are about to expire.

import type { Cell } from "../../plan/planner.ts";
import { nameIn } from "../../project/graph.ts";
import { isExposed, takesAll, usesRows } from "../../project/lifecycle.ts";
import { isView, isWhole, type Step } from "../../project/step.ts";
import { byColumnOf } from "../../reads/by-column.ts";
import type { Read } from "../../reads/read.ts";
import { sameRead } from "../../reads/registry.ts";
import { subscribersOf } from "../../reads/subscribers.ts";
import { inIntervals, instantOf } from "../../sql/clauses.ts";
import { INTERVAL_COLUMN } from "../../sql/text.ts";
import { Relations } from "../../tables/select/relations.ts";
import { FOREVER_MS, HOUR_MS, type Interval, OPENING_MS } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";

export interface Reader {
  readonly snapshot: LiveSnapshot;
  readonly step: Step;
  /** Its reads of the expiring step, by any definition that built some of it. */
  readonly reads: readonly Read[];
}

/** By the start of each expiring interval: the indexes of the reader's that need it. */
export type Needed = Map<number, Set<number>>;

/** Those that shrink with the step are not among them. `snapshotOf` gives that of a pipeline which the command has. */
export function readersOf(
  own: LiveSnapshot,
  step: Step,
  snapshotOf: (pipeline: string) => LiveSnapshot | undefined,
): Reader[] | string {
  const { pipeline, ledger } = own;
  const subscribers = subscribersOf(ledger, step.id).filter(({ isChecks }) => !isChecks);
  const ids = new Set([
    ...[...pipeline.graph.values()]
      .filter(({ reads }) => reads.some(({ from }) => from === step.id))
      .map(({ id }) => id),
    ...subscribers.map(({ id }) => id.live),
  ]);
  const readers: Reader[] = [];
  for (const id of ids) {
    const snapshot = snapshotOf(id.pipeline);
    const reader = snapshot?.pipeline.steps.get(id.name);
    if (snapshot === undefined || reader === undefined)
      return `"${nameIn(pipeline.name, id)}" reads it, and ${snapshot ? "is no longer in the file: `daybook drop` it" : "is not part of this command"}`;
    const reads = [
      ...reader.reads.filter(({ from }) => from === step.id),
      ...subscribers.filter((each) => each.id === id).map(({ read }) => read),
    ].filter(
      (read, at, all) =>
        usesRows(reader, read) &&
        isExposed(read, step) &&
        !(reader.overRetained && (isWhole(reader) || takesAll(read, step))) &&
        all.findIndex((other) => sameRead(read, other)) === at,
    );
    if (reads.length === 0 || isView(reader)) continue;
    if (reader.isHighWaterMark && reader.overRetained) continue;
    if (reader.isHighWaterMark) return `"${nameIn(pipeline.name, id)}" goes by a high-water mark, and cannot be sealed`;
    if (reads.some((read) => takesAll(read, step)))
      return `"${nameIn(pipeline.name, id)}" was built by a definition that reads all of it`;
    readers.push({ snapshot, step: reader, reads });
  }
  return readers;
}

/** The reader's intervals from the one that holds an instant, for as long as `reaches` holds. */
function indexesFrom({ grid }: Step, instantMs: number, reaches: (at: Interval) => boolean): number[] {
  const indexes: number[] = [];
  for (let index = grid.indexOf(instantMs); grid.at(index).startMs < grid.limitMs && reaches(grid.at(index)); index++)
    indexes.push(index);
  return indexes;
}

/** For a read by a column: the least and the greatest value among each interval's rows, in each stretch of time that has any. */
async function valuesIn(
  connection: Connection,
  { snapshot, step }: Reader,
  read: Read,
  intervals: readonly Interval[],
): Promise<{ at: number; least: number; most: number }[]> {
  const { dialect } = connection;
  const relations = new Relations(connection, snapshot.ledger, { pipeline: snapshot.pipeline, step, id: step.id });
  if (relations.stored(read.from) === undefined) return [];
  await connection.setZone(step.grid.zone.name);
  const table = relations.tableOf(read, true);
  const value = dialect.epochMs(instantOf(dialect, byColumnOf(table, read), step.grid.zone.name));
  const { startMs, endMs } = step.grid.at(0);
  const stretchMs = Math.max(1000, Math.min(endMs - startMs, HOUR_MS));
  return connection.rows(
    `select i as at, min(v) as least, max(v) as most from (select ${dialect.epochMs(INTERVAL_COLUMN)} as i, ${value} as v
      from (${table.rows(inIntervals(dialect, intervals))}) r) d where v is not null group by i, floor(v / ${stretchMs}.0)`,
  );
}

export async function neededBy(
  connection: Connection,
  reader: Reader,
  upstream: Step,
  cells: readonly Cell[],
): Promise<Needed> {
  const { step } = reader;
  const needed: Needed = new Map(cells.map(({ interval }) => [interval.startMs, new Set()]));
  const add = (startMs: number, indexes: readonly number[]): void => {
    for (const index of indexes) needed.get(startMs)?.add(index);
  };
  for (const read of reader.reads) {
    for (const { interval, index } of cells) {
      const rangeOf = (at: Interval): { first: number; last: number } =>
        read.needs(at, upstream.grid) as { first: number; last: number };
      // The past is needed as it stood, by those that end before the last version which is to go did.
      const near =
        read.extent === "history"
          ? indexesFrom(step, index <= 0 ? OPENING_MS : interval.startMs - 1, (at) => at.endMs < interval.endMs)
          : indexesFrom(step, interval.startMs, (at) => rangeOf(at).first <= index).filter(
              (at) => rangeOf(step.grid.at(at)).last >= index,
            );
      add(interval.startMs, near);
    }
    const values =
      read.by === undefined
        ? []
        : await valuesIn(
            connection,
            reader,
            read,
            cells.map(({ interval }) => interval),
          );
    for (const { at, least, most } of values)
      add(
        at,
        indexesFrom(
          step,
          Math.min(Math.max(least, OPENING_MS), FOREVER_MS - 1),
          (each) => read.window(each).startMs <= most,
        ),
      );
  }
  return needed;
}
