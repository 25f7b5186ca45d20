import { setTimeout as sleep } from "node:timers/promises";
import { chunks, inParallel, sum } from "../../collections.ts";
import { codeOf, DaybookError, FatalError, failure, present, TransientError } from "../../errors.ts";
import { asFatal, describeFault } from "../../faults.ts";
import { Output } from "../../output.ts";
import type { Earlier } from "../../plan/definitions.ts";
import type { Cell } from "../../plan/planner.ts";
import { reasonToAsk } from "../../plan/request.ts";
import { actsOutside, type Step } from "../../project/step.ts";
import { withTimeLimit } from "../../signals.ts";
import { watchingRedone } from "../../sources/basis.ts";
import { claimToWrite, ownershipToWrite } from "../../sources/owners/ownership.ts";
import { sourceOf } from "../../sources/source.ts";
import { transact } from "../../tables/deployment.ts";
import { backoffMs, lengthMs } from "../../time/duration.ts";
import { type Interval, isOpening, startsInside } from "../../time/interval.ts";
import { writerOf } from "../../writers/writer.ts";
import { claimAndCommit } from "../commit/claims.ts";
import { commitAlone, recordFailure, Superseded, type TaskAttempt } from "../commit/results.ts";
import { mayLose } from "../settings.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";
import type { Task } from "../task.ts";
import { untimedWaits } from "./waits.ts";

/** A file that is still being written usually settles within moments. */
const REREADS = 3;

/** Intervals that another command has finished, or is running, are its to report. */
function isStillOwed(cell: Cell | undefined): cell is Cell {
  return cell !== undefined && ["pending", "stale", "failed"].includes(cell.state);
}

function asFaultOfEarlier({ name }: Step, error: unknown): Error {
  const hint = `It ran by the earlier definition that built it. To use the current one, backfill it with --force, or run with --rebuild ${name}.`;
  return failure(codeOf(error) ?? "earlier_definition", describeFault(error), hint);
}

async function write(attempt: TaskAttempt, cells: readonly Cell[]): Promise<void> {
  const writer = writerOf(attempt.step);
  if ("perform" in writer) {
    // An export claims its files when it has one to put there.
    await (actsOutside(attempt.step) ? claimToWrite : ownershipToWrite)(attempt.step, attempt);
    return claimAndCommit(attempt, cells, writer);
  }
  return attempt.warehouse.use({ write: true, signal: attempt.signal }, (connection) =>
    writer.prepare(attempt, { cells, connection, ledger: attempt.store.ledger }, (prepared) =>
      commitAlone(attempt, connection, cells, prepared),
    ),
  );
}

/** How many of a step's intervals may wait on the outside at once. A step's own limit outranks the command's. */
export function concurrencyOf({ concurrency: own }: Step, asked: number | undefined): number {
  return Math.min(asked ?? own ?? 1, own ?? Number.POSITIVE_INFINITY);
}

function attemptAlongside(task: Task, step: Step, index: number): ReturnType<NonNullable<TaskAttempt["alongside"]>> {
  const { snapshot, selection, settings } = task.run;
  const cell = snapshot.planner().cell(step, index);
  if (cell === undefined || step.isBorrowed || !selection.isAskedFor(step)) return undefined;
  if (cell.state === "skipped" || !(isOpening(cell.interval) || startsInside(cell.interval, settings.range)))
    return undefined;
  return { task: beginAttempt({ ...task, step }, undefined), isRefetched: settings.refetch === true };
}

/** An attempt at some of a task's intervals, by the definition that is to redo them. */
export function beginAttempt(task: Task, earlier: Step | undefined, failLater?: TaskAttempt["failLater"]): TaskAttempt {
  const { run, step, signal } = task;
  const { snapshot, settings, journal } = run;
  return {
    ...snapshot.deployment,
    step: earlier ?? step,
    id: snapshot.planner().idOf(step),
    signal,
    nowMs: snapshot.nowMs,
    allowLoss: mayLose(settings, step),
    isForced: settings.force,
    hasSideEffects: settings.sideEffects !== false,
    output: new Output(),
    routines: snapshot.routines,
    startedMs: performance.now(),
    concurrency: settings.concurrency,
    progress: (done, total, tookMs): void =>
      settings.onEvent?.({ type: "items", pipeline: step.pipeline.name, step: step.name, done, total, tookMs }),
    alongside: (other, index) => attemptAlongside(task, other, index),
    note: (message): void => journal.note(message),
    failLater: failLater ?? ((_, error): void => journal.note(error.message)),
  };
}

