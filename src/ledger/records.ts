// These shapes are stored as JSON. Changing the meaning of a field needs a new ledger format.

import type { Column } from "../sql/column.ts";
import type { Term, TiedKey } from "../sql/ties/ties.ts";
import type { Interval } from "../time/interval.ts";

export interface FileRecord {
  /** Relative to the pipeline's folder where it can be, with secrets hidden. */
  readonly name: string;
  /** Size and times, or an ETag: while it stays the same, the content is not read again. */
  readonly stamp: string;
  readonly hash: string;
  /** It was passed over, as another file has the same bytes. */
  readonly isCopy?: true | undefined;
  /** As in `FoundFile`, where that is not its hash. */
  readonly arrivedAs?: string | undefined;
  /** It holds no rows. */
  readonly isEmpty?: true | undefined;
  /** The hashes of its parts that hold rows, if it has several, or with `byArrival` is packed or converted. */
  readonly parts?: readonly string[] | undefined;
  /** With `byArrival`: a hash of the rows of each part that has several. */
  readonly rowHashes?: readonly string[] | undefined;
}

/** A write that made an interval stale. Its bounds are those of the upstream interval that was written. */
export interface Cause extends Interval {
  readonly step: string;
  /** Absent for the entry's own. */
  readonly pipeline?: string | undefined;
  readonly kind: "late" | "rows" | "ran" | "rebuilt" | "columns" | "checks" | "unfollowed" | "reopened" | "personal";
  readonly added: number;
  readonly removed: number;
  /** The counts are of all the rows that were replaced, whether they changed or not. */
  readonly isRough?: boolean | undefined;
}

/** Where a change began: at an interval of a step, with no write upstream behind it. */
export interface RootCause {
  readonly pipeline: string;
  readonly step: string;
  readonly startMs: number;
  readonly kind: RootKind;
  /** For "table", the table's name. */
  readonly file?: string | undefined;
  /** For "late": how many rows came. */
  readonly rows?: number | undefined;
}

/**
 * A file came, brought rows for an earlier interval, changed or went; an origin was asked; a read was skipped; a table that is
 * no step's changed; the step was edited, run again on request, or reads the clock; or its rows changed, and no more is known.
 */
export type RootKind =
  "file" | "late" | "correction" | "removal" | "extract" | "skip" | "table" | "edit" | "rerun" | "clock" | "rows";

/** What a write did to an interval's rows, for `daybook why`. */
export interface WriteRecord {
  /** Both are absent for a step that has no rows of its own. */
  readonly added?: number | undefined;
  readonly removed?: number | undefined;
  /** As in `Cause`. */
  readonly isRough?: true | undefined;
  /** It went to a rebuild's table, and reaches the step's own only if that is swapped in. */
  readonly isInRebuild?: true | undefined;
  /** For a keyed step's first write that changed no row, as other intervals have its keys: how many rows it delivered. */
  readonly delivered?: number | undefined;
  /** For a step with no intervals: as in `Built`, after the write. */
  readonly rows?: number | undefined;
  readonly redone?: Built["redone"];
  readonly roots: readonly RootCause[];
}

/** A check that found rows. */
export interface CheckResult {
  /** A hash of its name and SQL, so that the result goes when the check does. */
  readonly check: string;
  readonly message: string;
}

export interface Drift {
  /** An edit is among its causes. */
  readonly isOfEdit?: true | undefined;
  readonly rows: number;
  /** Its input has expired, so these are the changed rows that have reached it. */
  readonly isRough?: true | undefined;
  /** Its SQL now fails. */
  readonly hasFailed?: true | undefined;
}

/** What a step has given up. */
export interface Expiry {
  /** Its intervals within these, which are in order, have neither rows nor entries. */
  readonly spans: readonly Interval[];
  /** For a step that keeps its current rows: the versions that intervals before this ended are gone. */
  readonly versionsBeforeMs?: number | undefined;
}

/** What an interval's rows were built from. It outlives a later failure, as the rows do. */
export interface Built {
  readonly definition: string;
  readonly rows: number;
  readonly rejected?: number | undefined;
  /** A checksum of the rows, by which `audit` notices an edit by hand. */
  readonly digest?: string | undefined;
  readonly files?: readonly FileRecord[] | undefined;
  /** Where they were looked for, if that is not simply the one file's name. */
  readonly sought?: string | undefined;
  /** Names its files' columns among the record's `layouts`.  */
  readonly layout?: string | undefined;
  /** It read an external table that was not as the ledger has it, or rows that changed before it loaded, so no mark can be counted on to reopen it. */
  readonly isProvisional?: true | undefined;
  /** For a whole table: a macro or a function that it calls reads the clock. For a view, its own SQL counts too. */
  readonly readsClock?: true | undefined;
  /** The fingerprints of the tables and routines that it read, and that no step writes or watches. */
  readonly watched?: Readonly<Record<string, string>> | undefined;
  /** What its checks with `severity: "warn"` found. */
  readonly warnings?: readonly CheckResult[] | undefined;
  /** For a table that is redone in parts: how many changed values have been recorded for it. Absent if the whole is due. */
  readonly valuesDue?: number | undefined;
  /** For such a table: how many rows its last write worked out, and what was due then, in words. */
  readonly redone?: { readonly rows: number; readonly due?: string | undefined } | undefined;
  /** For `snapshot`: its source has a dump, of which the SQL left no rows. */
  readonly isEmptyDump?: true | undefined;
  /** How many rows it left out, and how many it blanked, for being an erased person's. */
  readonly erased?: number | undefined;
  readonly blanked?: number | undefined;
  /** It is sealed, and this names its saved rows. */
  readonly seal?: string | undefined;
  /** For one that is sealed: how it would differ if it were redone. Absent if it would not. */
  readonly drift?: Drift | "uncounted" | undefined;
  /** An opening interval that had nothing to read. */
  readonly isVacant?: true | undefined;
}

