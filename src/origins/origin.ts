import type { TaskContext } from "../tables/task-context.ts";
import type { Interval } from "../time/interval.ts";

/** A system outside that can be asked for an interval's rows. */
export interface Origin {
  /** Writes its answer to a local file. */
  fetch(task: TaskContext, interval: Interval, path: string): Promise<void>;
}
