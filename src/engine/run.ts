import { setMaxListeners } from "node:events";
import { cached } from "../collections.ts";
import { uncountedNote } from "../ledger/notes.ts";
import type { Transaction } from "../ledger/transaction.ts";
import type { Cell } from "../plan/planner.ts";
import { Selection, type Work } from "../plan/selection.ts";
import { heldWork, runnableWork } from "../plan/work.ts";
import type { Step } from "../project/step.ts";
import { listSome } from "../text.ts";
import { nameOf } from "../time/format.ts";
import type { Interval } from "../time/interval.ts";
import { releaseClaims } from "./commit/claims.ts";
import { Journal } from "./report/journal.ts";
import type { RunPolicy, RunSettings } from "./settings.ts";
import type { LiveSnapshot } from "./snapshot/snapshot.ts";

/** One command's work on one pipeline: what it sees, what it wants and what it has done. A runner carries it out. */
export class Run {
  readonly snapshot: LiveSnapshot;
  readonly settings: RunSettings;
  readonly policy: RunPolicy;
  readonly selection: Selection;
  readonly journal: Journal;
  readonly signal: AbortSignal;
  readonly steps: readonly Step[];
  /** Steps whose rebuild it has ended, well or not. One that gets another turn is not rebuilt again. */
  readonly rebuilt: Set<Step> = new Set();
  private readonly leftUncounted: readonly Step[];
  private readonly restated = new Map<Step, Interval[]>();

  constructor(snapshot: LiveSnapshot, settings: RunSettings, policy: RunPolicy = {}) {
    this.snapshot = snapshot;
    this.settings = settings;
    this.policy = policy;
    this.selection = new Selection(settings, policy.reopened);
    snapshot.finder.selection = this.selection;
    this.journal = new Journal(settings.onEvent);
    this.signal = settings.signal ?? new AbortController().signal;
    setMaxListeners(0, this.signal);
    this.steps = [...snapshot.pipeline.steps.values()];
    this.leftUncounted = this.steps.filter(({ id }) => snapshot.ledger.note(uncountedNote(id)) !== undefined);
  }

  /** Models whose keys must be counted in every interval, as when an earlier command did not live to count them. */
  get uncounted(): readonly Step[] {
    const { ledger } = this.snapshot;
    return this.steps.filter(
      (step) => this.leftUncounted.includes(step) || ledger.note(uncountedNote(step.id)) === "all",
    );
  }

  /** An interval is tried once a command, unless the command's own writes then make it stale. */
  readonly isSpent: (cell: Cell, outcome?: "done" | "failed") => boolean = (
    cell: Cell,
    outcome = this.journal.outcomeOf(cell.step, cell.index),
  ): boolean =>
    outcome === "failed" ||
    (outcome === "done" && cell.entry?.causes === undefined) ||
    this.policy.defers?.(cell) === true;

  runnable(step: Step, selection: Selection = this.selection): Work[] {
    return runnableWork(this.snapshot.planner(), selection, step, this.isSpent);
  }

  timing(cells: readonly Cell[], work: () => Promise<void>): Promise<void> {
    return this.policy.around?.(cells, work) ?? work();
  }

  /** Reports intervals that have been committed. */
  reportDone(step: Step, cells: readonly Work[], tookMs: number): void {
    const entries = this.snapshot.ledger.entriesOf(this.snapshot.planner().idOf(step));
    this.journal.done(step, cells, entries, Math.round(tookMs / cells.length) / 1000);
    for (const { isRestated, interval } of cells) if (isRestated) cached(this.restated, step, () => []).push(interval);
  }

  reportRestated(step: Step): void {
    const names = listSome((this.restated.get(step) ?? []).map((interval) => nameOf(interval, step.grid.zone)));
    if (this.restated.delete(step))
      this.journal.note(
        `"${step.name}" was redone for ${names} by its current definition, as the one that built it is not stored.`,
      );
  }

  /** Reports the intervals that could not run. */
  reportHeld(step: Step): void {
    const held = heldWork(this.snapshot.planner(), this.selection, step, this.isSpent);
    this.journal.report(held.map(([cell, { state, reason }]) => this.journal.item(cell, state, reason)));
  }

  /** While `drive` works, what its commits make stale joins the selection. If it stops, its claims are let go. */
  async following<T>(drive: () => Promise<T>): Promise<T> {
    const { deployment } = this.snapshot;
    const afterCommit = (transaction: Transaction): void => {
      for (const { id, startMs } of transaction.reopened) this.selection.reopen(id, startMs);
    };
    try {
      return await deployment.store.observing({ afterCommit }, drive);
    } catch (error) {
      if (!(await releaseClaims(deployment)))
        this.journal.note(
          "The warehouse could not be told at once that the work has stopped, so it shows as running for now.",
        );
      throw error;
    }
  }
}
