import type { Cell } from "../../plan/planner.ts";
import type { Step } from "../../project/step.ts";
import type { Deployment } from "../../tables/deployment.ts";
import type { Output } from "./output.ts";

/** One attempt at some intervals of one step. */
export interface Execution extends Deployment {
  readonly step: Step;
  /** The step's name in the ledger, which differs while its table is being rebuilt. */
  readonly key: string;
  readonly signal: AbortSignal;
  readonly allowLoss: boolean;
  readonly output: Output;
  /** What the fetch before this load printed. */
  readonly earlierOutput: (cell: Cell) => string | undefined;
  /** By `performance.now()`. */
  readonly startedMs: number;
  /** Tells the user something that is no failure. */
  readonly note: (message: string) => void;
}

/** Does the work and commits it, or throws and leaves tables and ledger as they were. */
export type Perform = (execution: Execution, cells: readonly Cell[]) => Promise<void>;
