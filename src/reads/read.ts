import type { Mark } from "../ledger/causes.ts";
import type { Cause, ReadRecord, Subscription, Tracking } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import type { Column } from "../sql/column.ts";
import type { Dialect } from "../sql/dialect.ts";
import type { Grid } from "../time/grid.ts";
import type { Interval } from "../time/interval.ts";
import type { Zone } from "../time/zone.ts";

/** A template's request for a table. `step` is absent for `this`. */
export interface Mention {
  readonly call: string;
  readonly step?: string;
  readonly by?: string;
  /** Its `by`, for a call that takes several. */
  readonly columns?: readonly string[];
  readonly lookback?: string;
}

/** The upstream's intervals from `first` to `last`, by index; or just its table, with whatever has been loaded; or nothing. */
export type Needs = { readonly first: number; readonly last: number } | "table" | "nothing";

/** An upstream's table, as a read selects from it. */
export interface ReadTable {
  readonly dialect: Dialect;
  readonly grid: Grid;
  readonly columns: readonly Column[];
  /** A SELECT of its rows, or of those that meet a condition. */
  rows(where?: string): string;
  /** A SELECT of the rows in which some columns have the value that the reader is being run for. */
  rowsOfValue(columns: readonly string[]): string;
  /** A SELECT of the rows that it would hold if only the intervals that start before an instant had run. */
  rowsKeptBefore(instantMs: number): string;
  /** For a keyed table: a SELECT of each row that it has held, with `_valid_from` and `_valid_to`. `where` may pick keys. */
  versions(where?: string): string;
  /** The columns of its key, if it has one. */
  readonly key: readonly string[] | undefined;
}

/** Changed rows whose value in some column lies within `values`. */
export interface ValueChange {
  readonly values: Interval;
  readonly cause: Cause;
}

/** What a write did to a step. What needs a query is worked out only if a reader asks. */
export interface ChangeSet {
  /** The intervals whose deliveries changed, even if the table kept the same rows. */
  readonly deliveries: readonly Cause[];
  /**
   * For those of `deliveries` whose changed rows have all been outranked since, by start: the interval that outranked the last
   * of them. Absent where that is not known.
   */
  outranked?(): Promise<ReadonlyMap<number, Interval>>;
  /** The intervals whose rows in the table changed. */
  rows(): Promise<readonly Cause[]>;
  /** The old and new values of a date or timestamp in the changed rows, to the nearest `bucketMs`. */
  values(column: string, zone: Zone, bucketMs: number): Promise<readonly ValueChange[]>;
  /** It is a view's, and only its inputs' rows have changed. */
  readonly isPassedOn?: boolean;
  /** The marks for a reader that goes by which rows changed, with those recorded for it. Absent if that cannot be told. */
  narrowed?(subscriber: Subscriber): Promise<Mark[] | undefined>;
}

/** The entries that were built, or are being built, by one read of an upstream step. */
export interface Subscriber extends Readers {
  readonly read: Read;
  readonly subscription: Subscription;
  readonly tracking?: Tracking | undefined;
  /** It stands for the checks of the step's whole table, which have no entries. */
  readonly isChecks?: boolean;
}

/** The intervals of one reader that a change may reopen. */
export interface Readers {
  readonly id: StepId;
  /** It may leave out those within a span of time for which `mayReach` is false. */
  intervals(mayReach?: (span: Interval) => boolean): readonly Interval[];
  /** An export has no opening interval. */
  readonly canOpen: boolean;
}

export interface ReadBase extends ReadRecord {
  /** As the ledger stores it. */
  readonly record: ReadRecord;
  readonly from: StepId;
  readonly reader: StepId;
  /** The reader's. */
  readonly zone: Zone;
  /** The time that it covers for one of the reader's intervals: that interval, and any `lookback`. */
  window(at: Interval): Interval;
}

/** What it waits for, what it selects and what a change reopens stand side by side, so that they agree. */
export interface ReadBehaviour {
  /** How much of the upstream an interval depends on: its own window, all time up to it, or the whole table. */
  readonly extent: "window" | "history" | "table";
  /** The column that decides which of the reader's intervals gets a row, if one does. */
  readonly sortsBy?: string | undefined;
  /** It reads the reader's own earlier intervals. */
  readonly isOwnPast?: boolean;
  /** It goes by `deliveries`, and not by the rows that the table keeps. */
  readonly followsDeliveries?: boolean;
  needs(at: Interval, upstream: Grid): Needs;
  select(table: ReadTable, at: Interval): string;
  reopens(change: ChangeSet, readers: Readers): Promise<Mark[]>;
}

/** How one step depends on another. */
export interface Read extends ReadBase, ReadBehaviour {}

/** The function by which a template asks for a read. */
export interface ReadCall {
  readonly name: string;
  readonly parameters: readonly (keyof Mention)[];
  /** Whether the reader must have intervals. */
  readonly needsInterval: boolean;
  /** Whether the upstream must have a key. */
  readonly needsKey?: boolean;
  /** Whether its `by` may be a list. */
  readonly takesColumns?: boolean;
  /** For reads that share a function: whether a call means this one. */
  readonly means?: (mention: Mention, involvesWholeTable: boolean) => boolean;
}

/** A way to read. `all.ts` lists them. */
export interface ReadKind {
  /** Its name in the ledger. */
  readonly how: string;
  readonly call?: ReadCall;
  behaviour(read: ReadBase): ReadBehaviour;
}
