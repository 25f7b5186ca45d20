// What the HTTP API sends and takes. The page is checked against these same types.

import type { LoggedAttempt } from "../../api/reading.ts";
import type { State } from "../../plan/own-state.ts";
import type { StatusItem } from "../../run/report/reports.ts";

export type StateCounts = Partial<Record<State, number>>;

export interface StepSummary {
  readonly name: string;
  readonly kind: string;
  readonly description: string | null;
  /** It has no intervals. */
  readonly isWhole: boolean;
  readonly timezone: string;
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
  /** The earliest intervals that are missing or failed, up to five. */
  readonly troubles: readonly StatusItem[];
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
  readonly log: readonly LoggedAttempt[];
}

export interface JobRequest {
  readonly action: "backfill" | "rerun" | "skip" | "apply-changes";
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
  readonly state: "running" | "done" | "failed" | "cancelled";
  readonly done: number;
  readonly total: number;
  readonly error: string | null;
}
