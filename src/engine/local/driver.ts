import type { Order } from "../../plan/request.ts";
import type { Step } from "../../project/step.ts";
import type { Run } from "../run.ts";

/** What became of a run. */
export interface Driven {
  /** Its policy made it leave work undone. */
  readonly hasMore?: boolean;
  /** The id of the workflow that carries it out, if one does. */
  readonly workflow?: string;
}

/** A way to take a pipeline through its steps. */
export interface Driver {
  /** The order in which a scheduler catches up. */
  readonly catchUpOrder: Order;
  /** Whether each step's work can be handed out by itself. */
  readonly goesByStep: boolean;
  drive(run: Run, steps: readonly Step[]): Promise<Driven>;
}
