// What planning knows of a step's source. `sources/source.ts` has the part that needs files or a warehouse.

import type { Built, Shape } from "../ledger/records.ts";
import type { StepEntries } from "../ledger/step-entries.ts";
import type { Zone } from "../time/zone.ts";
import type { InputFormat, IsoDuration } from "./options.ts";

export interface FoundFile {
  /** An absolute path or a URL. */
  readonly location: string;
  readonly name: string;
  readonly size: number;
  readonly stamp: string;
  /** Known when the ledger vouches for it, or when it had to be compared. */
  readonly hash?: string | undefined;
  /** It is to be passed over, as an earlier file has the same bytes. */
  readonly isCopy?: true | undefined;
  /** The name that its source's record says it had before. */
  readonly was?: string | undefined;
  /** For a delivery that was saved as it arrived: where that is, as a message gives it. */
  readonly extract?: string;
  /** And the hash that it had then, before any erased people were taken out. Copies are told by that. */
  readonly arrivedAs?: string | undefined;
  /** Where its source keeps a record of it: the key of its rows, and the hash that it must have. */
  readonly recorded?: { readonly key: readonly string[]; readonly hash: string };
}

/** What an origin's answer rests on: the rows that its step depends on, or its items. */
export interface Basis {
  readonly rows: number;
  readonly hash: string;
  /** Hashes of one form alone can be compared. */
  readonly form: string;
}

/** What is there for one interval of a source. */
export interface Input {
  /** Where it was looked for. */
  readonly sought: string;
  readonly files: readonly FoundFile[];
  /** The new name of a file that it loaded, and that is now another interval's. */
  readonly movedTo?: string | undefined;
  /** Its extract answers another request than the step makes now. One that is another warehouse's is not among `files`. */
  readonly answersOther?: true | undefined;
  /** What its extract rests on, if that is recorded. */
  readonly basis?: Basis | undefined;
  /** Its extract may rightly have far fewer rows than the one before, as what it rests on has shrunk. */
  readonly mayShrink?: true | undefined;
  /** Its files have been written again without some rows, which were erased or have expired. */
  readonly isRevised?: true | undefined;
  /** This command only replays extracts. */
  readonly isReplayed?: true | undefined;
  /** The timetable under which its extract was saved, if that is another. */
  readonly savedUnder?: string | undefined;
  /** With no file, the interval is done and has no rows. */
  readonly isOptional?: boolean | undefined;
  /** Files that arrived for it, and went before this warehouse could load them. */
  readonly gone?: readonly string[];
  /** Why it cannot be told which files are the interval's. */
  readonly fault?: string | undefined;
  /** For an origin that has no past: it is owed a read for this interval, may be read again, or is owed one that this command may not make. */
  readonly reading?: "owed" | "again" | "held" | undefined;
  /** Why it has no file, where the other fields do not say. */
  readonly absence?: string | undefined;
  /** Its files have been given to a later interval, so it loses nothing by loading none. */
  readonly isFolded?: true | undefined;
  /** What the user should know of it, and is no failure. */
  readonly warning?: string | undefined;
  /** The folder that all its files would be in, if that is not there. */
  readonly absentFolder?: string | undefined;
  /** A marker that does not exist yet. Until it does, `files` is empty. */
  readonly absentMarker?: string | undefined;
}

export interface SourceRules {
  /** The quoted name of the table whose rows are read where they lie. Daybook does not write it. */
  readonly table?: string;
  /** Its files' names hold no date, so one glob serves every interval, and a file's twin may come in any. */
  readonly isUndated?: boolean;
  /** For this long after it falls due, an interval with no file is waiting. */
  readonly grace?: IsoDuration | undefined;
  /** How far back a scheduler looks for changed files. */
  readonly recheck?: IsoDuration | undefined;
  /** Whether an interval that starts at an instant may have no file. */
  readonly isOptionalAt?: ((startMs: number, zone: Zone) => boolean) | undefined;
  /** The shape of its step's table, where that is not the usual one. */
  shapeOf?(usual: Shape): Shape;
  /** Why an interval that has been built is stale, in place of a comparison of its files and its definition. */
  staleness?(built: Built, input: Input | undefined, definition: string): string | undefined;
  /** Why the table must be built afresh, where only its entries can show that. */
  conflictWith?(entries: StepEntries): string | undefined;
  /** For an origin that has no past: the start of the first interval that has been read, or else the end of time. */
  firstReadMs?(entries: StepEntries): number;
  /** What to do about a column whose type has changed, and about a check that fails, where the usual advice is no use. */
  readonly advice?: { retype(step: string): string; readonly failedCheck: string };
}

/** When a system outside is asked for an interval. */
export interface OriginRules {
  /** Whether an interval must be asked for before it can load. */
  isOwed(input: Input | undefined, wasBuilt: boolean): boolean;
  mayAskAgain(input: Input | undefined): boolean;
  /** It is asked again when what its answer rests on has changed. */
  readonly follows?: boolean;
  /** Each answer builds on the one before, so its intervals are asked for in order. */
  readonly isSequential?: boolean;
}

/** For an origin whose answer for each interval is saved as a file of its own. */
export interface Extracts {
  readonly format: InputFormat;
  readonly refresh: IsoDuration | undefined;
  readonly retention: IsoDuration | undefined;
}
