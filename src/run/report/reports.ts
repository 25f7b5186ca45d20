import type { State } from "../../plan/own-state.ts";
import type { Cell } from "../../plan/planner.ts";
import { intervalHolding, type Step } from "../../project/step.ts";
import { type Bounds, boundsOf } from "../../time/interval.ts";

/** One interval of one step. Instants read `2026-09-01T00:00:00Z`. */
export interface Place extends Bounds {
  readonly pipeline: string;
  readonly step: string;
}

export interface WorkItem extends Place {
  readonly state: State;
  /** The rows that the interval wrote, or null if it wrote none because it did not finish. */
  readonly rows: number | null;
  readonly rejected: number;
  /** Why it did not finish. */
  readonly error: string | null;
  /** How long it took, or its share of a grouped commit, where it was done in this process. */
  readonly seconds: number | null;
  /** Why it was run. */
  readonly reason: string;
}

export interface PlanItem extends Place {
  readonly state: State;
  readonly reason: string;
}

export interface StatusItem extends PlanItem {
  readonly rows: number | null;
  readonly rejected: number;
  readonly attempts: number;
}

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
  readonly lost: number;
  /** By the interval that the lost rows arrived in. */
  readonly losses: readonly Loss[];
}

export interface RunReport {
  readonly ok: boolean;
  readonly work: readonly WorkItem[];
  /** A count of the landed rows that the command touched. */
  readonly audit: { readonly ok: boolean; readonly steps: readonly Count[] };
  /** With Temporal: the workflows that were started, for `daybook follow` and `daybook cancel`. */
  readonly workflows?: readonly string[];
  /** What the user should know, and is no failure. */
  readonly notes: readonly string[];
}

export interface PlanReport {
  readonly work: readonly PlanItem[];
}

export interface StatusReport {
  readonly intervals: readonly StatusItem[];
  readonly warnings: readonly string[];
}

/** What a command tells as it goes. */
export type RunEvent =
  | {
      readonly type: "progress";
      readonly pipeline: string;
      readonly step: string;
      readonly done: number;
      readonly total: number;
    }
  | { readonly type: "work"; readonly items: readonly WorkItem[] }
  | { readonly type: "note"; readonly message: string };

export function placeOf(pipeline: string, { step, interval }: Pick<Cell, "step" | "interval">): Place {
  return { pipeline, step: step.name, ...boundsOf(interval) };
}

export function isTrouble(state: State): boolean {
  return state === "failed" || state === "missing" || state === "blocked";
}

export function lossesOf(step: Step, lostAt: readonly { at: number; lost: number }[]): Loss[] {
  return lostAt
    .filter(({ lost }) => lost > 0)
    .sort((a, b) => a.at - b.at)
    .map(({ at, lost }) => ({ ...boundsOf(intervalHolding(step, at)), lost }));
}
