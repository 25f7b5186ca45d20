import { bisect, cached } from "../collections.ts";
import { type Entry, holdsWork } from "../ledger/records.ts";
import type { StepEntries } from "../ledger/step-entries.ts";
import type { StepId } from "../ledger/step-id.ts";
import { canOpen, intervalStepsBeneath, nameIn, stepWithId, withAncestors, withViews } from "../project/graph.ts";
import type { FoundFile, Input } from "../project/source.ts";
import {
  checksOfScope,
  hasTable,
  intervalAt,
  isDerived,
  isView,
  isWhole,
  rowReads,
  type Step,
} from "../project/step.ts";
import type { Read } from "../reads/read.ts";
import { shortNameOf } from "../time/format.ts";
import { OPENING } from "../time/grid.ts";
import { ALL_TIME, type Interval, OPENING_MS, overlaps } from "../time/interval.ts";
import { doneRange, type IndexRange } from "./compacted.ts";
import { dueAtMs, dueCount } from "./due.ts";
import { isUnreadable } from "./edits.ts";
import {
  EXPIRED,
  expiredInputsOf,
  type Fated,
  type Fates,
  isExpired,
  type Seal,
  sealAt,
  sealedState,
  stateWithout,
} from "./fates.ts";
import { type Inputs, inputAsLoaded } from "./inputs.ts";
import { ownState, type State, type StateContext, type Verdict } from "./own-state.ts";

/** Everything that planning goes by. */
export interface Snapshot extends StateContext, Fates {
  readonly inputs: Inputs;
  /** Compacted ranges whose files were all found as they had been loaded. They stand in for an `Input` of each interval. */
  readonly unchanged?: ReadonlyMap<StepId, StepEntries>;
  /** Steps whose tables must be built afresh, and why. Their cells are those of the new table. */
  readonly rebuilds: ReadonlyMap<StepId, string>;
  /** The earlier definitions that the ledger keeps, by their hashes. An error says why one no longer compiles. */
  readonly earlier: ReadonlyMap<StepId, ReadonlyMap<string, Step | Error>>;
}

/** One interval of one step. */
export interface Cell extends Verdict {
  readonly step: Step;
  readonly index: number;
  readonly interval: Interval;
  readonly entry: Entry | undefined;
  readonly input: Input | undefined;
  /** Whether it has had rows, here or in the table that is being rebuilt. */
  readonly wasBuilt: boolean;
  /** An opening interval that is not known to hold anything: it is looked at, but not shown. */
  readonly isHidden: boolean;
  /** It is sealed or has expired, or what it read has, so nothing has it run again. */
  readonly isClosed?: boolean | undefined;
  /** Rows that it rests on have expired, so its origin is not asked again. */
  readonly lacksInput?: boolean | undefined;
}

/** What an interval must wait for. `pending` means that a full run would get there by itself. */
export interface Obstacle extends Verdict {
  readonly state: "pending" | "waiting" | "blocked";
}

const READY: readonly State[] = ["done", "stale", "outdated", "skipped"];
const SEVERITY = { pending: 1, waiting: 2, blocked: 3 };

function worse(a: Obstacle | undefined, b: Obstacle | undefined): Obstacle | undefined {
  return a === undefined || (b !== undefined && SEVERITY[b.state] > SEVERITY[a.state]) ? b : a;
}

function obstacleIn(cell: Cell | undefined, pipeline: string): Obstacle | undefined {
  // An interval that awaits a rebuild is outdated too, but has no rows in the new table.
  if (cell === undefined || cell.state === "expired" || (READY.includes(cell.state) && cell.entry !== undefined))
    return undefined;
  const what = `"${nameIn(pipeline, cell.step.id)}" for ${shortNameOf(cell.interval, cell.step.grid.zone)}`;
  if (cell.state === "pending" || cell.state === "outdated")
    return { state: "pending", reason: `it needs ${what}, which has not run` };
  const state = cell.state === "waiting" || cell.state === "running" ? "waiting" : "blocked";
  return { state, reason: `it needs ${what}, which ${cell.state === "failed" ? "failed" : `is ${cell.state}`}` };
}