export interface Entry extends Interval {
  readonly state: "running" | "done" | "failed" | "skipped";
  readonly attempts: number;
  readonly atMs: number;
  readonly built?: Built | undefined;
  /** Why it is stale. A claim clears them, so one that is added while it runs leaves it stale. */
  readonly causes?: readonly Cause[] | undefined;
  /** Where those began. */
  readonly roots?: readonly RootCause[] | undefined;
  /** Why it failed, or was skipped. */
  readonly note?: string | undefined;
  /** Why the last attempt would not replace rows that are still good. */
  readonly refusal?: string | undefined;

  /** Who is running it. */
  readonly owner?: string | undefined;
}

/** A step, as one of its readers names it. */
export interface Address {
  readonly step: string;
  /** Absent for the reader's own. */
  readonly pipeline?: string | undefined;
}

/** One dependency of a step. `reads/` turns it into behaviour. */
export interface ReadRecord extends Address {
  /** The view whose SQL the rows pass through. `by` is then one of its columns. */
  readonly via?: Address | undefined;
  /** Names a way to read. */
  readonly how: string;
  readonly by?: string | undefined;
  readonly lookback?: string | undefined;
  /** The upstream's columns that stand for the reader's `per`. */
  readonly per?: readonly string[] | undefined;
  /** From `dependsOn` or a check: it orders the work, and gives the step no rows. */
  readonly isIndirect?: boolean | undefined;
}

/** Enough of a definition to compile it again: its SQL, the options that decide its rows, and the vars that they use. */
export interface DefinitionSource {
  readonly kind: string;
  readonly options: Readonly<Record<string, unknown>>;
  readonly vars: Readonly<Record<string, unknown>>;
  /** A hash of the environment's values in its SQL. With other values it is another definition. */
  readonly environment?: string | undefined;
}

/** A view's SQL, with a name for each table that it asks for, so that readers can put other rows there. */
export interface ViewBody {
  readonly sql: string;
  /** For each of those names, the place of its read among the view's. */
  readonly inputs: readonly number[];
  /** It only projects and filters one input. */
  readonly isRowWise: boolean;
}

/** A SELECT, with the ways to redo a part of it. */
export interface TrackedQuery {
  /** For each table that it reads, in the order of the uses' inputs, the place of that among the tracked inputs. */
  readonly sites: readonly number[];
  readonly keys: readonly TiedKey[];
}

export interface TrackedInput {
  readonly read: ReadRecord;
  /** Those that ties go by. */
  readonly columns: readonly Column[];
  /** Why its changes redo the whole, if they do. */
  readonly why?: string | undefined;
  /** For a `by` that is a view's column: how that is made of one of these. */
  readonly date?: { readonly term: Term; readonly type: string } | undefined;
}

/** What a step has the writes to its inputs work out for it, so that it need not redo everything. */
export interface Tracking {
  /** It holds for nothing that another one built. */
  readonly definition: string;
  /** Those that it sees through. It hears of their inputs' changes itself. */
  readonly views: readonly Address[];
  readonly inputs: readonly TrackedInput[];
  /** By a hash of their SQL and of their inputs' columns. */
  readonly queries: Readonly<Record<string, TrackedQuery>>;
  /** Its SQL names the interval's column, so a row that only moves to another interval is a change to it. */
  readonly seesInterval?: true | undefined;
  /** Changed values are recorded in a table beside the step's. */
  readonly hasTable?: true | undefined;
  /** How many rows the step had when its keys were chosen. */
  readonly rows?: number | undefined;
  /** For checks: an input has changed in a way that is not recorded. */
  readonly isBroken?: true | undefined;
}

/** What a definition reads. Writers go by this, not by the pipeline's file, which may have lost the step. */
export interface Subscription {
  readonly zone: string;
  readonly reads: readonly ReadRecord[];
  /** The model has no opening interval. */
  readonly lacksOpening?: true | undefined;
  /** The words of its SQL, if a new column could change its result only by being named there. */
  readonly words?: readonly string[] | undefined;
  readonly body?: ViewBody | undefined;
  /** Absent for a function, and in an older ledger. */
  readonly source?: DefinitionSource | undefined;
}

/** What a step's options have put on its table. It is Daybook's to change, where a user's own is kept. */
export interface Declared {
  /** The columns that have comments, and "" for the table itself. */
  readonly comments: readonly string[];
  readonly grantees: readonly string[];
}

