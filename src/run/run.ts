import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { cached, inParallel } from "../collections.ts";
import { explain } from "../errors.ts";
import { releaseClaims } from "../kinds/execution/claims.ts";
import { NOTES } from "../ledger/notes.ts";
import { hasTag } from "../ledger/run-tags.ts";
import type { StepId } from "../ledger/step-id.ts";
import type { Cell, Planner } from "../plan/planner.ts";
import { inOrder, type Request } from "../plan/request.ts";
import { Selection } from "../plan/selection.ts";
import { hasTable, isStrict, isWhole, type Step } from "../project/step.ts";
import type { Deployment } from "../tables/deployment.ts";
import { OPENING } from "../time/grid.ts";
import { ALL_TIME, type Interval } from "../time/interval.ts";
import { batchesOf } from "./execute/batches.ts";
import { Executor } from "./execute/executor.ts";
import { finishRebuild, passOverHistory } from "./execute/rebuild.ts";
import { hasStandingConsent, lackOfConsent } from "./prepare/consent.ts";
import { preflight } from "./prepare/preflight.ts";
import { register } from "./prepare/register.ts";
import { recordTouchedFiles } from "./prepare/touched-files.ts";
import { Journal } from "./report/journal.ts";
import type { RunEvent } from "./report/reports.ts";
import { LiveSnapshot } from "./snapshot/snapshot.ts";

/** The reason given with a failure of a rebuild as a whole. */
export const REBUILDING: string = "its table must be rebuilt";
const POLL_MS = 200;

/** As a signal's reason: stop the work itself, where a plain abort only stops following the workers. */
export const CANCELLED: Error = new Error("It was cancelled.");

export interface RunSettings extends Request {
  readonly allowLoss?: boolean | undefined;
  /** Steps whose tables are to be built afresh. */
  readonly rebuild?: readonly string[] | undefined;
  /** Whether to redo what the command's own writes make stale. */
  readonly follow?: boolean | undefined;
  /** For a distributed run: start it, and do not follow it. */
  readonly detach?: boolean | undefined;
  readonly batch?: number | undefined;
  readonly concurrency?: number | undefined;
  /** Leaves the rest of a step's work after this long, so that a scheduler gets round to what has fallen due since. */
  readonly sliceMs?: number | undefined;
  readonly signal?: AbortSignal | undefined;
  readonly onEvent?: ((event: RunEvent) => void) | undefined;
}

/** One command's work on one pipeline. Whoever drives it, here or on many machines, calls these same methods. */
export class Run {
  readonly snapshot: LiveSnapshot;
  readonly selection: Selection;
  readonly settings: RunSettings;
  readonly journal: Journal;
  /** Leaves an interval for a later command, as a scheduler does with one that has just failed. */
  defers: (cell: Cell) => boolean = () => false;
  /** The id of the workflow that carries it out, if one does. */
  workflow: string | undefined;
  /** Whether `sliceMs` made it leave work undone. */
  hasMore = false;
  /** Models that an earlier command wrote to, and did not live to count. */
  uncounted: readonly Step[] = [];
  private readonly begunMs = new Map<Step, number>();
  private readonly signal: AbortSignal;

  constructor(
    deployment: Deployment,
    settings: RunSettings,
    snapshot: LiveSnapshot = new LiveSnapshot(deployment, settings.signal),
  ) {
    this.settings = settings;
    this.signal = settings.signal ?? new AbortController().signal;
    setMaxListeners(0, this.signal);
    this.snapshot = snapshot;
    this.journal = new Journal(snapshot, settings.onEvent);
    this.selection = new Selection(snapshot, settings);
  }

  get steps(): Step[] {
    return [...this.snapshot.pipeline.steps.values()];
  }

  /** Looks, and refuses what is wrong. It writes nothing. */
  async begin(): Promise<void> {
    const { snapshot, selection } = this;
    await snapshot.refresh(this.steps, true);
    if (hasStandingConsent(snapshot)) selection.request = { ...selection.request, applyChanges: true };
    this.uncounted = this.steps.filter(({ id }) => snapshot.ledger.note(NOTES.uncounted(id)));
    const asked = this.steps.filter((step) => selection.isAskedFor(step));
    for (const step of asked) {
      const lack = lackOfConsent(this, step);
      if (lack !== undefined) throw lack;
    }
    await preflight(snapshot, selection, asked);
    const planner = snapshot.planner();
    if (this.settings.onEvent !== undefined) {
      for (const step of asked)
        this.journal.expected += selection.cellsOf(planner, step).filter((cell) => !cell.isHidden).length;
    }
  }

