import { intervalHolding, type Step } from "../project/step.ts";
import { type Bounds, boundsOf } from "../time/interval.ts";

export interface Loss extends Bounds {
  readonly lost: number;
}

/** What arrived against what loaded: rows for a source, and distinct keys for a model. */
export interface Count {
  readonly pipeline: string;
  readonly step: string;
  readonly counts: "rows" | "keys";
  readonly arrived: number;
  readonly loaded: number;
  readonly rejected: number;
  /** Only where keys can be deleted: those that arrived and are, or for a mirror the deletes that arrived. */
  readonly deleted?: number;
  /** Only where there are any: the rows that were left out, for being an erased person's. */
  readonly erased?: number;
  readonly lost: number;
  /** By the interval that the lost rows arrived in. */
  readonly losses: readonly Loss[];
}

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
  /** With `--origin`: rows that the origin has for a loaded interval, and its extract lacks. */
  readonly unsaved?: number;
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

export function isSound(step: AuditedStep): boolean {
  return step.lost === 0 && step.duplicated === 0 && step.unexpected === step.later;
}

export function lossesOf(step: Step, lostAt: readonly { at: number; lost: number }[]): Loss[] {
  return lostAt
    .filter(({ lost }) => lost > 0)
    .sort((a, b) => a.at - b.at)
    .map(({ at, lost }) => ({ ...boundsOf(intervalHolding(step, at)), lost }));
}
