import { rebuiltCause } from "../ledger/causes.ts";
import type { Cause } from "../ledger/records.ts";
import type { ChangeSet, ValueChange } from "../reads/read.ts";
import { instantOf } from "../sql/clauses.ts";
import { type Column, DELETED } from "../sql/column.ts";
import { columnNamed, INSTANT_TYPE, isTimeColumn } from "../sql/columns.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import { fingerprintOfRow } from "../tables/checksums.ts";
import { type KeyedRows, lastStanding } from "../tables/history.ts";
import { deliveriesOf } from "../tables/names.ts";
import { ALL_TIME, type Interval } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";

/** What a write did to a table. */
export interface Delta {
  readonly step: string;
  readonly columns: readonly Column[];
  /** SELECTs of the columns and the interval. A row in both did not change. */
  readonly added: string;
  readonly removed: readonly string[];
  /** Intervals whose deliveries changed, even if no kept row did. */
  readonly delivered: readonly Cause[];
  /** Nothing left the table and all that was delivered entered it, so `delivered` already counts the change. */
  readonly isAppend: boolean;
  /** The same row in another interval is another row. */
  readonly seesInterval?: boolean | undefined;
  /** No interval has both added and removed rows. */
  readonly isDisjoint?: boolean;
  readonly intervalAt: (startMs: number) => Interval;
  /** That of the write's connection. */
  readonly zone: string;
  /** For a keyed table: what its intervals delivered, before and after. Absent where that is not all that changed. */
  readonly redelivered?: Pick<Delta, "columns" | "added" | "removed"> | undefined;
}

/** While they are worked on, values go by names that a user's SQL cannot reach by mistake. */
export function valueName(at: number): string {
  return `_daybook_value_${at}`;
}

export function valueList(count: number, prefix: string = ""): string {
  return Array.from({ length: count }, (_, at) => prefix + valueName(at)).join(", ");
}

interface Counted {
  readonly at: number;
  readonly bucket: number | null;
  readonly added: number;
  readonly removed: number;
}

/** A SELECT of the rows that changed, each with some `values` of its own, its interval, and how many more of it there are now. */
export function netRows(
  { dialect }: Connection,
  delta: Pick<Delta, "columns" | "added" | "removed" | "isDisjoint" | "seesInterval">,
  values: readonly string[],
): string {
  const noneCancel = delta.removed.length === 0 || (delta.isDisjoint === true && values.length === 0);
  const compared = [...delta.columns, ...(delta.seesInterval ? [{ name: INTERVAL_COLUMN, type: INSTANT_TYPE }] : [])];
  const print = noneCancel ? "0" : fingerprintOfRow(dialect, compared);
  const named = values.map((value, at) => `${value} as ${valueName(at)}, `).join("");
  const signed = (select: string, sign: number): string =>
    `select ${print} as _daybook_print, ${named}${INTERVAL_COLUMN}, ${sign} as _daybook_net from (${select}) s`;
  const all = [signed(delta.added, 1), ...delta.removed.map((select) => signed(select, -1))].join(" union all ");
  if (noneCancel) return all;
  // A reader that goes by values does not care which interval delivered a row, so the same row from another is no change to it.
  const groups = values.length === 0 ? INTERVAL_COLUMN : valueList(values.length);
  return `select ${values.length === 0 ? "" : `${groups}, `}max(${INTERVAL_COLUMN}) as ${INTERVAL_COLUMN}, sum(_daybook_net) as _daybook_net
    from (${all}) a group by _daybook_print, ${groups} having sum(_daybook_net) <> 0`;
}

/** Counts the rows that really changed, by the interval that wrote them and by `bucket`. */
async function count(connection: Connection, delta: Delta, bucket: string | undefined): Promise<Counted[]> {
  return connection.rows<Counted>(
    `select ${connection.dialect.epochMs(INTERVAL_COLUMN)} as at, ${bucket === undefined ? "0" : valueName(0)} as bucket,
       cast(sum(greatest(_daybook_net, 0)) as bigint) as added, cast(sum(greatest(-_daybook_net, 0)) as bigint) as removed
     from (${netRows(connection, delta, bucket === undefined ? [] : [bucket])}) n group by 1, 2`,
  );
}

/** Stands for NULL among a column's values. It sorts before all time. */
const NO_VALUE = Number.MIN_SAFE_INTEGER;

/** What readers that go by time ask about some changed rows. */
export function changeOfRows(connection: Connection, delta: Delta): ChangeSet {
  const causeOf = ({ at, added, removed }: Counted): Cause => ({
    ...delta.intervalAt(at),
    step: delta.step,
    kind: "rows",
    added,
    removed,
  });
  let rows = delta.isAppend ? delta.delivered.filter(({ kind }) => kind === "rows") : undefined;
  return {
    deliveries: delta.delivered,
    async rows(): Promise<Cause[]> {
      rows ??= (await count(connection, delta, undefined)).map(causeOf);
      return rows;
    },
    async values(name, zone, bucketMs): Promise<ValueChange[]> {
      const column = columnNamed(delta.columns.filter(isTimeColumn), name);
      if (column === undefined) return [{ values: ALL_TIME, cause: rebuiltCause(delta.step) }];
      const bucket = `cast(floor(${connection.dialect.epochMs(instantOf(connection.dialect, column, zone.name))} / cast(${bucketMs} as double precision)) as bigint)`;
      return (await count(connection, delta, bucket)).map((row) => {
        const valueMs = row.bucket === null ? NO_VALUE : row.bucket * bucketMs;
        return { values: { startMs: valueMs, endMs: valueMs }, cause: causeOf(row) };
      });
    },
  };
}

/** A write to a keyed table. `own` selects its intervals, and `before` is a SELECT of what they had delivered, if anything. */
interface Redelivery {
  readonly own: string;
  readonly before: string | undefined;
  readonly intervalAt: (startMs: number) => Interval;
}

/** As `ChangeSet.outranked`. */
export async function outrankedBy(
  connection: Connection,
  table: KeyedRows,
  { own, before, intervalAt }: Redelivery,
): Promise<Map<number, Interval>> {
  const { dialect, tables, columns } = table;
  const after = deliveriesOf(tables, columns, own);
  const print = fingerprintOfRow(dialect, tables.marksDeletes ? [...columns, DELETED] : columns);
  // An interval delivers a key once, so a row that stands on both sides is there twice.
  const changed =
    before &&
    `select * from (select *, count(*) over (partition by ${print}, ${INTERVAL_COLUMN}) as _daybook_sides
    from (${before} union all ${after}) b) c where _daybook_sides = 1`;
  const found = await connection.rows<{ at: number; until: number }>(
    `select ${dialect.epochMs(INTERVAL_COLUMN)} as at, ${dialect.epochMs("_daybook_until")} as until
     from (${lastStanding(table, changed ?? after)}) s where _daybook_until is not null`,
  );
  return new Map(found.map(({ at, until }) => [at, intervalAt(until)]));
}
