// What the HTTP API sends and takes. The page is checked against these same types.

import type { LoggedAttempt } from "../../api/reading.ts";
import type { TracedWrite } from "../../api/why.ts";
import type { PlanReport, StatusItem } from "../../engine/report/reports.ts";
import type { State } from "../../plan/own-state.ts";
import type { Column } from "../../sql/column.ts";

export type StateCounts = Partial<Record<State, number>>;

export interface StepSummary {
  readonly name: string;
  readonly kind: string;
  readonly description: string | null;
  /** It has no intervals. */
  readonly isWhole: boolean;
  readonly timezone: string;
  /** It asks an API, a database or a function, and loads an extract of the answer. */
  readonly hasOrigin: boolean;
  readonly reads: readonly string[];
  readonly states: StateCounts;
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
  /** Checks of whole tables that fail, in words. Those that only warn are among `warnings`. */
  readonly failingChecks: readonly string[];
  readonly steps: readonly StepSummary[];
  /** The newest intervals that are missing or failed, up to five. */
  readonly troubles: readonly StatusItem[];
  /** All of them, by step and state, newest first. */
  readonly troubleGroups: readonly { readonly count: number; readonly newest: StatusItem }[];
  /** Rebuilds that have begun and cannot end. Readers see the old table meanwhile. */
  readonly stuckRebuilds: readonly {
    readonly step: string;
    readonly reason: string;
    readonly lossWouldEndIt: boolean;
  }[];
  /** Changes whenever anything here may have. */
  readonly revision: string;
}

export interface Overview {
  readonly now: string;
  readonly loadError: string | null;
  readonly pipelines: readonly PipelineSummary[];
  readonly jobs: readonly JobView[];
}

/** The intervals that start on one day in a step's zone. */
export interface CalendarDay {
  readonly day: string;
  /** The state that most needs attention. */
  readonly state: State;
  readonly intervals: number;
  /** The start of the first of them. */
  readonly start: string;
}

export interface Calendar {
  readonly steps: readonly {
    readonly name: string;
    /** The state of its opening interval or, for a whole table, its only one. */
    readonly opening: State | null;
    readonly days: readonly CalendarDay[];
  }[];
}

export interface RowsByDay {
  readonly days: readonly {
    readonly day: string;
    readonly arrived: number;
    readonly loaded: number;
    readonly rejected: number;
  }[];
}

export interface IntervalDetail extends StatusItem {
  readonly name: string;
  readonly local: { readonly timezone: string; readonly start: string | null; readonly end: string | null };
  /** Where its input is looked for. */
  readonly sought: string | null;
  readonly files: readonly { readonly name: string; readonly bytes: number | null; readonly loaded: boolean }[];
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
  readonly columns: readonly Column[];
  /** As it is written. */
  readonly sql: string | null;
  readonly checks: readonly {
    readonly name: string;
    readonly scope: string;
    readonly isWarning: boolean;
    readonly sql: string;
    /** Where it finds rows now, newest first, with some of them. Up to 20. */
    readonly found: readonly { readonly start: string | null; readonly message: string }[];
  }[];
  /** The latest 200 attempts, oldest first, without their output. */
  readonly runs: readonly Omit<LoggedAttempt, "output">[];
}

export interface JobPlan extends PlanReport {
  /** Steps that wait for this work and are no part of it. The scheduler runs them, unless it is paused. */
  readonly readers: readonly string[];
}

/** Attempts at one step that ended together, in the same way. */
export interface PastRun {
  readonly pipeline: string;
  readonly step: string;
  readonly state: "done" | "failed";
  readonly at: string;
  readonly seconds: number;
  readonly intervals: number;
  /** The start of the latest of them. */
  readonly start: string | null;
  readonly error: string | null;
}

/** Both are newest first. */
export interface History {
  readonly jobs: readonly JobView[];
  readonly runs: readonly PastRun[];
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
