import type { TaskContext } from "../tables/task-context.ts";
import type { Interval } from "../time/interval.ts";

/** A system outside that can be asked for an interval's rows. */
export interface Origin {
  /** Writes its answer to a local file. */
  fetch(task: TaskContext, interval: Interval, path: string): Promise<void>;
}

/** Why a record that a listing lacks may be there all the same. */
export interface ListingDoubts {
  /** It came in several pages and was read once, so a record that moved may be on two of them, or on none. */
  readonly mayHaveShifted?: boolean;
  /** Its last page was promised, and had no list of rows. */
  readonly mayBeCut?: boolean;
}
