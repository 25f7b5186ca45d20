import { cached } from "../collections.ts";
import { PathOwners } from "../files/listing.ts";
import { describePattern, patternFor } from "../files/locations.ts";
import type { StepId } from "../ledger/step-id.ts";
import { intervalAt, type Step } from "../project/step.ts";
import { replacements } from "../run/execute/rebuild.ts";
import type { LiveSnapshot } from "../run/snapshot/snapshot.ts";
import { addDuration, parseDuration } from "../time/duration.ts";
import { OPENING } from "../time/grid.ts";
import { type Interval, startsInside } from "../time/interval.ts";
import type { Cell, Planner } from "./planner.ts";
import { type Request, reasonToRun } from "./request.ts";

/** Which intervals are one command's business: those asked for, those that it made stale, and those of a rebuild. */
export class Selection {
  request: Request;
  private readonly snapshot: LiveSnapshot;

  private readonly reopened = new Map<StepId, Set<number>>();

  constructor(snapshot: LiveSnapshot, request: Request) {
    this.snapshot = snapshot;
    this.request = request;
  }

  isAskedFor(step: Step): boolean {
    return this.request.steps?.includes(step.name) ?? true;
  }

  concerns(step: Step): boolean {
    return this.isAskedFor(step) || this.reopened.has(step.id);
  }

  reopen(id: StepId, startMs: number): void {
    cached(this.reopened, id, () => new Set<number>()).add(startMs);
  }

  /** Oldest first. `window` narrows it to one moment of a pipeline that runs an interval at a time. */
  indexesOf(planner: Planner, step: Step, window?: Interval): number[] {
    const asked = this.isAskedFor(step) ? planner.indexesOf(step, window ?? this.request.range) : [];
    if (window !== undefined) return asked;
    const reopened = [...(this.reopened.get(planner.idOf(step)) ?? [])].map((startMs) => step.grid.indexOf(startMs));
    const rebuilt = this.snapshot.rebuilds.has(step.id) ? replacements(planner, step).map((cell) => cell.index) : [];
    if (reopened.length + rebuilt.length === 0) return asked;
    return [...new Set([...asked, ...reopened, ...rebuilt])]
      .filter((index) => index < planner.dueCount(step))
      .sort((a, b) => a - b);
  }

  /** The cell with the reason to run it, if there is one. Flags such as --force reach only what was asked for. */
  wanted(planner: Planner, cell: Cell | undefined): Cell | undefined {
    if (cell === undefined) return undefined;
    const { step, interval, index } = cell;
    const isAsked = this.isAskedFor(step) && (index === OPENING || startsInside(interval, this.request.range));
    const isOurs =
      isAsked ||
      this.reopened.get(planner.idOf(step))?.has(interval.startMs) ||
      planner.replacedBy(step, interval).length > 0;
    const reason = isOurs
      ? reasonToRun(cell, isAsked ? this.request : { range: this.request.range }, this.snapshot.nowMs)
      : undefined;
    return reason === undefined ? undefined : { ...cell, reason };
  }

  cellsOf(planner: Planner, step: Step, window?: Interval): Cell[] {
    return this.indexesOf(planner, step, window).flatMap(
      (index) => this.wanted(planner, planner.cell(step, index)) ?? [],
    );
  }

  /** Finds the files of the step's intervals. Those already found are looked for again only if a step may have made them. */
  async list(step: Step, window?: Interval): Promise<void> {
    if (step.reading === undefined) return;
    const known = step.reads.length > 0 ? undefined : this.snapshot.inputs.get(step.id);
    const intervals = this.indexesOf(this.snapshot.planner(), step, window)
      .map((index) => intervalAt(step, index))
      .filter(this.recheckFilter(step));
    await this.snapshot.list(
      step,
      known === undefined ? intervals : intervals.filter(({ startMs }) => !known.has(startMs)),
    );
  }

  private recheckFilter(step: Step): (interval: Interval) => boolean {
    const { ledger, rebuilds, nowMs } = this.snapshot;
    const recheck = step.recheck;
    const mayRunDone = !this.request.isPoll || this.request.applyChanges || rebuilds.has(step.id);
    if (recheck === undefined || mayRunDone || step.reads.length > 0) return (): boolean => true;
    const sinceMs = addDuration(nowMs, parseDuration(recheck), step.grid.zone, -1);
    return ({ startMs, endMs }): boolean => endMs >= sinceMs || ledger.entry(step.id, startMs)?.state !== "done";
  }

  /** Two intervals of an export must not overwrite each other's file. */
  refuseSharedExports(planner: Planner, step: Step): void {
    const cells = step.output === "file" ? this.cellsOf(planner, step) : [];
    if (cells.length === 0) return;
    const owners = new PathOwners(step, this.snapshot.ledger.entriesOf(planner.idOf(step)).values());
    for (const { interval } of cells) {
      const place = patternFor(step, interval);
      if (place !== undefined) owners.claim(describePattern(place), interval);
    }
  }
}
