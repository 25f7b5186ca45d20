import { setMaxListeners } from "node:events";
import { withSignals } from "../signals.ts";
import { Committer } from "./commit/shared.ts";
import { carryOutAlone } from "./execute/alone.ts";
import { enterStep } from "./execute/stages.ts";
import type { Task } from "./task.ts";

const MOST_EARLY = 8;

/** Carries out tasks in order. Quick ones share commits, and those with `after` start early and go on beside the rest. */
export class TaskQueue {
  private readonly tasks: readonly Task[];
  private readonly committer = new Committer();
  private readonly finished = new Set<Task>();
  private readonly unstarted: Set<Task>;
  private readonly early = new Map<Task, Promise<void>>();
  /** Ends the early tasks when another has ended the command. */
  private readonly control = new AbortController();
  private readonly going = new Set<Promise<void>>();

  constructor(tasks: readonly Task[]) {
    this.tasks = tasks;
    this.unstarted = new Set(tasks.filter(({ after }) => after !== undefined));
    setMaxListeners(0, this.control.signal);
  }

  async run(): Promise<void> {
    try {
      for (let at = 0; at < this.tasks.length; ) {
        this.startEarly();
        const count = await this.advance(at);
        for (const task of this.tasks.slice(at, at + count)) this.finished.add(task);
        at += count;
      }
    } catch (error) {
      this.control.abort(error);
      await Promise.allSettled(this.early.values());
      throw error;
    }
  }

  /** Works on the task at a place, and gives how many from there on are finished. */
  private async advance(at: number): Promise<number> {
    const task = this.tasks[at] as Task;
    while (this.unstarted.has(task) && this.going.size > 0) await Promise.race(this.going);
    this.unstarted.delete(task);
    const early = this.early.get(task);
    if (early !== undefined) await early;
    else if (await enterStep(task)) {
      if (this.committer.mayBegin(task)) return this.committer.commit([task, ...this.tasks.slice(at + 1)]);
      await carryOutAlone(task);
    }
    return 1;
  }

  private startEarly(): void {
    const { signal } = this.control;
    for (const task of this.unstarted) {
      if (this.going.size >= Math.min(MOST_EARLY, task.concurrency ?? MOST_EARLY) || signal.aborted) return;
      if (!task.after?.every((other) => this.finished.has(other))) continue;
      this.unstarted.delete(task);
      const work: Promise<void> = withSignals([task.signal, signal], async (either) => {
        if (await enterStep(task)) await carryOutAlone({ ...task, signal: either });
        this.finished.add(task);
        this.going.delete(work);
        this.startEarly();
      });
      this.going.add(work);
      this.early.set(task, work);
      // Its fault is met when the queue reaches it.
      work.catch(() => undefined);
    }
  }
}
