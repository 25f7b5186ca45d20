import type { ScratchWarehouse } from "../../engines/warehouse.ts";
import { failure } from "../../errors.ts";
import type { LedgerEdit } from "../../ledger/edit.ts";
import type { Cell } from "../../plan/planner.ts";
import { hasTable, isWhole, type Pipeline, type Step } from "../../project/step.ts";
import { driveLocally } from "../../run/local/drive.ts";
import { beginRun } from "../../run/prepare/begin.ts";
import type { WorkItem } from "../../run/report/reports.ts";
import { skip } from "../../run/skip.ts";
import { LiveSnapshot } from "../../run/snapshot/snapshot.ts";
import { type Deployment, deploy } from "../../tables/deployment.ts";
import { listSome } from "../../text.ts";
import { nameOf } from "../../time/format.ts";
import { ALL_TIME, type Interval, OPENING_MS, startsInside } from "../../time/interval.ts";
import { type Move, only } from "./scenarios.ts";

/** A scratch warehouse after a scenario. */
export interface Trial {
  readonly deployment: Deployment;
  /** The intervals that were still failing at the end. */
  readonly failures: readonly WorkItem[];
}

/** The pipeline with only the steps that write tables, in the scratch warehouse's own schema. */
function tablesOnly(pipeline: Pipeline): Pipeline {
  const kept = [...pipeline.steps.values()].filter(hasTable);
  const pruned = kept.map(
    (step): Step => ({
      ...step,
      pipeline: { ...step.pipeline, schema: undefined },
      reads: step.reads.filter((read) => kept.some(({ name }) => name === read.step)),
    }),
  );
  return { ...pipeline, schema: undefined, steps: new Map(pruned.map((step) => [step.name, step])) };
}

/** Has a commit of finished work die once its rows are in, just before the ledger is written. */
function failInMidWrite(edit: LedgerEdit): void {
  if (edit.attempts.some(({ state }) => state === "done"))
    throw failure("injected", "A failure in mid-write, as the scenario asks.");
}

/** Whether an interval can depend on those before it, so that a range cannot be replayed without them. */
function looksBack(pipeline: Pipeline): boolean {
  return [...pipeline.steps.values()].some((step) =>
    step.reads.some(
      (read) =>
        read.extent === "history" || read.lookback !== undefined || pipeline.steps.get(read.step)?.grid !== step.grid,
    ),
  );
}

/** Plays scenarios through the real planner and write path, each in its own copy of one loaded history. */
export class Lab {
  readonly pipeline: Pipeline;
  /** What the replay does not cover, in words. */
  readonly leftOut: string[];
  /** Failures in what the range builds on, which no scenario can make up for. */
  readonly faults: string[] = [];
  private readonly real: Deployment;
  private readonly signal: AbortSignal | undefined;
  private readonly open = new Set<ScratchWarehouse>();
  private base: ScratchWarehouse | undefined;

  constructor(real: Deployment, signal: AbortSignal | undefined) {
    this.real = real;
    this.signal = signal;
    this.pipeline = tablesOnly(real.pipeline);
    this.leftOut = [...real.pipeline.steps.values()]
      .filter((step) => !hasTable(step))
      .map((step) => `"${step.name}" (${step.kind}) is not run: it acts outside the warehouse.`);
  }

  /** Loads what comes before the range, once. Gives the starts of the range's intervals that are due. */
  async prepare(range: Interval): Promise<number[]> {
    this.base = await this.real.warehouse.scratch();
    this.open.add(this.base);
    const deployment = deploy(this.pipeline, this.base, this.real.clock);
    const snapshot = new LiveSnapshot(deployment, { signal: this.signal });
    const before = { startMs: OPENING_MS, endMs: looksBack(this.pipeline) ? range.startMs : OPENING_MS + 1 };
    const steps = [...this.pipeline.steps.values()];
    for (const step of steps.filter((each) => each.reading !== undefined)) {
      const absent = [];
      for (const part of [before, range]) absent.push(...(await skip(snapshot, step, part, "no input")));
      const names = absent
        .filter(({ interval }) => isWhole(step) || startsInside(interval, range))
        .map(({ interval }) => nameOf(interval, step.grid.zone));
      if (names.length > 0)
        this.leftOut.push(
          `"${step.name}" has no ${step.origin !== undefined ? "saved copy" : "input"} for ${listSome(names)}, so that is replayed as skipped.`,
        );
    }
    for (const { step, start, state, error } of await this.move(deployment, { range: before })) {
      if (state === "failed")
        this.faults.push(`"${step}" fails for ${start ?? "the opening interval"}, before the range: ${error}`);
    }
    const planner = snapshot.planner();
    const starts = steps.flatMap((step) =>
      planner
        .indexesOf(step, range)
        .filter((index) => index >= 0)
        .map((index) => step.grid.at(index).startMs),
    );
    return [...new Set(starts)].sort((a, b) => a - b);
  }

  /** Makes the moves in a fresh copy, then catches up each of `settle`, as a user's next run would. */
  async play(
    moves: readonly Move[],
    settle: readonly Interval[],
    onMove: () => void = () => undefined,
  ): Promise<Trial> {
    const warehouse = await (this.base as ScratchWarehouse).copy();
    this.open.add(warehouse);
    const deployment = deploy(this.pipeline, warehouse, this.real.clock);
    for (const move of moves) {
      await this.move(deployment, move);
      onMove();
    }
    const failures: WorkItem[] = [];
    for (const range of settle)
      failures.push(...(await this.move(deployment, { range })).filter((item) => item.state === "failed"));
    return { deployment, failures };
  }

  async discard({ deployment }: Trial): Promise<void> {
    this.open.delete(deployment.warehouse as ScratchWarehouse);
    await deployment.warehouse.close();
  }

  async close(): Promise<void> {
    for (const warehouse of this.open) await warehouse.close();
  }

  private async move(
    deployment: Deployment,
    { range, force, isInputAbsent, failsInMidWrite }: Move,
  ): Promise<WorkItem[]> {
    const { signal } = this;
    // An origin is never asked, and a source whose input has not landed does nothing.
    const defers = ({ step, input, interval }: Cell): boolean =>
      step.reading !== undefined &&
      (input?.files.length === 0 ||
        (isInputAbsent === true && interval !== ALL_TIME && interval.startMs === range.startMs));
    const run = await beginRun(new LiveSnapshot(deployment, { signal }), { range, force, signal }, { defers });
    await deployment.store.observing(failsInMidWrite ? { beforeWrite: failInMidWrite } : {}, () => driveLocally(run));
    return run.journal.work;
  }
}

export function rangesOf(starts: readonly number[]): Interval[] {
  return [...new Set(starts)].sort((a, b) => a - b).map(only);
}