/** The planner: the state of every interval, from the pipeline, the ledger, the files and the clock. */
export class Planner {
  readonly snapshot: Snapshot;
  private readonly cells = new Map<Step, Map<number, Cell | undefined>>();
  private readonly dueCounts = new Map<Step, number>();
  /** For each step, the worst obstacle among its intervals up to each index, from the opening one. */
  private readonly worstSoFar = new Map<Step, (Obstacle | undefined)[]>();
  private readonly absentTables = new Map<Step, Obstacle>();
  private readonly done = new Map<Step, IndexRange[]>();
  private readonly opening = new Map<Step, boolean>();
  private readonly unreadable = new Map<Step, boolean>();
  private readonly expiredInputs = new Map<Step, ReturnType<typeof expiredInputsOf>>();
  private readonly oldWork = new Map<Step, Entry[]>();

  constructor(snapshot: Snapshot) {
    this.snapshot = snapshot;
  }

  /** Where the step's work goes now: its own table, or the one that is to replace it. */
  idOf(step: Step): StepId {
    return this.snapshot.rebuilds.has(step.id) ? step.id.rebuild : step.id;
  }

  dueCount(step: Step): number {
    return cached(this.dueCounts, step, () => dueCount(step, this.snapshot.nowMs));
  }

  /** The opening interval if it is owed, then the due intervals that start inside `range`. */
  indexesOf(step: Step, range: Interval = ALL_TIME): number[] {
    return this.indexesBeside(step, range, []);
  }

  /** The same, less those of compacted ranges that are known to be done, which it takes no look at. */
  openIndexesOf(step: Step, range: Interval = ALL_TIME): number[] {
    return this.indexesBeside(step, range, this.doneRanges(step));
  }

  /** The same, less those in some ranges, which must be in order. */
  indexesBeside(step: Step, range: Interval, leftOut: readonly IndexRange[]): number[] {
    const indexes = this.isOwed(step, OPENING) ? [OPENING] : [];
    const due = isWhole(step) ? 0 : this.dueCount(step);
    const first = (ms: number): number => bisect(due, (index) => step.grid.at(index).startMs >= ms);
    const end = first(range.endMs);
    let index = first(range.startMs);
    for (const { from, to } of [...leftOut, { from: end, to: end }]) {
      for (; index < Math.min(from, end); index++) indexes.push(index);
      index = Math.max(index, to);
    }
    return indexes;
  }

  /** Every cell that is not done is among these. */
  openCellsOf(step: Step, range: Interval = ALL_TIME): Cell[] {
    return this.openIndexesOf(step, range).map((index) => this.cell(step, index) as Cell);
  }

  cellsOf(step: Step, range: Interval = ALL_TIME): Cell[] {
    return this.indexesOf(step, range).map((index) => this.cell(step, index) as Cell);
  }

  shownCellsOf(step: Step, range: Interval = ALL_TIME): Cell[] {
    // An interval that the old table also has stays done, by which `status` shows how far a rebuild has got.
    return this.cellsOf(step, range).flatMap((cell) =>
      cell.isHidden ? [] : this.replacedBy(step, cell.interval).length > 0 ? cell : this.asShown(cell),
    );
  }

  /** Rows that are in a table which is still being rebuilt are not done for whoever reads the old one. */
  asShown(cell: Cell): Cell {
    if (cell.state !== "done" || !this.snapshot.rebuilds.has(cell.step.id) || !hasTable(cell.step)) return cell;
    const state = this.replacedBy(cell.step, cell.interval).length > 0 ? "outdated" : "waiting";
    return { ...cell, state, reason: "it is in the new table, which readers do not see until the rebuild is whole" };
  }

  /** Forgets what it concluded about a step from `index` on, after a commit there. */
  forget(step: Step, index: number): void {
    this.cells.delete(step);
    this.opening.clear();
    this.done.delete(step);
    this.worstSoFar.get(step)?.splice(index - OPENING);
  }

