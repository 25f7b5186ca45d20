import { setTimeout as sleep } from "node:timers/promises";
import { chunks, inParallel, sum } from "../../collections.ts";
import { codeOf, DaybookError, FatalError, failure, present, TransientError } from "../../errors.ts";
import { asFatal, describeFault } from "../../faults.ts";
import { kindOf } from "../../kinds/kind.ts";
import { Output } from "../../output.ts";
import type { Earlier } from "../../plan/definitions.ts";
import type { Cell } from "../../plan/planner.ts";
import { needsFetch, type Request } from "../../plan/request.ts";
import type { Step } from "../../project/step.ts";
import { withTimeLimit } from "../../signals.ts";
import { saveCopy } from "../../sources/extracts.ts";
import type { Execution } from "../../tables/task-context.ts";
import { lengthMs } from "../../time/duration.ts";
import type { Interval } from "../../time/interval.ts";
import { recordFailure, Superseded } from "../commit/results.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";

/** A file that is still being written usually settles within moments. */
const REREADS = 3;

export interface ExecutorSettings {
  readonly request: Request;
  /** The definition to go by, if it is not the current one. */
  readonly earlier: Earlier | undefined;
  readonly allowLoss: boolean;
  readonly stopsAtFault: boolean;
  readonly concurrency: number | undefined;
  readonly signal: AbortSignal;
  readonly note: (message: string) => void;
  /** Takes work that no attempt waits for. */
  readonly inBackground: (work: Promise<void>) => void;
  /** Told of intervals as they are committed. */
  readonly onDone: (cells: readonly Cell[], tookMs: number) => void;
  readonly onFailure: (cell: Cell, error: string) => void;
}

/** Intervals that another command has finished, or is running, are its to report. */
function isStillOwed(cell: Cell | undefined): cell is Cell {
  return cell !== undefined && ["pending", "stale", "failed"].includes(cell.state);
}

function asFaultOfEarlier({ name }: Step, error: unknown): Error {
  const hint = `It ran by the earlier definition that built it. To use the current one, backfill it with --force, or run with --rebuild ${name}.`;
  return failure(codeOf(error) ?? "earlier_definition", describeFault(error), hint);
}

function fetchCopy(execution: Execution, cell: Cell, nowMs: number): Promise<void> {
  const { step } = execution;
  const own = kindOf(step).saveCopy;
  if (own !== undefined) return own(execution, cell, nowMs, step.options);
  const fetch = present(kindOf(step).fetch, "the origin's fetch");
  return saveCopy({
    ...execution,
    cell: { ...cell, step },
    download: (path) => fetch(execution, cell.interval, path, step.options),
  });
}

/** How many of a step's intervals may wait on the outside at once. A step's own limit outranks the command's. */
export function concurrencyOf({ concurrency: own }: Step, asked: number | undefined): number {
  return Math.min(asked ?? own ?? 1, own ?? Number.POSITIVE_INFINITY);
}

/** Carries out batches of one step's intervals: timeouts, retries, and finding the bad interval of a failed batch. */
export class Executor {
  private readonly snapshot: LiveSnapshot;
  private readonly step: Step;
  private readonly settings: ExecutorSettings;
  /** What each interval's fetch printed, which belongs to the same attempt as its load. */
  private readonly fetched = new Map<number, { output: Output; tookMs: number }>();

  private readonly carryingOut = new Map<number, Promise<void>>();

  constructor(snapshot: LiveSnapshot, step: Step, settings: ExecutorSettings) {
    this.snapshot = snapshot;
    this.step = step;
    this.settings = settings;
  }

  get concurrency(): number {
    return concurrencyOf(this.step, this.settings.concurrency);
  }

  async carryOut(batch: readonly Cell[]): Promise<void> {
    const work = this.fetchAndLoad(batch);
    for (const { interval } of batch) this.carryingOut.set(interval.startMs, work);
    await work;
    for (const { interval } of batch) this.carryingOut.delete(interval.startMs);
  }

