import { cached } from "../../collections.ts";
import { beginRun } from "../../engine/prepare/begin.ts";
import type { WorkItem } from "../../engine/report/reports.ts";
import type { Run } from "../../engine/run.ts";
import { skip } from "../../engine/skip.ts";
import { LiveSnapshot, type SnapshotOptions } from "../../engine/snapshot/snapshot.ts";
import { overlaid } from "../../environments/steps.ts";
import { failure } from "../../errors.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import type { Cell } from "../../plan/planner.ts";
import { hasTable, isView, isWhole, type Pipeline } from "../../project/step.ts";
import { driveLocally } from "../../runners/local/drive.ts";
import { segmentsOf } from "../../runners/local/segments.ts";
import { type Deployment, deploy, transact } from "../../tables/deployment.ts";
import { listSome } from "../../text.ts";
import { nameOf } from "../../time/format.ts";
import { ALL_TIME, type Interval, OPENING_MS, startsInside } from "../../time/interval.ts";
import type { Environment } from "../../warehouses/warehouse.ts";
import { remakeView } from "../../writers/view.ts";
import { type Move, only } from "./scenarios.ts";

/** An environment after a scenario. */
export interface Trial {
  readonly deployment: Deployment;
  /** The intervals that were still failing at the end. */
  readonly failures: readonly WorkItem[];
}

/** Has a commit of finished work die once its rows are in, just before the ledger is written. */
function failInMidWrite(transaction: Transaction): void {
  if (transaction.attempts.some(({ state }) => state === "done"))
    throw failure("injected", "A failure in mid-write, as the scenario asks.");
}

/** Whether an interval can depend on those before it, so that a range cannot be replayed without them. */
function looksBack(pipeline: Pipeline): boolean {
  return [...pipeline.graph.values()].some((step) =>
    step.reads.some(
      (read) =>
        read.extent === "history" || read.lookback !== undefined || pipeline.graph.get(read.from)?.grid !== step.grid,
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
  private readonly open = new Set<Environment>();
  private readonly catalogs = new Map<Deployment, SnapshotOptions["catalog"]>();
  /** It has what comes before the range. */
  private readonly loaded: Environment;
  private readonly upstreams: readonly Pipeline[];

  constructor(real: Deployment, signal: AbortSignal | undefined) {
    this.loaded = real.warehouse.environment();
    this.open.add(this.loaded);
    this.real = real;
    this.signal = signal;
    [this.pipeline, ...this.upstreams] = overlaid([real.pipeline]);
    this.leftOut = [...real.pipeline.steps.values()]
      .filter((step) => !hasTable(step))
      .map((step) => `"${step.name}" (${step.kind}) is not run: it acts outside the warehouse.`);
  }

  /** Loads what comes before the range, once. Gives the starts of the range's intervals that are due. */
  async prepare(range: Interval): Promise<number[]> {
    const deployment = deploy(this.pipeline, this.loaded, this.real.clock);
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
          `"${step.name}" has no ${step.origin !== undefined ? "extract" : "input"} for ${listSome(names)}, so that is replayed as skipped.`,
        );
    }
    for (const pipeline of this.upstreams) {
      const other = new LiveSnapshot(deploy(pipeline, this.loaded, this.real.clock), { signal: this.signal });
      for (const step of pipeline.steps.values())
        if (step.reading !== undefined) await skip(other, step, ALL_TIME, "no input");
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
    const warehouse = await this.loaded.copy();
    this.open.add(warehouse);
    const deployment = deploy(this.pipeline, warehouse, this.real.clock);
    await this.copyViews(deployment);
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
    this.open.delete(deployment.warehouse as Environment);
    await deployment.warehouse.close();
  }

  async close(): Promise<void> {
    for (const warehouse of this.open) await warehouse.close();
  }

  /** A copy may have its tables in another schema, and a view names that. */
  private async copyViews({ warehouse, clock }: Deployment): Promise<void> {
    for (const step of [...this.pipeline.graph.values()].filter(isView)) {
      const pipeline = this.upstreams.find(({ name }) => name === step.id.pipeline) ?? this.pipeline;
      await transact(deploy(pipeline, warehouse, clock), async (transaction, connection) => {
        if (transaction.record(step.id)?.select !== undefined)
          await remakeView(connection, transaction, pipeline, step);
      });
    }
  }

  /** A range, stretched to the ends of the pipeline's intervals that start in it: they read other pipelines that far. */
  private reachOf(range: Interval): Interval {
    const steps = [...this.pipeline.steps.values()].filter((step) => !isWhole(step));
    const last = steps
      .map(({ grid }) => grid.holding(Math.min(range.endMs - 1, this.real.clock())))
      .filter((each) => startsInside(each, range));
    return { ...range, endMs: Math.max(range.endMs, ...last.map(({ endMs }) => endMs)) };
  }

  private async move(
    deployment: Deployment,
    { range, force, isInputAbsent, failsInMidWrite }: Move,
  ): Promise<WorkItem[]> {
    const { signal } = this;
    // An origin is never asked, and a source whose input has not landed does nothing.
    const defers = ({ step, input, interval }: Cell): boolean =>
      step.reading !== undefined &&
      ((input?.files.length === 0 && !input.isOptional) ||
        (isInputAbsent === true && interval !== ALL_TIME && interval.startMs === range.startMs));
    const deployments = [
      deployment,
      ...this.upstreams.map((pipeline) =>
        deploy(pipeline, deployment.warehouse, deployment.clock, deployment.store.cache),
      ),
    ];
    const policy = { defers, reopened: new Map(), isTrial: true };
    const runs: Run[] = [];
    for (const each of deployments)
      runs.push(
        await beginRun(
          new LiveSnapshot(each, { signal, catalog: cached(this.catalogs, deployment, () => ({})) }),
          { range: each === deployment ? range : this.reachOf(range), force, signal },
          policy,
        ),
      );
    for (const segment of segmentsOf(runs))
      await segment.run.snapshot.deployment.store.observing(
        failsInMidWrite ? { beforeWrite: failInMidWrite } : {},
        () => driveLocally([segment]),
      );
    return runs.flatMap(({ journal }) => journal.work);
  }
}

export function rangesOf(starts: readonly number[]): Interval[] {
  return [...new Set(starts)].sort((a, b) => a - b).map(only);
}
