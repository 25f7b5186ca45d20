// What the HTTP API sends and takes. The page is checked against these same types.

import type { LoggedAttempt } from "../../api/reading.ts";
import type { TracedWrite } from "../../api/why.ts";
import type { CheckOutcome } from "../../engine/checks/outcomes.ts";
import type { ProblemKind, StuckRebuild } from "../../engine/report/problems.ts";
import type { PlanReport, StatusItem } from "../../engine/report/reports.ts";
import type { State } from "../../plan/own-state.ts";
import type { Column } from "../../sql/column.ts";

export type StateCounts = Partial<Record<State, number>>;

/** The problems of one kind, or of one check. The newest stands for them all. */
export interface ProblemView {
  readonly kind: ProblemKind;
  readonly isWarning: boolean;
  readonly check: string | null;
  /** How many intervals have it. */
  readonly count: number;
  /** Its interval's start, or "opening". It is null for a problem of the step as a whole. */
  readonly start: string | null;
  readonly reason: string;
  /** The action that its reason asks for, if the page has one. */
  readonly action: JobRequest | null;
}

/** How a step, a day or an interval stands. */
export interface Standing {
  /** The state that most needs attention. */
  readonly state: State;
  /** The most urgent first. A state of "done" does not rule them out. */
  readonly problems: readonly ProblemView[];
  readonly rejected?: number;
  readonly isSealed?: boolean;
}

export interface StepSummary extends Standing {
  readonly name: string;
  /** Its earlier name. */
  readonly was: string | null;
  readonly kind: string;
  readonly description: string | null;
  /** It has no intervals. */
  readonly isWhole: boolean;
  readonly isKeyed: boolean;
  readonly makesRows: boolean;
  readonly timezone: string;
  /** Its intervals are whole days in that zone, and so go by their dates. */
  readonly isInDays: boolean;
  /** That of its latest interval that is due. */
  readonly latestStart: string | null;
  /** It asks an API, a database or a function, and loads an extract of the answer. */
  readonly hasOrigin: boolean;
  readonly reads: readonly string[];
  readonly states: StateCounts;
  /** How many its intervals wrote. A keyed table has fewer. */
  readonly rows: number;
  readonly lost: number;
}

export interface PipelineSummary {
  readonly name: string;
  readonly timetable: string;
  readonly timezone: string;
  readonly paused: boolean;
  /** Why it cannot run at all. */
  readonly problem: string | null;
  /** Why it seems to have stalled. */
  readonly stall: string | null;
  /** A long statement, or another program that holds the warehouse, keeps it from looking at its inputs. */
  readonly isWaiting: boolean;
  /** How long ago it last looked at its warehouse and files with success. */
  readonly ageSeconds: number;
  /** The starts of its first interval, and of the latest that is due in any step. */
  readonly start: string;
  readonly latestStart: string | null;
  /** Every step is done up to this instant. */
  readonly completeThrough: string | null;
  /** Intervals that are due and not up to date. */
  readonly owed: number;
  readonly nextDue: string | null;
  readonly states: StateCounts;
  readonly lost: number;
  readonly warnings: readonly string[];
  /** Whether `apply-changes` has anything to apply. */
  readonly hasEdits: boolean;
  /** Checks of whole tables that fail, in words. */
  readonly failingChecks: readonly string[];
  readonly steps: readonly StepSummary[];
  /** The newest intervals that are missing or failed, up to five. */
  readonly troubles: readonly StatusItem[];
  /** All of them, by step and state, newest first. */
  readonly troubleGroups: readonly { readonly count: number; readonly newest: StatusItem }[];
  readonly stuckRebuilds: readonly StuckRebuild[];
  /** Changes whenever anything here may have. The part before its first dot changes only when the files are loaded again. */
  readonly revision: string;
}

export interface Overview {
  readonly now: string;
  readonly loadError: string | null;
  readonly publishError: string | null;
  /** The environment that the server works in. */
  readonly environment: string | null;
  readonly pipelines: readonly PipelineSummary[];
  readonly jobs: readonly JobView[];
}

/** The intervals that start on one day in a step's zone. */
export interface CalendarDay extends Standing {
  readonly day: string;
  readonly intervals: number;
  /** The start of the first of them. */
  readonly start: string;
}

export interface Calendar {
  readonly steps: readonly {
    readonly name: string;
    /** The state of its opening interval or, for a whole table, its only one. */
    readonly opening: State | null;
    readonly openingProblems: readonly ProblemView[];
    readonly days: readonly CalendarDay[];
  }[];
}

export interface KeyChanges {
  readonly added: number;
  readonly changed: number;
  readonly deleted: number;
}