  private async fetchAndLoad(batch: readonly Cell[]): Promise<void> {
    const cells = this.step.origin !== undefined ? await this.fetchAll(batch) : batch;
    if (cells.length > 0) await this.load(cells);
    for (const cell of batch) this.fetched.delete(cell.index);
  }

  /** Gives the cells that now have a copy to load. */
  private async fetchAll(batch: readonly Cell[]): Promise<Cell[]> {
    const { snapshot, step, settings } = this;
    const wanted = batch.filter((cell) => needsFetch(cell, settings.request, snapshot.nowMs));
    if (wanted.length === 0) return [...batch];

    const ready = new Map(batch.map((cell) => [cell.index, cell]));
    await inParallel(wanted, this.concurrency, async (first) => {
      let cell: Cell | undefined = first;
      for (let tries = 0; cell !== undefined; tries++) {
        const planned: Cell = cell;
        const [execution, fault] = await this.attempt((each) => fetchCopy(each, planned, snapshot.nowMs));
        if (fault === undefined) {
          this.fetched.set(cell.index, { output: execution.output, tookMs: performance.now() - execution.startedMs });
          return void ready.set(cell.index, cell);
        }
        ready.delete(cell.index);
        // The copy that was to be replaced is still there, and so are its rows.
        cell = await this.afterFailure(execution, cell, fault.error, tries, cell.state === "done");
      }
    });
    await snapshot.list(
      step,
      wanted.map((cell) => cell.interval),
    );
    return [...ready.values()].map((cell) => this.withInput(cell));
  }

  private withInput(cell: Cell): Cell {
    return { ...cell, input: this.snapshot.inputs.get(this.step.id)?.get(cell.interval.startMs) };
  }

  private async load(cells: readonly Cell[], tries: number = 0, rereads: number = 0): Promise<void> {
    const { snapshot, step } = this;

    const [execution, fault] = await this.attempt((each) => kindOf(step).perform(each, cells, each.step.options));
    if (fault === undefined)
      return this.settings.onDone(
        cells,
        performance.now() - execution.startedMs + sum(cells, ({ index }) => this.fetched.get(index)?.tookMs ?? 0),
      );
    const { error } = fault;
    if (
      error instanceof Superseded ||
      (["file_changed", "ENOENT"].includes(codeOf(error) ?? "") && step.reading !== undefined && rereads < REREADS)
    ) {
      const owed = await this.replan(cells, error instanceof Superseded, rereads);
      return owed.length === 0 ? undefined : this.load(owed, tries, rereads + 1);
    }
    if (cells.length > 1) {
      // Nothing was committed. Smaller batches find the bad intervals, and let the others through.
      const size = codeOf(error) === "timeout" || cells.length < 5 ? 1 : Math.ceil(Math.sqrt(cells.length));
      for (const part of chunks(cells, size)) await this.load(part);
      return;
    }
    const again = await this.afterFailure(execution, cells[0] as Cell, error, tries);
    if (again === undefined) return;
    await snapshot.list(step, [again.interval]);
    return this.load([this.withInput(again)], tries + 1, rereads);
  }

  private async replan(cells: readonly Cell[], isSuperseded: boolean, rounds: number): Promise<Cell[]> {
    const { snapshot, step, settings } = this;
    if (!isSuperseded) await sleep(100 * 2 ** rounds, undefined, { signal: settings.signal });
    await snapshot.refresh();
    await snapshot.list(
      step,
      cells.map((cell) => cell.interval),
    );
    const planner = snapshot.planner();
    if (snapshot.ledger.records.get(planner.idOf(step))?.subscriptions[step.definition] === undefined) {
      // Another command has finished this rebuild, or has brought in another version of the step.
      if (snapshot.ledger.records.get(step.id)?.subscriptions[step.definition] !== undefined) return [];
      const message = `Another command is running a different version of "${step.name}".`;
      throw new FatalError({ code: "redefined", message, hint: "Run one version of the pipeline at a time." });
    }
    return cells.flatMap((old) => {
      const cell = planner.cell(step, old.index);
      const isUntouched = cell?.entry?.attempts === old.entry?.attempts && cell?.state === old.state;
      if (cell?.state === "missing") settings.onFailure(cell, cell.reason);
      const isRedefined =
        settings.earlier !== undefined && cell?.entry?.built?.definition !== old.entry?.built?.definition;
      return cell !== undefined && !isRedefined && cell.state !== "missing" && (isUntouched || isStillOwed(cell))
        ? [cell]
        : [];
    });
  }