export interface StepRecord {
  /** What its rows must share to live in one table. */
  readonly shape: Shape;
  /** Absent until its table exists. */
  readonly columns?: readonly Column[] | undefined;
  /** A hash of the definition and upstream columns that `columns` was last checked against. */
  readonly basis?: string | undefined;
  /** For Parquet files with no declared columns: the lists of columns that its intervals have, by `Built.layout`. */
  readonly layouts?: Readonly<Record<string, readonly Column[]>> | undefined;
  /** For a table with `per`: those columns, in the types that its inputs' widen to. */
  readonly per?: readonly Column[] | undefined;
  readonly tracking?: Tracking | undefined;
  /** The same for those checks of its whole table that found nothing when it was begun. */
  readonly checking?: Tracking | undefined;
  /** For a view: its SELECT, as it was made. */
  readonly select?: string | undefined;
  readonly hasRejects?: true | undefined;
  /** Its entries say what they read that is no step's. */
  readonly isWatching?: true | undefined;
  /** Its last write took long, so other steps' writes should not wait for its next. */
  readonly isSlow?: true | undefined;
  /** The versions of the checks of rows, and of `accountsFor`, that all its loaded rows have met. Absent in an older ledger. */
  readonly checked?: readonly string[] | undefined;
  /** The versions of its checks of the whole table. */
  readonly tableChecks?: readonly string[] | undefined;
  /** A hash of what it asks its origin. With it, a checkout that has no extracts can tell that this was edited. */
  readonly request?: string | undefined;
  /** A hash of its function's text when it last ran, so that a diff can name an edit of that. */
  readonly code?: string | undefined;
  /** For a sync: the number of its last sending. The record of what it has sent must not be older. */
  readonly sending?: number | undefined;
  /** For a sync: a rebuild was asked for, and has not begun to send. */
  readonly owesAll?: true | undefined;
  /** Its `start`, its `end` and hashes of its `history` and of its `marker` with `optionalOn`, as they were when it last ran. */
  readonly span?:
    | {
        readonly startMs: number;
        readonly limitMs?: number | undefined;
        readonly history?: string | undefined;
        readonly awaited?: string | undefined;
      }
    | undefined;
  readonly declared?: Declared | undefined;
  /** As its record of expiry was when its tables last followed that. */
  readonly expiry?: Expiry | undefined;
  /** The number of the list of erased people that its rows were last held against, and a hash of its `personal` and `blank` then. */
  readonly erasedBy?:
    | {
        readonly number: number;
        readonly rule: string;
        readonly blank: readonly string[];
        readonly identifiers?: readonly { readonly kind: string; readonly sql: string }[];
      }
    | undefined;
  /** By definition. */
  readonly subscriptions: Readonly<Record<string, Subscription>>;
  /** Columns of its files that are not declared, and have been reported. */
  readonly undeclared?: readonly string[] | undefined;
  /** The topics of warnings that are given only once, and have been. */
  readonly remarked?: readonly string[] | undefined;
}

export interface Shape {
  readonly holds: "intervals" | "whole" | "view" | "external" | "nothing";
  /** The name that its tables go by, if not its own: while a rename is only foreseen. */
  readonly storedAs?: string | undefined;
  /** In an environment: its tables are the base's, and its record and entries are copies of those there. */
  readonly isBorrowed?: true | undefined;
  /** For a table that another tool loads: its quoted name. */
  readonly table?: string | undefined;
  readonly schema: string;
  /** Its files go into intervals by a record of their arrival. */
  readonly byArrival?: true | undefined;
  /** The key and its `keep`, as text; empty if there is none. */
  readonly key: string;
  /** For a mirror: its key's columns, which are known only once a copy has been loaded. */
  readonly foundKey?: readonly string[] | undefined;
  /** Present if keys can be deleted: a hash of the rule. Its side table then marks the deliveries that delete. */
  readonly deletes?: string | undefined;
  /** For `snapshot`: its side table has each version of a row once. In an older ledger it has every dump whole. */
  readonly hasVersions?: true | undefined;
}

/** One try at one interval, for `daybook logs`. */
export interface Attempt extends Interval {
  readonly step: string;
  readonly attempt: number;
  /** "displaced" is no try of its own: another interval's write took a key from it, or gave one back. */
  readonly state: "done" | "failed" | "displaced";
  readonly atMs: number;
  readonly tookMs: number;
  /** Absent in an older ledger. */
  readonly write?: WriteRecord | undefined;
  readonly error?: string | undefined;
  readonly output?: string | undefined;
}

/** The note on an interval that is skipped because its rows were given up. */
export const GIVEN_UP = "its files are gone, and its rows were given up with --allow-loss";

/** Whether an entry stands for work that was really done, as a vacant opening interval does not. */
export function holdsWork(entry: Entry | undefined): boolean {
  return entry?.built !== undefined && entry.built.isVacant !== true;
}

/** The option by which a record, and not their names, places a step's files in its intervals, if one does. */
export function placementOf(shape: Shape | undefined): string | undefined {
  return shape?.byArrival && "byArrival";
}