export interface RowsByDay {
  /** How many rows the table has now, in all time. It is null for a step with no table. */
  readonly tableRows: number | null;
  /** Only a keyed table has `KeyChanges`. Its `loaded` is the keys that were added or changed. */
  readonly days: readonly (Partial<KeyChanges> & {
    readonly day: string;
    readonly arrived: number;
    readonly loaded: number;
    readonly rejected: number;
    readonly erased: number;
    readonly lost: number;
  })[];
}

export interface IntervalList {
  readonly intervals: readonly (StatusItem & Standing)[];
  readonly total: number;
}

export interface IntervalDetail extends StatusItem {
  readonly name: string;
  readonly local: { readonly timezone: string; readonly start: string | null; readonly end: string | null };
  /** Where its input is looked for. */
  readonly sought: string | null;
  readonly files: readonly {
    readonly name: string;
    readonly bytes: number | null;
    readonly isGone: boolean;
    readonly loaded: boolean;
  }[];
  readonly problems: readonly ProblemView[];
  /** For a keyed table: how many of the rows that it delivered are in the table now, and how many were deletes. */
  readonly kept: { readonly rows: number; readonly deletes: number } | null;
  /** For a keyed table: how it changed the keys that the intervals before it had left. */
  readonly keys: KeyChanges | null;
  readonly erased: number;
  /** For a table that is redone in parts, or a sync: the rows of its last write, and what was due then. */
  readonly redone: { readonly rows: number; readonly due: string | null } | null;
  /** The first 20. */
  readonly rejects: readonly Record<string, unknown>[];
  readonly sql: string | null;
  /** Newest first. */
  readonly writes: readonly TracedWrite[];
  readonly log: readonly LoggedAttempt[];
  /** The actions that can work on it now. */
  readonly actions: readonly JobRequest[];
}

export interface StepDetail {
  /** Its path, origin, key and the like, by the option. */
  readonly settings: Readonly<Record<string, string>>;
  readonly columns: readonly Column[];
  /** As it is written. */
  readonly sql: string | null;
  readonly checks: readonly {
    readonly name: string;
    readonly scope: string;
    readonly isWarning: boolean;
    readonly sql: string;
    readonly outcome: CheckOutcome;
    /** Where it finds rows now, newest first, with some of them. Up to 20. */
    readonly found: readonly { readonly start: string | null; readonly message: string }[];
  }[];
  /** The latest 200 attempts, oldest first, without their output. */
  readonly runs: readonly Omit<LoggedAttempt, "output">[];
  /** For a step with no intervals: its latest writes, oldest first. */
  readonly writes: readonly {
    readonly at: string;
    readonly rows: number;
    readonly redone: number;
    readonly due: string | null;
  }[];
}

export interface JobPlan extends PlanReport {
  /** Steps that wait for this work and are no part of it. The scheduler runs them, unless it is paused. */
  readonly readers: readonly string[];
  /** For the request that starts it. */
  readonly revision: string;
}

/** Attempts at one step that ended together, in the same way. */
export interface PastRun {
  readonly pipeline: string;
  readonly step: string;
  readonly state: "done" | "failed";
  readonly at: string;
  readonly seconds: number;
  readonly intervals: number;
  /** The starts of the earliest and the latest of them. */
  readonly first: string | null;
  readonly start: string | null;
  /** Up to 20 different ones, each with the starts of its intervals. */
  readonly errors: readonly { readonly message: string; readonly starts: readonly (string | null)[] }[];
}

/** Both are newest first. */
export interface History {
  readonly jobs: readonly JobView[];
  readonly runs: readonly PastRun[];
  readonly hasMore: boolean;
}

export interface JobRequest {
  readonly action: "backfill" | "rerun" | "skip" | "unskip" | "apply-changes";
  readonly from?: string | undefined;
  readonly to?: string | undefined;
  readonly step?: string | undefined;
  /** For "skip". */
  readonly reason?: string | undefined;
  readonly refetch?: boolean | undefined;
  readonly allowLoss?: boolean | undefined;
  /** The revision that was previewed. If the pipeline's files have been loaded again since, the action is refused. */
  readonly revision?: string | undefined;
}

export interface JobView {
  readonly id: string;
  readonly pipeline: string;
  readonly request: JobRequest;
  readonly state: "queued" | "running" | "done" | "failed" | "cancelled";
  readonly done: number;
  readonly total: number;
  readonly error: string | null;
  /** The first 20 intervals that made it fail, and whether all of those are well again. */
  readonly troubles: readonly { readonly step: string; readonly start: string | null }[];
  readonly mended: boolean;
  /** By the real clock, whatever `--now` says. */
  readonly asked: string;
  readonly ended: string | null;
}
