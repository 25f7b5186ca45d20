import type { StepId } from "../ledger/step-id.ts";
import type { Output } from "../output.ts";
import type { Cell } from "../plan/planner.ts";
import type { Step } from "../project/step.ts";
import type { Interval } from "../time/interval.ts";
import type { Deployment } from "./deployment.ts";

/** One attempt at some intervals of one step. */
export interface Execution extends Deployment {
  readonly step: Step;
  /** Where its rows and entries go: the step's own id, or that of its rebuild. */
  readonly id: StepId;
  readonly signal: AbortSignal;
  readonly allowLoss: boolean;
  readonly output: Output;
  /** What the fetch before this load printed. */
  readonly earlierOutput: (cell: Cell) => string | undefined;
  /** By `performance.now()`. */
  readonly startedMs: number;
  /** Tells the user something that is no failure. */
  /** Fails an interval whose attempt has already ended well. */
  readonly failLater: (interval: Interval, error: Error) => void;
  readonly note: (message: string) => void;
}