  cellAt(step: Step, startMs: number): Cell | undefined {
    return this.cell(step, step.grid.indexOf(startMs));
  }

  /** Absent if it is not owed. A whole table's one cell is at `OPENING`. */
  cell(step: Step, index: number): Cell | undefined {
    const cells = cached(this.cells, step, () => new Map<number, Cell | undefined>());
    return cached(cells, index, () => (this.isOwed(step, index) ? this.judge(step, index) : undefined));
  }

  /** A sealed interval waits for nothing, since its rows are saved. */
  obstacleTo(step: Step, index: number, reads: readonly Read[] = step.reads): Obstacle | undefined {
    return this.sealAt(step, intervalAt(step, index)) ? undefined : this.obstacleOfReads(step, index, reads);
  }

  obstacleOfReads(step: Step, index: number, reads: readonly Read[] = step.reads): Obstacle | undefined {
    let worst: Obstacle | undefined;
    for (const read of reads) worst = worse(worst, this.obstacleOf(step, index, read));
    for (const other of step.needsAll ? withAncestors(this.snapshot.pipeline, [step]) : []) {
      if (other !== step)
        worst = worse(worst, this.worstThrough(other, isWhole(other) ? OPENING : this.dueCount(other) - 1));
    }
    return worst;
  }

  sealAt(step: Step, interval: Interval): Seal | undefined {
    return step.isBorrowed ? undefined : sealAt(this.snapshot.fates?.get(step.id), interval);
  }

  /** The entries of the old table that a rebuilt interval replaces. */
  replacedBy(step: Step, interval: Interval): Entry[] {
    if (!this.snapshot.rebuilds.has(step.id)) return [];
    const old = cached(this.oldWork, step, () =>
      this.snapshot.ledger
        .entriesOf(step.id)
        .values()
        .filter(holdsWork)
        .sort((a, b) => a.startMs - b.startMs),
    );
    const from = bisect(old.length, (at) => (old[at] as Entry).endMs >= interval.startMs);
    const to = bisect(old.length, (at) => (old[at] as Entry).startMs > interval.endMs);
    return old.slice(from, to).filter((entry) => overlaps(entry, interval));
  }

  private doneRanges(step: Step): IndexRange[] {
    return cached(this.done, step, () => {
      const entries = this.snapshot.ledger.entriesOf(this.idOf(step));
      const listed = new Set(
        [...(this.snapshot.inputs.get(step.id)?.keys() ?? [])].map((ms) => entries.compactedAt(ms)),
      );
      return entries.compactedRanges.flatMap((compacted) =>
        listed.has(compacted) ? [] : (doneRange(compacted, step) ?? []),
      );
    });
  }

  /** Whether the interval is in a compacted range that is known to be done. */
  isCompactedAndDone(step: Step, index: number): boolean {
    const ranges = this.doneRanges(step);
    return index >= (ranges[bisect(ranges.length, (at) => (ranges[at] as IndexRange).to > index)]?.from ?? index + 1);
  }

  private inputFor(step: Step, { startMs }: Interval): Input | undefined {
    const { inputs, unchanged } = this.snapshot;
    return inputs.get(step.id)?.get(startMs) ?? inputAsLoaded(step.pipeline.dir, unchanged?.get(step.id)?.get(startMs));
  }

  private isOwed(step: Step, index: number): boolean {
    if (isWhole(step)) return index === OPENING;
    if (index !== OPENING) return index < this.dueCount(step);
    const { pipeline, ledger, nowMs } = this.snapshot;
    const hasRows = (other: Step): boolean => holdsWork(ledger.entry(this.idOf(other), OPENING_MS));
    return dueAtMs(step, step.grid.at(OPENING)) <= nowMs && canOpen(pipeline, step, hasRows, this.opening);
  }