/** Carries out one batch by itself: its fetches, timeouts and retries, and finding the bad interval if it fails. */
export class Executor {
  private readonly task: Task;
  private readonly snapshot: LiveSnapshot;
  private readonly step: Step;
  /** The definition to go by, if it is not the current one. */
  private readonly earlier: Earlier | undefined;
  /** What each interval's fetch printed, which belongs to the same attempt as its load. */
  private readonly fetched = new Map<number, { output: Output; tookMs: number }>();
  private going: Promise<void> | undefined;

  constructor(task: Task, earlier?: Earlier) {
    this.task = task;
    this.snapshot = task.run.snapshot;
    this.step = task.step;
    this.earlier = earlier;
  }

  carryOut(batch: readonly Cell[]): Promise<void> {
    this.going = this.fetchAndLoad(batch);
    return this.going;
  }

  private async fetchAndLoad(batch: readonly Cell[]): Promise<void> {
    const { snapshot, step } = this;
    if (step.origin === undefined) return this.load(batch);
    const watched = new Map(
      batch.map((cell) => [cell.interval.startMs, watchingRedone(snapshot.pipeline, snapshot.ledger, cell)]),
    );
    const cells = await this.fetchAll(batch);
    if (cells.length > 0) await this.load(cells);
    const marks = [...watched].flatMap(([startMs, redone]) => {
      const causes = redone();
      return causes.length === 0 ? [] : { id: snapshot.planner().idOf(step), startMs, causes };
    });
    if (marks.length > 0) await transact(snapshot.deployment, async (transaction) => transaction.mark(marks));
  }

