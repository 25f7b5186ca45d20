import { setMaxListeners } from "node:events";
import { codeOf } from "../errors.ts";
import { withSignals } from "../signals.ts";
import { Committer } from "./commit/shared.ts";
import { carryOutAlone } from "./execute/alone.ts";
import { enterStep } from "./execute/stages.ts";
import type { Task } from "./task.ts";

const MOST_EARLY = 8;
const LEAST_STALL_MS = 4000;

/** Carries out tasks in order. Quick ones share commits, and those with `after` start early and go on beside the rest. */
export class TaskQueue {
  private readonly tasks: readonly Task[];
  private readonly committer = new Committer();
  private readonly finished = new Set<Task>();
  private readonly unstarted: Set<Task>;
  private readonly early = new Map<Task, { readonly work: Promise<void>; readonly giveTurn: () => void }>();
  /** Ends the early tasks when another has ended the command. */
  private readonly control = new AbortController();
  private going = 0;

  constructor(tasks: readonly Task[]) {
    this.tasks = tasks;
    this.unstarted = new Set(tasks.filter(({ after }) => after !== undefined));
    setMaxListeners(0, this.control.signal);
  }

  async run(): Promise<void> {
    try {
      for (let at = 0; at < this.tasks.length; ) {
        this.startEarly();
        const count = await this.despiteStall(() => this.advance(at));
        for (const task of this.tasks.slice(at, at + count)) this.finished.add(task);
        at += count;
      }
    } catch (error) {
      this.control.abort(error);
      await Promise.allSettled([...this.early.values()].map(({ work }) => work));
      throw error;
    }
  }

  /** Works on the task at a place, and gives how many from there on are finished. */
  private async advance(at: number): Promise<number> {
    const task = this.tasks[at] as Task;
    this.unstarted.delete(task);
    const early = this.early.get(task);
    early?.giveTurn();
    if (early !== undefined) await early.work;
    else if (await enterStep(task)) {
      if (this.committer.mayBegin(task)) return this.committer.commit([task, ...this.tasks.slice(at + 1)]);
      await carryOutAlone(task);
    }
    return 1;
  }

  /** A function that blocks, as `execSync` does, stalls whichever commit is open beside it, and PostgreSQL cuts that off. */
  private async despiteStall<T>(work: () => Promise<T>): Promise<T> {
    for (;;) {
      const before = performance.eventLoopUtilization();
      try {
        return await work();
      } catch (error) {
        const hasFunction = [...this.early.keys()].some(({ step }) => step.runsFunction);
        const wasBlocked = performance.eventLoopUtilization(before).active > LEAST_STALL_MS;
        if (!hasFunction || !wasBlocked || codeOf(error) !== "warehouse_unreachable") throw error;
      }
    }
  }

  private startEarly(): void {
    const { signal } = this.control;
    for (const task of this.unstarted) {
      if (this.going >= Math.min(MOST_EARLY, task.concurrency ?? MOST_EARLY) || signal.aborted) return;
      if (!task.after?.every((other) => this.finished.has(other))) continue;
      this.unstarted.delete(task);
      this.going++;
      let giveTurn = (): void => undefined;
      const turn = new Promise<void>((resolve) => (giveTurn = resolve));
      const work = withSignals([task.signal, signal], async (either) => {
        await this.despiteStall(
          async () => (await enterStep(task)) && carryOutAlone({ ...task, signal: either, turn }),
        );
        this.finished.add(task);
        this.going--;
        this.startEarly();
      });
      this.early.set(task, { work, giveTurn });
      // Its fault is met when the queue reaches it.
      work.catch(() => undefined);
    }
  }
}