  /** Runs `drive` with the bookkeeping that goes around a command's work. */
  async during(drive: () => Promise<void>): Promise<void> {
    const { deployment } = this.snapshot;
    deployment.store.onCommit = (edit): void => {
      for (const { id, startMs } of edit.reopened) {
        if (this.follows(id)) this.selection.reopen(id, startMs);
      }
    };
    try {
      await drive();
    } catch (error) {
      await releaseClaims(deployment).catch(() => undefined);
      throw error;
    } finally {
      deployment.store.onCommit = (): void => undefined;
    }
  }

  /** The moments at which a strict pipeline has work, in the order asked for. */
  windows(): Interval[] {
    const planner = this.snapshot.planner();
    const starts = new Set(
      this.steps.flatMap((step) =>
        isWhole(step) ? [] : this.selection.cellsOf(planner, step).map((cell) => cell.interval.startMs),
      ),
    );
    const hasOpening = starts.delete(ALL_TIME.startMs);
    const ordered = inOrder(
      [...starts].sort((a, b) => a - b),
      this.settings,
    );
    return [...(hasOpening ? [ALL_TIME.startMs] : []), ...ordered].map((startMs) => ({ startMs, endMs: startMs + 1 }));
  }

  /** Readies a step for its work. Says whether the command has any business with it. */
  async enter(step: Step, window?: Interval): Promise<boolean> {
    const { snapshot, selection, signal } = this;
    if (!selection.concerns(step)) return false;
    // Each commit takes in the ledger anyway, so the many short passes of a strict run need not.
    if (window === undefined || !snapshot.isInspected(step)) await snapshot.refresh([step], true);
    if (this.settings.rebuild?.includes(step.name) && snapshot.ledger.records.has(step.id))
      snapshot.rebuilds.set(step.id, "a rebuild was asked for");
    const isRebuild = snapshot.rebuilds.has(step.id);
    if (window !== undefined && (isRebuild || isWhole(step))) return false;
    // This run's own writes have brought it about, so it is too late to refuse the whole command.
    const lack = lackOfConsent(this, step);
    if (lack !== undefined) {
      this.journal.report([
        this.journal.item({ step, interval: ALL_TIME, reason: REBUILDING }, "failed", explain(lack)),
      ]);
      return false;
    }
    if (isRebuild && !snapshot.isRebuildUnderWay(step)) snapshot.inputs.delete(step.id);
    await register(snapshot, step, signal);
    if (isRebuild) await passOverHistory(snapshot, step);
    await selection.list(step, window);
    await recordTouchedFiles(snapshot, step, signal);
    return true;
  }

  /** The step's intervals that can run now, in the order asked for. */
  runnable(planner: Planner, step: Step, window?: Interval): Cell[] {
    const cells = this.selection.cellsOf(planner, step, window).filter((cell) => this.canRun(planner, cell));
    const opening = cells[0]?.index === OPENING ? cells.splice(0, 1) : [];
    return [...opening, ...(step.readsOwnPast ? cells : inOrder(cells, this.settings))];
  }

  async carryOut(step: Step, cells: readonly Cell[]): Promise<void> {
    const { snapshot, settings, signal } = this;
    const isOneByOne = isStrict(snapshot.pipeline);
    const executor = new Executor(snapshot, step, {
      request: this.selection.request,
      allowLoss: settings.allowLoss === true,
      concurrency: isOneByOne ? 1 : settings.concurrency,
      signal,
      note: (message): void => this.journal.note(message),
      onDone: (done, tookMs): void => this.journal.done(step, done, Math.round(tookMs / done.length) / 1000),
      onFailure: (cell, error): void =>
        this.journal.failed(cell, cell.state === "missing" ? "missing" : "failed", error),
    });
    const batches = this.sliced(step, batchesOf(snapshot, step, cells, isOneByOne ? 1 : settings.batch));
    // Commits take turns, so only work that waits on the outside gains from running at once.
    await inParallel(batches, hasTable(step) ? 1 : executor.concurrency, (batch) => executor.carryOut(batch));
  }

