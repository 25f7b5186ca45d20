import type { Cell } from "../plan/planner.ts";
import type { Request } from "../plan/request.ts";
import type { Reopened } from "../plan/selection.ts";
import type { Step } from "../project/step.ts";
import type { RunEvent } from "./report/reports.ts";

/** As a signal's reason: stop the work itself, where a plain abort only stops following the workers. */
export const CANCELLED: Error = new Error("It was cancelled.");

export interface RunSettings extends Request {
  /** Steps whose tables are to be built afresh. */
  readonly rebuild?: readonly string[] | undefined;
  /** For a distributed run: start it, and do not follow it. */
  readonly detach?: boolean | undefined;
  /** It neither takes up nor withdraws an agreement to apply changes, which is another command's. */
  readonly leavesConsent?: boolean | undefined;
  readonly batch?: number | undefined;
  readonly concurrency?: number | undefined;
  readonly signal?: AbortSignal | undefined;
  readonly onEvent?: ((event: RunEvent) => void) | undefined;
}

export function mayLose({ allowLoss }: Pick<RunSettings, "allowLoss">, { name }: Pick<Step, "name">): boolean {
  return allowLoss?.includes(name) === true;
}

/** How whoever starts a run wants it carried out. */
export interface RunPolicy {
  /** Leaves an interval for a later command, as a scheduler does with one that has just failed. */
  readonly defers?: (cell: Cell) => boolean;
  /** Leaves the rest of a step's work after this long, so that what has fallen due since is not kept waiting. */
  readonly sliceMs?: number;
  /** An interval that has failed before goes after those that are new. */
  readonly retriesLast?: boolean;
  /** It is one of many runs, and so does not repeat what the earlier ones have said or counted. */
  readonly reportsOnlyNews?: boolean;
  /** Shared by the runs of one command, so that each follows what the others make stale. */
  readonly reopened?: Reopened;
  /** Its work is thrown away, so it adds to no record beside the extracts. */
  readonly isTrial?: boolean;
  /** How long it waits for an interval that another command is running. Default: for as long as that takes. */
  readonly waitMs?: number;
  /** Wraps the work on each batch. */
  readonly around?: (cells: readonly Cell[], work: () => Promise<void>) => Promise<void>;
  /** Ends the run at the first fault, and records nothing of it. */
  readonly stopsAtFault?: boolean;
}

/** What became of a run. */
export interface Driven {
  /** Its policy made it leave work undone. */
  readonly hasMore?: boolean;
  /** The id of the workflow that carries it out, if one does. */
  readonly workflow?: string;
}