  private entryFor(step: Step, interval: Interval): Entry | undefined {
    const { ledger } = this.snapshot;
    const entry = ledger.entry(this.idOf(step), interval.startMs);
    if (entry !== undefined) return entry.endMs === interval.endMs ? entry : undefined;
    // A skip still holds for the table that is being rebuilt.
    const old = ledger.entry(step.id, interval.startMs);
    return old?.state === "skipped" && old.endMs === interval.endMs ? old : undefined;
  }

  private judge(step: Step, index: number): Cell {
    const interval = intervalAt(step, index);
    const entry = this.entryFor(step, interval);
    const input = this.inputFor(step, interval);
    const fated = isExpired(this.snapshot, step.id, interval)
      ? EXPIRED
      : sealedState(this.sealAt(step, interval), entry);
    const expiredInput = step.isBorrowed
      ? undefined
      : cached(this.expiredInputs, step, () => expiredInputsOf(this.snapshot, step))(interval);
    const own = fated ?? this.verdictOn(step, index, entry, input);
    const { state, reason, isClosed }: Fated =
      fated ?? (expiredInput ? stateWithout(expiredInput, { step, entry, input }, own) : own);
    const wasBuilt =
      entry?.built !== undefined ||
      this.replacedBy(step, interval).some((old) => old.startMs === interval.startMs && old.endMs === interval.endMs);
    const hasNoHistory =
      !isWhole(step) &&
      (input ? input.isOptional && input.files.length === 0 && !holdsWork(entry) : entry?.built?.isVacant);
    const isHidden = index === OPENING && (isDerived(step) ? this.seemsVacant(step, entry) : hasNoHistory === true);
    return {
      step,
      index,
      interval,
      entry,
      input,
      state,
      reason,
      wasBuilt,
      isHidden,
      isClosed,
      lacksInput: expiredInput && true,
    };
  }

  private verdictOn(step: Step, index: number, entry: Entry | undefined, input: Input | undefined): Verdict {
    const interval = intervalAt(step, index);
    let verdict = ownState(this.snapshot, step, interval, entry, input);
    if (verdict.state === "pending" && entry === undefined && this.replacedBy(step, interval).length > 0) {
      verdict = {
        state: "outdated",
        reason: `outdated: ${this.snapshot.rebuilds.get(step.id)}, so --apply-changes must rebuild its table`,
      };
    }
    if (step.reads.length === 0 || ["done", "outdated", "skipped", "running"].includes(verdict.state)) return verdict;
    const obstacle = this.obstacleTo(step, index);
    // A file may be missing only because the step that makes it has not run.
    const yields = obstacle?.state !== "pending" || verdict.state === "missing";
    return obstacle !== undefined && yields ? obstacle : verdict;
  }

  private seemsVacant(step: Step, entry: Entry | undefined): boolean {
    if (entry !== undefined)
      return entry.built?.isVacant === true && entry.state === "done" && entry.causes === undefined;
    return rowReads(step).every((read) => {
      const upstream = stepWithId(this.snapshot.pipeline, read.from);
      return (
        isWhole(upstream) ||
        (upstream.grid.at(0).startMs >= step.grid.at(0).startMs && (this.cell(upstream, OPENING)?.isHidden ?? true))
      );
    });
  }

  private worstThrough(step: Step, index: number): Obstacle | undefined {
    const worst = cached(this.worstSoFar, step, () => []);
    while (worst.length <= index - OPENING) {
      const at = worst.length + OPENING;
      const obstacle = this.isCompactedAndDone(step, at)
        ? undefined
        : obstacleIn(this.cell(step, at), this.snapshot.pipeline.name);
      worst.push(worse(worst.at(-1), obstacle));
    }
    return worst[index - OPENING];
  }

