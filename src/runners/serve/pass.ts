import { drive } from "../../api/running.ts";
import type { Workspace } from "../../api/workspace.ts";
import { cached, runsOf } from "../../collections.ts";
import { carryOutBatches } from "../../engine/execute/alone.ts";
import { concurrencyOf } from "../../engine/execute/executor.ts";
import { enterStep } from "../../engine/execute/stages.ts";
import type { Run } from "../../engine/run.ts";
import type { RunPolicy } from "../../engine/settings.ts";
import type { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { taskFor } from "../../engine/task.ts";
import type { StepId } from "../../ledger/step-id.ts";
import type { Cell } from "../../plan/planner.ts";
import { canRun } from "../../plan/work.ts";
import { stepWithId } from "../../project/graph.ts";
import {
  actsOutside,
  hasTable,
  intervalAt,
  isWhole,
  type Pipeline,
  type Step,
  waitsOnOutside,
} from "../../project/step.ts";
import { OPENING } from "../../time/grid.ts";
import { OPENING_MS, overlaps } from "../../time/interval.ts";
import { goesByInterval } from "../local/order.ts";
import type { Stopwatch } from "./alerts/stopwatch.ts";
import type { BackgroundTask, BackgroundTasks } from "./background.ts";
import { countingCrashes } from "./crashes.ts";

/** How long one step may keep a pass, before the others and the newest intervals get their turn. */
const SLICE_MS = 10_000;

/** How a background task ended. A fault is one that is no interval's own. */
export type BackgroundEnd = { readonly hasProgressed: boolean } | { readonly fault: unknown };

/** What a pass needs from the loop that makes it. */
export interface PassContext {
  readonly workspace: Workspace;
  readonly pipeline: Pipeline;
  readonly background: BackgroundTasks;
  readonly stopwatch: Stopwatch;
  /** Whether the loop has a reason of its own to leave a cell alone. */
  readonly leaves: (cell: Cell) => boolean;
  /** Whether a job is working on the step's table as a whole. */
  readonly isTaken: (step: Step, snapshot: LiveSnapshot) => boolean;
  readonly onBackgroundEnd: (run: Run, step: Step, end: BackgroundEnd) => void;
}

const loadsFiles = (step: Step): boolean => step.reading !== undefined && step.origin === undefined;

/** Whether a fetch or a task keeps its place behind an earlier step. A task may tidy up what a fetch or a load of files is to read. */
function follows(step: Step, earlier: Step): boolean {
  if (step.sharesSnapshot?.(step, earlier)) return true;
  if (earlier.origin === undefined) return step.origin === undefined ? loadsFiles(earlier) : !hasTable(earlier);
  return step.origin === undefined || !(earlier.isIndependent || step.isIndependent);
}

/** Once through a pipeline's steps. It does the warehouse's work itself, and leaves all other work to background tasks. */
export class Pass {
  readonly policy: RunPolicy;
  private readonly context: PassContext;
  /** Cells that it left, as something that they read or follow is about to change, or as their step's time ran out. */
  private readonly held = new Map<StepId, Set<number>>();
  /** Cells that one of its background tasks is about to take up. */
  private readonly taken = new Set<string>();

  constructor(context: PassContext) {
    this.context = context;
    this.policy = {
      sliceMs: SLICE_MS,
      retriesLast: true,
      reportsOnlyNews: true,
      defers: (cell): boolean => context.leaves(cell) || this.isHeld(cell),
      around: (cells, work): Promise<void> => context.stopwatch.time(cells, work),
    };
  }

  /** Says whether there is more to do at once. */
  async drive(run: Run): Promise<boolean> {
    const { workspace, isTaken } = this.context;
    // With `allow` the order is part of the result, and an agreement to apply changes holds until all of them are applied.
    const isInOrder = goesByInterval(run.snapshot.pipeline) || run.settings.applyChanges === true;
    const isInBackground = (step: Step): boolean => !isInOrder && waitsOnOutside(step);
    let hasMore = false;
    const steps = run.steps.filter((step) => !isTaken(step, run.snapshot));
    for (const some of runsOf(steps, (a, b) => !isInBackground(a) && !isInBackground(b))) {
      if (isInBackground(some[0])) await this.startInBackground(run, some[0]);
      else if ((await drive(workspace, [{ run, steps: some }]))[0]?.[1].hasMore) {
        hasMore = true;
        for (const cell of some.filter(loadsFiles).flatMap((step) => run.runnable(step))) this.hold(cell);
      }
    }
    return hasMore;
  }

  private hold({ step, index }: Cell): void {
    cached(this.held, step.id, () => new Set<number>()).add(index);
  }

  private isHeld(cell: Cell): boolean {
    const { step, index } = cell;
    if (this.taken.has(`${step.name} ${index}`)) return false;
    if (this.context.background.indexesOf(step.id).has(index)) return true;
    const mustWait = this.awaitsInput(cell) || this.awaitsTurn(cell);
    if (mustWait) this.hold(cell);
    return mustWait;
  }

  /** The indexes of a step whose work is about to be done. */
  private changing(id: StepId): ReadonlySet<number>[] {
    return [this.context.background.indexesOf(id), this.held.get(id) ?? new Set<number>()];
  }

  /** It overtakes none of the earlier steps that it follows, for the same time. An origin with no past is asked about now, and so waits for all their work. */
  private awaitsTurn({ step, interval }: Cell): boolean {
    if (step.origin === undefined && !actsOutside(step)) return false;
    // A task may purge all that is older.
    const time = step.origin === undefined ? { ...interval, startMs: OPENING_MS } : interval;
    for (const other of this.context.pipeline.steps.values()) {
      if (other.id === step.id) break;
      const changing = this.changing(other.id);
      if (changing.every(({ size }) => size === 0) || !follows(step, other)) continue;
      for (const indexes of changing)
        for (const at of indexes) if (step.origin?.isSequential || overlaps(intervalAt(other, at), time)) return true;
    }
    return false;
  }

  private awaitsInput({ step, interval }: Cell): boolean {
    return step.reads.some((read) => {
      const changing = this.changing(read.from);
      if (read.isOwnPast || changing.every(({ size }) => size === 0)) return false;
      const upstream = stepWithId(this.context.pipeline, read.from);
      const needs = read.needs(interval, upstream.grid);
      if (typeof needs === "string") return needs === "table";
      // A dump is judged against the earlier ones, and a mirror's one read stands for them.
      const first = step.keying?.isSnapshot || step.origin?.isSequential ? OPENING : needs.first;
      const isNeeded = (at: number): boolean =>
        (at === OPENING && isWhole(upstream)) || (at >= first && at <= needs.last);
      return changing.some((indexes) => [...indexes].some(isNeeded));
    });
  }

  private async startInBackground(run: Run, step: Step): Promise<void> {
    const { workspace, background } = this.context;
    const isRebuild = run.snapshot.rebuilds.has(step.id);
    const goesWhole =
      workspace.temporal !== undefined || isRebuild || step.readsOwnPast || step.origin?.isSequential === true;
    if (goesWhole && background.indexesOf(step.id).size > 0) return;
    if (workspace.temporal === undefined && !(await enterStep(taskFor(run, step)))) return;
    const cells = run.runnable(step);
    if (goesWhole) {
      // A rebuild may have nothing left to do but its swap.
      const indexes = cells.length === 0 && isRebuild ? [OPENING] : cells.map(({ index }) => index);
      const whole = this.backgroundTask(
        run,
        step,
        indexes,
        0,
        async () => void (await drive(workspace, [{ run, steps: [step] }])),
      );
      return background.add(step.id, indexes.length === 0 ? [] : [whole], 1);
    }
    // The opening interval goes first, then the newest, and what has failed before goes last.
    const rankOf = ({ index, state }: Cell): number =>
      index === OPENING ? Number.MAX_SAFE_INTEGER : state === "failed" ? index - Number.MAX_SAFE_INTEGER : index;
    const each = cells.map((cell) =>
      this.backgroundTask(run, step, [cell.index], rankOf(cell), () => this.carryOutCell(run, step, cell.index)),
    );
    background.add(step.id, each, concurrencyOf(step, run.settings.concurrency));
  }

  private backgroundTask(
    run: Run,
    step: Step,
    indexes: readonly number[],
    rank: number,
    work: () => Promise<void>,
  ): BackgroundTask {
    const { onBackgroundEnd } = this.context;
    const keys = indexes.map((index) => `${step.name} ${index}`);
    const carryOut = async (): Promise<void> => {
      for (const key of keys) this.taken.add(key);
      const wasRebuild = run.snapshot.rebuilds.has(step.id);
      const hasProgressed = (): boolean =>
        indexes.some((index) => run.journal.outcomeOf(step, index)) ||
        wasRebuild !== run.snapshot.rebuilds.has(step.id);
      const end = await work().then(
        () => ({ hasProgressed: hasProgressed() }),
        (fault: unknown) => ({ fault }),
      );
      for (const key of keys) this.taken.delete(key);

      onBackgroundEnd(run, step, end);
    };
    return { indexes, rank, carryOut };
  }

  /** It may have waited long, so it is planned again. */
  private async carryOutCell(run: Run, step: Step, index: number): Promise<void> {
    const planner = run.snapshot.planner();
    const cell = run.selection.wanted(planner, planner.cell(step, index));
    if (cell === undefined || !canRun(planner, cell, run.isSpent)) return;
    const work = (): Promise<void> =>
      run.following(() => carryOutBatches({ ...taskFor(run, step), concurrency: 1 }, [[cell]]));
    await (step.runsFunction ? countingCrashes(run, cell, work) : work());
    run.reportRestated(step);
  }
}
