import type { Connection } from "../engines/warehouse.ts";
import type { Cause, Column } from "../ledger/records.ts";
import type { LedgerEdit } from "../ledger/store.ts";
import {
  bucketMsOf,
  type Mark,
  marked,
  marksByInterval,
  marksByValue,
  marksForAll,
  rebuiltCause,
  type Subscriber,
} from "../plan/marks.ts";
import { instantOf, nameList, rowList } from "../sql/clauses.ts";
import { columnNamed, isTimeColumn } from "../sql/columns.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import type { Interval } from "../time/interval.ts";

/** What a write did to a table. */
export interface Delta {
  readonly step: string;
  readonly columns: readonly Column[];
  /** SELECTs of the columns and the interval. A row in both did not change. */
  readonly added: string;
  readonly removed: readonly string[];
  /** Intervals whose deliveries changed, even if no kept row did. */
  readonly delivered: readonly Cause[];
  /** A whole table has no intervals to tell apart, so `delivered` says all that its readers need. */
  readonly isWhole: boolean;
  /** Nothing left the table and all that was delivered entered it, so `delivered` already counts the change. */
  readonly isAppend: boolean;
  readonly intervalAt: (startMs: number) => Interval;
}

interface Counted {
  readonly at: number;
  readonly bucket: number | null;
  readonly added: number;
  readonly removed: number;
}

/** Counts the rows that really changed, by the interval that wrote them and by `bucket`. */
async function count(connection: Connection, delta: Delta, bucket: string | undefined): Promise<Counted[]> {
  const signed = (select: string, sign: number): string => `select *, ${sign} as _daybook_net from (${select}) s`;
  const all = [signed(delta.added, 1), ...delta.removed.map((select) => signed(select, -1))].join(" union all ");
  // A `by` reader does not care which interval delivered a row, so the same row from another is no change to it.
  const identity = bucket === undefined ? rowList(delta.columns) : nameList(delta.columns);
  const net = `select ${nameList(delta.columns)}, max(${INTERVAL_COLUMN}) as ${INTERVAL_COLUMN}, sum(_daybook_net) as _daybook_net
    from (${all}) a group by ${identity} having sum(_daybook_net) <> 0`;
  return connection.rows<Counted>(
    `select ${connection.dialect.epochMs(INTERVAL_COLUMN)} as at, ${bucket ?? "0"} as bucket,
       cast(sum(greatest(_daybook_net, 0)) as bigint) as added, cast(sum(greatest(-_daybook_net, 0)) as bigint) as removed
     from (${delta.removed.length === 0 ? all : net}) n group by 1, 2`,
  );
}

export function applyMarks(edit: LedgerEdit, marks: readonly Mark[]): void {
  for (const mark of marks) {
    const entry = edit.entry(mark.key, mark.startMs);
    if (entry === undefined) continue;
    edit.reopened.push([mark.key, mark.startMs]);
    const next = marked(entry, mark);
    if (next !== entry || entry.reopenedBy !== edit.tag) edit.put(mark.key, { ...next, reopenedBy: edit.tag });
  }
}

/** Marks as stale, in the write's own transaction, exactly the intervals that read a row which changed. */
export async function markReaders(
  connection: Connection,
  edit: LedgerEdit,
  subscribers: readonly Subscriber[],
  delta: Delta,
): Promise<void> {
  const causeOf = ({ at, added, removed }: Counted): Cause => ({
    ...delta.intervalAt(at),
    step: delta.step,
    kind: "rows",
    added,
    removed,
  });
  let owned = delta.isAppend ? delta.delivered.filter(({ kind }) => kind === "rows") : undefined;
  for (const subscriber of subscribers) {
    const { how, by = "" } = subscriber.read;
    const column = columnNamed(delta.columns.filter(isTimeColumn), by);
    if (how === "asOf" || delta.isWhole) applyMarks(edit, marksByInterval(subscriber, delta.delivered));
    else if (how !== "by") {
      owned ??= (await count(connection, delta, undefined)).map(causeOf);
      applyMarks(
        edit,
        marksByInterval(
          subscriber,
          how === "past" ? [...owned, ...delta.delivered.filter(({ kind }) => kind === "ran")] : owned,
        ),
      );
    } else if (column === undefined) {
      applyMarks(edit, marksForAll(subscriber, rebuiltCause(delta.step)));
    } else {
      const bucketMs = bucketMsOf(subscriber);
      const bucket = `cast(floor(${connection.dialect.epochMs(instantOf(column, subscriber.zone))} / cast(${bucketMs} as double precision)) as bigint)`;
      const changes = (await count(connection, delta, bucket)).map((row) => ({
        valueMs: (row.bucket ?? Number.MIN_SAFE_INTEGER) * bucketMs,
        cause: causeOf(row),
      }));
      applyMarks(edit, marksByValue(subscriber, changes));
    }
  }
}