  private obstacleOf(step: Step, index: number, read: Read): Obstacle | undefined {
    const { pipeline, ledger, rebuilds } = this.snapshot;
    const upstream = stepWithId(pipeline, read.from);
    const needs = read.needs(step.grid.at(index), upstream.grid);
    if (needs === "nothing") return undefined;
    if (read.isOwnPast && needs !== "table") return this.worstThrough(step, needs.last);
    // Another pipeline's step is not inspected, and may not be part of this command.
    const isEdited =
      read.pipeline !== undefined && cached(this.unreadable, upstream, () => isUnreadable(upstream, ledger));
    if (isEdited || rebuilds.has(upstream.id))
      return { state: "pending", reason: `it needs "${nameIn(pipeline.name, upstream.id)}", which is not rebuilt yet` };
    if (isWhole(upstream)) {
      const own =
        obstacleIn(this.cell(upstream, OPENING), pipeline.name) ??
        this.uncheckedView(upstream) ??
        this.absentBeneath(upstream);
      // A table sums up whatever is loaded, so an interval that takes its rows from one must itself wait for them.
      const beneath = needs === "table" ? [] : intervalStepsBeneath(pipeline, upstream);
      return beneath.reduce((worst, { id }) => worse(worst, this.obstacleOf(step, index, { ...read, from: id })), own);
    }
    const due = this.dueCount(upstream);
    const lacksTable = hasTable(upstream) && ledger.records.get(upstream.id)?.columns === undefined;
    if (needs === "table") {
      if (!hasTable(upstream)) return this.worstThrough(upstream, due - 1);
      return lacksTable ? this.absentTable(upstream) : undefined;
    }

    const { first, last } = needs;
    let worst: Obstacle | undefined;
    if (first === OPENING) worst = this.worstThrough(upstream, Math.min(last, due - 1));
    else
      for (let at = first; at <= Math.min(last, due - 1); at++)
        worst = worse(worst, obstacleIn(this.cell(upstream, at), this.snapshot.pipeline.name));
    if (last >= Math.max(due, first)) {
      const when = shortNameOf(upstream.grid.at(last), upstream.grid.zone);
      worst = worse(worst, {
        state: "waiting",
        reason: `it needs "${nameIn(pipeline.name, upstream.id)}" for ${when}, which is not due yet`,
      });
    }
    return worst ?? (lacksTable && index !== OPENING ? this.absentTable(upstream) : undefined);
  }

  /** A view shows its inputs' new rows at once, so its readers wait until its checks have passed them. */
  private uncheckedView(upstream: Step): Obstacle | undefined {
    const { pipeline } = this.snapshot;
    let worst: Obstacle | undefined;
    for (const view of isView(upstream) ? withViews(pipeline, upstream) : []) {
      if (checksOfScope(view, "rows").every(({ isWarning }) => isWarning)) continue;
      const cell = this.cell(view, OPENING);
      const reason = `it needs the checks of "${nameIn(pipeline.name, view.id)}", which have not run`;
      worst = worse(worst, cell?.state === "stale" ? { state: "pending", reason } : obstacleIn(cell, pipeline.name));
    }
    return worst;
  }

  /** A view stays done while the one beneath it waits for an input that has lost its table to a rebuild. */
  private absentBeneath(upstream: Step): Obstacle | undefined {
    const { pipeline, ledger } = this.snapshot;
    const absent = (isView(upstream) ? [...withViews(pipeline, upstream)] : [])
      .flatMap(({ reads }) => reads.map(({ from }) => stepWithId(pipeline, from)))
      .find((each) => hasTable(each) && !isWhole(each) && ledger.records.get(each.id)?.columns === undefined);
    return absent && this.absentTable(absent);
  }

  /** Until a step has loaded something, nobody knows its columns, and SQL cannot read it. */
  private absentTable(step: Step): Obstacle {
    return cached(this.absentTables, step, () => ({
      state: this.openCellsOf(step).some((cell) => cell.state === "pending") ? "pending" : "waiting",
      reason: `it needs "${nameIn(this.snapshot.pipeline.name, step.id)}", which has loaded nothing yet`,
    }));
  }
}

export function filesOf(cell: Cell): readonly FoundFile[] {
  return cell.input?.files ?? [];
}

/** The intervals of the new table that stand for work in the old one. */
export function replacements(planner: Planner, step: Step): Cell[] {
  return planner.cellsOf(step).filter((cell) => planner.replacedBy(step, cell.interval).length > 0);
}
