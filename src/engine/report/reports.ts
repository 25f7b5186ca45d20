import type { Count } from "../../accounts/counts.ts";
import type { State } from "../../plan/own-state.ts";
import type { Cell } from "../../plan/planner.ts";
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
  /** How many of those were computed again. For a table that was redone in part, they are fewer. */
  readonly redone: number | null;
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
  /** Present if it is sealed, with the number of rows by which it would now differ. */
  readonly sealed?: { readonly differs: number };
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
  /** Such as why the plan is only an estimate, where it would otherwise be exact. */
  readonly warnings?: readonly string[];
}

/** The table of a step that is no longer in the pipeline's file. */
export interface Orphan {
  readonly pipeline: string;
  readonly step: string;
  readonly table: string;
  /** How many its intervals wrote. */
  readonly rows: number;
}

export interface StatusReport {
  readonly intervals: readonly StatusItem[];
  readonly orphans: readonly Orphan[];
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
  | {
      /** How far a `forEach` or a `sync` is. */
      readonly type: "items";
      readonly pipeline: string;
      readonly step: string;
      readonly done: number;
      readonly total: number;
      readonly tookMs: number;
    }
  | { readonly type: "work"; readonly items: readonly WorkItem[] }
  | { readonly type: "note"; readonly message: string };

export function placeOf({ step, interval }: Pick<Cell, "step" | "interval">): Place {
  return { pipeline: step.pipeline.name, step: step.name, ...boundsOf(interval) };
}

export function isTrouble(state: State): boolean {
  return state === "failed" || state === "missing" || state === "blocked";
}