  /** Each interval may make the next ones stale, or hold them back, so each is planned after the one before. */
  async carryOutInTurn(step: Step, window?: Interval): Promise<void> {
    const planner = this.snapshot.planner();
    const indexes = this.selection.indexesOf(planner, step, window);
    const end = window === undefined ? planner.dueCount(step) : undefined;
    const all = end === undefined ? indexes : planner.indexesOf(step).filter((index) => index >= (indexes[0] ?? end));
    for (const index of all) {
      const cell = this.selection.wanted(planner, planner.cell(step, index));
      if (cell === undefined || !this.canRun(planner, cell)) continue;
      if (this.isOutOfTime(step)) return;
      await this.carryOut(step, [cell]);
      planner.forget(step, index);
    }
  }

  /** Waits for the step's intervals that another command is running. Says whether there were any. */
  async awaitOthers(step: Step): Promise<boolean> {
    const entries = this.snapshot.ledger.entriesOf(this.snapshot.planner().idOf(step));
    const isBusy =
      [...entries.values()].some(({ state }) => state === "running") &&
      this.selection.cellsOf(this.snapshot.planner(), step).some((cell) => cell.state === "running");
    if (!isBusy) return false;
    await sleep(POLL_MS, undefined, { signal: this.signal });
    await this.snapshot.refresh();
    return true;
  }

  /** Reports the intervals that could not run. */
  reportHeld(step: Step): void {
    const planner = this.snapshot.planner();
    const held = this.selection.cellsOf(planner, step).flatMap((cell) => {
      if (cell.isHidden || this.isSpent(cell)) return [];
      const { state, reason } = planner.obstacleTo(step, cell.index) ?? cell;
      if (state === "pending" && reason !== cell.reason)
        return [this.journal.item(cell, "blocked", `${reason}, and is not part of this command`)];
      return ["missing", "waiting", "blocked"].includes(state) ? [this.journal.item(cell, state, reason)] : [];
    });
    this.journal.report(held);
  }

  /** Swaps in the step's rebuilt table, if it has one. */
  async leave(step: Step): Promise<void> {
    const { snapshot } = this;
    if (!snapshot.ledger.records.has(step.id.rebuild)) return void snapshot.rebuilds.delete(step.id);
    const problem = await finishRebuild(snapshot, step, this.settings.allowLoss === true);
    if (problem === undefined) return this.journal.note(`"${step.name}" was rebuilt, and its new table is in place.`);
    this.journal.written.delete(step);
    this.journal.report([this.journal.item({ step, interval: ALL_TIME, reason: REBUILDING }, "failed", problem)]);
  }

  /** Learns from the ledger what other processes have done for the distributed run `tag`. */
  recall(tag: string, takesFailures: boolean = true): void {
    for (const step of this.steps) {
      const id = this.snapshot.planner().idOf(step);
      for (const entry of this.follows(id) ? this.snapshot.ledger.entriesOf(id).values() : []) {
        if (hasTag(entry, "reopenedBy", tag)) this.selection.reopen(id, entry.startMs);
      }
      this.journal.recall(step, tag, takesFailures);
    }
  }

  private follows(id: StepId): boolean {
    return this.settings.follow !== false || this.settings.steps?.includes(id.name) !== false;
  }

  private isOutOfTime(step: Step): boolean {
    const { sliceMs } = this.settings;
    if (sliceMs === undefined || isStrict(this.snapshot.pipeline) || this.snapshot.rebuilds.has(step.id)) return false;
    const isOut = performance.now() - cached(this.begunMs, step, () => performance.now()) > sliceMs;
    this.hasMore ||= isOut;
    return isOut;
  }

  private *sliced(step: Step, batches: Iterable<Cell[]>): Generator<Cell[]> {
    for (const batch of batches) {
      if (this.isOutOfTime(step)) return;
      yield batch;
    }
  }

  /** An interval is tried once a command, unless the command's own writes then make it stale. */
  private isSpent(cell: Cell): boolean {
    const outcome = this.journal.outcomeOf(cell.step, cell.index);
    return outcome === "failed" || (outcome === "done" && cell.entry?.causes === undefined) || this.defers(cell);
  }

  canRun(planner: Planner, cell: Cell): boolean {
    const isHeld = ["missing", "waiting", "blocked", "running"].includes(cell.state);
    return !isHeld && !this.isSpent(cell) && planner.obstacleTo(cell.step, cell.index) === undefined;
  }
}
