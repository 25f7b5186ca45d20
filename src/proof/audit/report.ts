import type { Count, Place } from "../../run/report/reports.ts";

export interface LostKey {
  readonly key: string;
  /** The file that it first arrived in. */
  readonly file: string;
}

export interface AuditedStep extends Count {
  /** Copies beyond those that arrived. */
  readonly duplicated: number;
  /** In the table, from files that are gone. */
  readonly unverifiable: number;
  /** In the table, but in no input up to the range's end. */
  readonly unexpected: number;
  /** The part of `unexpected` that arrived after the range, and so is no fault. */
  readonly later: number;
  readonly lostSample: readonly LostKey[];
}

/** How long after the time in a `by` column its rows arrived, in seconds. */
export interface Lateness {
  readonly pipeline: string;
  readonly step: string;
  readonly column: string;
  /** The column that says when a row arrived. With none, it is the start of the interval that brought it. */
  readonly arrival: string | null;
  readonly median: number;
  readonly p99: number;
  readonly worst: number;
}

export interface Problem {
  readonly pipeline: string;
  readonly step: string;
  readonly message: string;
}

export interface AuditReport {
  readonly ok: boolean;
  readonly steps: readonly AuditedStep[];
  /** Intervals that are owed and have no input. */
  readonly missing: readonly Place[];
  /** Files that cannot be read, and tables that were changed by hand. */
  readonly problems: readonly Problem[];
  readonly lateness: readonly Lateness[];
  readonly notes: readonly string[];
}

export function isSound(step: AuditedStep): boolean {
  return step.lost === 0 && step.duplicated === 0 && step.unexpected === step.later;
}