  /** Gives the cells that now have a copy to load. */
  private async fetchAll(batch: readonly Cell[]): Promise<Cell[]> {
    const { snapshot, step, task } = this;
    const wanted = batch.filter((cell) => reasonToAsk(cell, task.run.settings, snapshot) !== undefined);
    if (wanted.length === 0) return [...batch];

    const ready = new Map(batch.map((cell) => [cell.index, cell]));
    await inParallel(wanted, concurrencyOf(step, task.concurrency), async (first) => {
      let cell: Cell | undefined = first;
      for (let tries = 0; cell !== undefined; tries++) {
        const planned: Cell = cell;
        const [attempt, fault] = await this.attempt((each) =>
          present(sourceOf(step).fetch, "the origin's fetch")(
            each,
            planned,
            reasonToAsk(planned, task.run.settings, snapshot) ?? "owed",
          ),
        );
        if (fault === undefined) {
          this.fetched.set(cell.index, { output: attempt.output, tookMs: performance.now() - attempt.startedMs });
          return void ready.set(cell.index, cell);
        }
        ready.delete(cell.index);
        // The copy that was to be replaced is still there, and so are its rows.
        cell = await this.afterFailure(
          attempt,
          cell,
          fault.error,
          tries,
          ["done", "outdated"].includes(cell.state) && cell.entry !== undefined,
        );
      }
    });
    await snapshot.finder.list(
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

    const [attempt, fault] = await this.attempt((each) => write(each, cells));
    if (fault === undefined)
      return this.task.run.reportDone(
        step,
        cells,
        performance.now() - attempt.startedMs + sum(cells, ({ index }) => this.fetched.get(index)?.tookMs ?? 0),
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
    const again = await this.afterFailure(attempt, cells[0] as Cell, error, tries);
    if (again === undefined) return;
    await snapshot.finder.list(step, [again.interval]);
    return this.load([this.withInput(again)], tries + 1, rereads);
  }

  private async replan(cells: readonly Cell[], isSuperseded: boolean, rounds: number): Promise<Cell[]> {
    const { snapshot, step, task } = this;
    if (!isSuperseded) await sleep(backoffMs(100, rounds + 1), undefined, { signal: task.signal });
    await snapshot.refresh();
    await snapshot.finder.list(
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
      if (cell?.state === "missing") this.task.run.journal.failed(cell, cell.reason);
      const isRedefined = this.earlier !== undefined && cell?.entry?.built?.definition !== old.entry?.built?.definition;
      return cell !== undefined && !isRedefined && cell.state !== "missing" && (isUntouched || isStillOwed(cell))
        ? [cell]
        : [];
    });
  }

  /** Records a failure, and gives the cell back if it is to be tried again. */
  private async afterFailure(
    attempt: TaskAttempt,
    cell: Cell,
    error: unknown,
    tries: number,
    preservesRows: boolean = false,
  ): Promise<Cell | undefined> {
    const { retries = 0, retryDelay = "PT1S" } = this.step.options;
    const keepsState = preservesRows || (error as { preservesRows?: boolean } | null)?.preservesRows === true;
    const shown = this.earlier === undefined ? error : asFaultOfEarlier(this.step, error);
    const entry = await recordFailure(attempt, cell, shown, keepsState).catch((fault: unknown) => {
      if (!(fault instanceof Superseded)) throw fault;
    });
    // Bad input does not mend itself in a second, and `http` has already retried each request.
    const mayPass = (error instanceof TransientError || !(error instanceof DaybookError)) && !this.step.retriesItself;
    if (entry === undefined || !mayPass || tries >= retries) {
      if (entry !== undefined || this.snapshot.ledger.entry(attempt.id, cell.interval.startMs)?.state !== "done")
        this.task.run.journal.failed(cell, describeFault(shown));
      return undefined;
    }
    await sleep(lengthMs(retryDelay), undefined, { signal: this.task.signal });
    return { ...cell, entry };
  }

  /** Records a failure with no attempt. */
  async fail(cell: Cell, error: Error): Promise<void> {
    const [attempt] = await this.attempt(async () => undefined);
    await this.afterFailure(attempt, cell, error, 0);
  }

  private async failLater(attempt: TaskAttempt, interval: Interval, error: Error): Promise<void> {
    // The attempt may still be on its way to its commit, which would undo a failure.
    await this.going?.catch(() => undefined);
    const cell = this.snapshot.planner().cellAt(this.step, interval.startMs);
    if (cell === undefined || cell.state === "failed") return;
    await recordFailure(attempt, cell, error, false);
    this.task.run.journal.failed(cell, describeFault(error));
  }

  /** Runs one attempt under the step's timeout. Faults that end the whole command are thrown. */
  private async attempt(
    action: (attempt: TaskAttempt) => Promise<void>,
  ): Promise<[TaskAttempt, { error: unknown } | undefined]> {
    const { step, task, earlier } = this;
    const { journal, policy } = task.run;
    const timeout = step.retriesItself ? undefined : step.options.timeout;
    const expiry = (): Error =>
      new TransientError({ code: "timeout", message: `It took longer than its timeout of ${timeout}, and was ended.` });
    const failLater = (interval: Interval, error: Error): void =>
      journal.awaits(this.failLater(attempt, interval, error));
    const attempt: TaskAttempt = {
      ...beginAttempt(task, earlier instanceof Error ? undefined : earlier, failLater),
      fetchOutput: (cell) => this.fetched.get(cell.index)?.output.text,
    };
    try {
      if (earlier instanceof Error) throw earlier;
      const limitMs = timeout === undefined ? undefined : lengthMs(timeout);
      await withTimeLimit(task.signal, limitMs, expiry, (signal, setClock) => {
        const warehouse = limitMs === undefined ? attempt.warehouse : untimedWaits(attempt.warehouse, setClock);
        return action({ ...attempt, signal, warehouse });
      });
      return [attempt, undefined];
    } catch (caught) {
      task.signal.throwIfAborted();
      // A task's or a command's full disk may be another disk, so it fails only that interval.
      const error = actsOutside(step) ? caught : asFatal(caught);
      if (error instanceof FatalError || codeOf(error) === "columns_needed") throw error;
      if (policy.stopsAtFault && codeOf(error) !== "mixed_columns")
        throw failure("stopped", `"${step.name}" fails: ${describeFault(error)}`);
      return [attempt, { error }];
    } finally {
      this.snapshot.noteEffectsOf(step);
    }
  }
}