  /** Records a failure, and gives the cell back if it is to be tried again. */
  private async afterFailure(
    execution: Execution,
    cell: Cell,
    error: unknown,
    tries: number,
    isAsItWas: boolean = false,
  ): Promise<Cell | undefined> {
    const { retries = 0, retryDelay = "PT1S" } = this.step.options;
    const keepsState = isAsItWas || (error as { isAsItWas?: boolean } | null)?.isAsItWas === true;
    const shown = this.settings.earlier === undefined ? error : asFaultOfEarlier(this.step, error);
    const entry = await recordFailure(execution, cell, shown, keepsState).catch((fault: unknown) => {
      if (!(fault instanceof Superseded)) throw fault;
    });
    // Bad input does not mend itself in a second, and `http` has already retried each request.
    const mayPass = (error instanceof TransientError || !(error instanceof DaybookError)) && !this.step.retriesItself;
    if (entry === undefined || !mayPass || tries >= retries) {
      if (entry !== undefined || this.snapshot.ledger.entry(execution.id, cell.interval.startMs)?.state !== "done")
        this.settings.onFailure(cell, describeFault(shown));
      return undefined;
    }
    await sleep(lengthMs(retryDelay), undefined, { signal: this.settings.signal });
    return { ...cell, entry };
  }

  /** Records a failure with no attempt. */
  async fail(cell: Cell, error: Error): Promise<void> {
    const [execution] = await this.attempt(async () => undefined);
    await this.afterFailure(execution, cell, error, 0);
  }

  private async failLater(execution: Execution, interval: Interval, error: Error): Promise<void> {
    // The attempt may still be on its way to its commit, which would undo a failure.
    await this.carryingOut.get(interval.startMs)?.catch(() => undefined);
    const cell = this.snapshot.planner().cellAt(this.step, interval.startMs);
    if (cell === undefined || cell.state === "failed") return;
    await recordFailure(execution, cell, error, false);
    this.settings.onFailure(cell, describeFault(error));
  }

  /** Runs one attempt under the step's timeout. Faults that end the whole command are thrown. */
  private async attempt(
    action: (execution: Execution) => Promise<void>,
  ): Promise<[Execution, { error: unknown } | undefined]> {
    const { snapshot, step, settings } = this;
    const { earlier = step } = settings;
    const timeout = step.retriesItself ? undefined : step.options.timeout;
    const expiry = (): Error =>
      new TransientError({ code: "timeout", message: `It took longer than its timeout of ${timeout}, and was ended.` });
    const execution: Execution = {
      ...snapshot.deployment,
      step: earlier instanceof Error ? step : earlier,
      id: snapshot.planner().idOf(step),
      signal: settings.signal,
      allowLoss: settings.allowLoss,
      output: new Output(),
      earlierOutput: (cell) => this.fetched.get(cell.index)?.output.text,
      startedMs: performance.now(),
      note: settings.note,
      failLater: (interval, error): void => settings.inBackground(this.failLater(execution, interval, error)),
    };
    try {
      if (earlier instanceof Error) throw earlier;
      const limitMs = timeout === undefined ? undefined : lengthMs(timeout);
      await withTimeLimit(settings.signal, limitMs, expiry, (signal) => action({ ...execution, signal }));
      return [execution, undefined];
    } catch (caught) {
      settings.signal.throwIfAborted();
      // A task's or a command's full disk may be another disk, so it fails only that interval.
      const error = step.output === "none" ? caught : asFatal(caught);
      if (error instanceof FatalError || codeOf(error) === "columns_needed") throw error;
      if (settings.stopsAtFault && codeOf(error) !== "mixed_columns")
        throw failure("stopped", `"${step.name}" fails: ${describeFault(error)}`);
      return [execution, { error }];
    }
  }
}
