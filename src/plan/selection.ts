import { cached } from "../collections.ts";
import type { CompactedRange } from "../ledger/compacted.ts";
import type { StepId } from "../ledger/step-id.ts";
import { hasTable, intervalAt, type Step } from "../project/step.ts";
import { addDuration, parseDuration } from "../time/duration.ts";
import { OPENING } from "../time/grid.ts";
import { type Interval, isOpening, OPENING_MS, startsInside } from "../time/interval.ts";
import { placeOnGrid } from "./compacted.ts";
import { asksForCurrent, type Redo, redoOf } from "./definitions.ts";
import { type Cell, type Planner, replacements } from "./planner.ts";
import { type Request, reasonToRun, redoesDone } from "./request.ts";

/** An interval that a command wants run. Its `reason` says why. */
export interface Work extends Cell, Redo {}

/** The starts of the intervals that a command has made stale, by step. Its runs of several pipelines share one. */
export type Reopened = Map<StepId, Set<number>>;

/** Which intervals are one command's business: those asked for, those that it made stale, and those of a rebuild. */
export class Selection {
  readonly request: Request;
  readonly reopened: Reopened;
  /** If present, only the intervals asked for that start inside it. */
  private readonly within: Interval | undefined;

  constructor(request: Request, reopened: Reopened = new Map(), within?: Interval) {
    this.request = request;
    this.reopened = reopened;
    this.within = within;
  }

  narrowedTo(range: Interval): Selection {
    return new Selection(this.request, this.reopened, range);
  }

  /** The same selection, which takes what is stale from `reopened`. */
  following(reopened: Reopened): Selection {
    return new Selection(this.request, reopened, this.within);
  }

  isAskedFor(step: Step): boolean {
    return this.allows(step) && (this.request.steps?.includes(step.name) ?? true);
  }

  concerns(step: Step): boolean {
    return this.isAskedFor(step) || (this.allows(step) && this.reopened.has(step.id));
  }

  /** Whether it redoes an interval by the current definition, whichever built it. */
  restates(step: Step, interval: Interval): boolean {
    const isAsked = this.isAskedFor(step) && (isOpening(interval) || startsInside(interval, this.request.range));
    return isAsked && asksForCurrent(this.request, step);
  }

  /** Takes in an interval that the command's own write made stale. */
  reopen(id: StepId, startMs: number): void {
    cached(this.reopened, id, () => new Set<number>()).add(startMs);
  }

  /** Oldest first. It leaves out compacted ranges that are done, unless the request redoes those. */
  indexesOf(planner: Planner, step: Step): number[] {
    return this.selected(planner, step, (range) =>
      redoesDone(this.request, step) ? planner.indexesOf(step, range) : planner.openIndexesOf(step, range),
    );
  }

  /** The range in which the step's intervals are asked for, if any are. */
  rangeOf(step: Step): Interval | undefined {
    return this.isAskedFor(step) ? (this.within ?? this.request.range) : undefined;
  }

  private selected(planner: Planner, step: Step, indexesIn: (range: Interval) => number[]): number[] {
    const range = this.rangeOf(step);
    const asked = range === undefined ? [] : indexesIn(range);
    if (this.within !== undefined || !this.allows(step)) return asked;
    const id = planner.idOf(step);
    const reopened = [...(this.reopened.get(id) ?? [])].map((startMs) => step.grid.indexOf(startMs));
    const rebuilt = id.isRebuild ? replacements(planner, step).map((cell) => cell.index) : [];
    if (reopened.length + rebuilt.length === 0) return asked;
    return [...new Set([...asked, ...reopened, ...rebuilt])]
      .filter((index) => index < planner.dueCount(step))
      .sort((a, b) => a - b);
  }

  /** The same, with every later interval too: one that reads its own past may reopen those as it goes. */
  indexesOnward(planner: Planner, step: Step): number[] {
    const indexes = this.indexesOf(planner, step);
    const [first] = indexes;
    return first === undefined || this.within !== undefined
      ? indexes
      : planner.indexesOf(step).filter((index) => index >= first);
  }

  /** The cell with the reason to run it, if there is one. Flags such as --force reach only what was asked for. */
  wanted(planner: Planner, cell: Cell | undefined): Work | undefined {
    if (cell === undefined) return undefined;
    const { step, interval, index } = cell;
    const isAsked = this.isAskedFor(step) && (index === OPENING || startsInside(interval, this.request.range));
    const isOurs =
      isAsked ||
      this.reopened.get(planner.idOf(step))?.has(interval.startMs) ||
      planner.replacedBy(step, interval).length > 0;
    const request = isAsked ? this.request : { range: this.request.range };
    const reason = isOurs ? reasonToRun(cell, request, planner.snapshot) : undefined;
    return reason === undefined ? undefined : { ...cell, ...redoOf(planner.snapshot, cell, request), reason };
  }

  cellsOf(planner: Planner, step: Step): Work[] {
    return this.indexesOf(planner, step).flatMap((index) => this.wanted(planner, planner.cell(step, index)) ?? []);
  }

  /** The end of the oldest done interval whose files must be looked at. A scheduler's poll leaves out those before `recheck`. */
  recheckedSinceMs({ snapshot: { rebuilds, nowMs } }: Planner, step: Step): number {
    const mayRunDone = !this.request.honoursRecheck || this.request.applyChanges || rebuilds.has(step.id);
    const recheck = step.source?.recheck;
    if (recheck === undefined || mayRunDone || step.reads.length > 0) return OPENING_MS;
    return addDuration(nowMs, parseDuration(recheck), step.grid.zone, -1);
  }

  /** The intervals whose files must be looked for, but for those of the `unchanged` compacted ranges. */
  intervalsToList(planner: Planner, step: Step, unchanged: readonly CompactedRange[]): Interval[] {
    const { ledger } = planner.snapshot;
    const sinceMs = this.recheckedSinceMs(planner, step);
    const passed = [...ledger.entriesOf(step.id).compactedRanges.filter(({ endMs }) => endMs < sinceMs), ...unchanged];
    const leftOut = passed
      .flatMap((compacted) => placeOnGrid(compacted, step.grid) ?? [])
      .sort((a, b) => a.from - b.from);
    return this.selected(planner, step, (range) => planner.indexesBeside(step, range, leftOut))
      .map((index) => intervalAt(step, index))
      .filter(({ startMs, endMs }) => endMs >= sinceMs || ledger.entry(step.id, startMs)?.state !== "done");
  }

  /** Whether the command may run it at all. */
  allows(step: Step): boolean {
    const { sideEffects, excluded, follow, steps } = this.request;
    const isLeftOut = excluded?.includes(step.name) || (follow === false && steps?.includes(step.name) === false);
    return (sideEffects !== false || hasTable(step)) && !isLeftOut;
  }
}
