import type { StepId } from "./step-id.ts";

/** A small fact about a pipeline as a whole, and how it is stored. */
export interface Note<T> {
  readonly name: string;
  readonly parse: (text: string) => T;
  readonly print: (value: T) => string;
}

function textNote<T extends string = string>(name: string): Note<T> {
  return { name, parse: (text) => text as T, print: (value) => value };
}

function jsonNote<T>(name: string): Note<T> {
  return { name, parse: JSON.parse, print: JSON.stringify };
}

export interface KnownLoss {
  readonly step: string;
  readonly startMs: number;
  readonly lost: number;
}

export type AlertedTrouble = readonly [
  step: string,
  startMs: number,
  kind: "failed" | "missing" | "lost" | "check" | "slow",
  check?: string,
];

/** How a check of a whole table last came out. */
export interface TableCheckResult {
  /** As in `CheckResult`. */
  readonly check: string;
  /** A hash of the state of all that it read. */
  readonly basis: string;
  /** Absent if it passed. */
  readonly message?: string | undefined;
}

export const NOTES = {
  /** Tells one warehouse from another, whatever URL each machine reaches it by. */
  warehouseId: textNote("id"),
  /** The other pipelines that read its steps. */
  readers: jsonNote<readonly string[]>("readers"),
  paused: textNote<"yes">("paused"),
  /** A hash of the definitions that the user agreed to rebuild for. A crash must not take that back. */
  consent: textNote("applying"),
  /** Rows that a run counted as lost, which later runs would otherwise not count again. */
  losses: jsonNote<readonly KnownLoss[]>("losses"),
  tableChecks: (id: StepId): Note<readonly TableCheckResult[]> => jsonNote(`checks ${id.name}`),
  /** What `notify` has been told. */
  alerted: jsonNote<readonly AlertedTrouble[]>("alerted"),
  /** For a step that runs a function: the intervals whose attempts a scheduler began and did not see end, by start. */
  unended: (id: StepId): Note<Readonly<Record<number, { count: number; atMs: number }>>> =>
    jsonNote(`unended ${id.name}`),
  /** The latest jobs that were started from the page, as its API gives them. */
  jobs: jsonNote<readonly object[]>("jobs"),
  /** The process that is telling `notify` now. */
  alerter: textNote("alerting"),
  /**
   * A model with `accountsFor` has been written to since its keys were last counted. It is "all" if a key has left the
   * table, since that key may have arrived in any interval.
   */
  uncounted: (id: StepId): Note<"all" | "touched"> => textNote(`uncounted ${id.name}`),
};
