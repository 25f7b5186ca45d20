import type { Step } from "../pipeline/model.ts";
import type { Cell } from "../plan/survey.ts";
import type { Engine } from "./engine.ts";
import type { Output } from "./output.ts";

/** One attempt at some intervals of one step. */
export interface Job extends Engine {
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
export type Perform = (job: Job, cells: readonly Cell[]) => Promise<void>;
