import type { Ledger } from "../../ledger/ledger.ts";
import type { Cell } from "../../plan/planner.ts";
import { backoffMs } from "../../time/duration.ts";
import { HOUR_MS } from "../../time/interval.ts";

const FIRST_WAIT_MS = 30_000;

interface Failure {
  readonly count: number;
  readonly atMs: number;

  /** What it failed on. With another file or definition, or with more values due, there is no reason to wait. */
  readonly basis: string;
}

function idOf({ step, interval }: Cell): string {
  return `${step.name} ${interval.startMs}`;
}

function basisOf({ step, input, entry, interval }: Cell, ledger: Ledger): string {
  // One that has never been built gets no marks.
  const inputs = step.reads.map(({ from, isOwnPast }) => !isOwnPast && ledger.entry(from, interval.startMs)?.attempts);
  return `${step.definition} ${input?.files.map(({ stamp }) => stamp)} ${JSON.stringify(entry?.causes)} ${inputs}`;
}

/** Whether it is too soon to try again after `count` failures: 30 seconds, then twice as long each time, up to an hour. */
export function isTooSoon({ count, atMs }: Pick<Failure, "count" | "atMs">, nowMs: number): boolean {
  // A clock that has jumped back must not stretch the wait.
  return nowMs >= atMs && nowMs - atMs < backoffMs(FIRST_WAIT_MS, count, HOUR_MS);
}

/** Spaces out a scheduler's retries of failed intervals. */
export class Backoff {
  private readonly failures = new Map<string, Failure>();

  holdsBack(cell: Cell, ledger: Ledger, nowMs: number): boolean {
    const failure = cell.state === "failed" ? this.failures.get(idOf(cell)) : undefined;
    return failure?.basis === basisOf(cell, ledger) && isTooSoon(failure, nowMs);
  }

  /** Takes in a cell that has just been tried. */
  learn(cell: Cell, ledger: Ledger, nowMs: number): void {
    const count = (this.failures.get(idOf(cell))?.count ?? 0) + 1;
    if (cell.state === "failed") this.failures.set(idOf(cell), { count, atMs: nowMs, basis: basisOf(cell, ledger) });
  }

  /** `owed` is every cell that is not done. One that is done may yet fail by an error that it left behind, so it is remembered for a while. */
  forgetAllBut(owed: readonly Cell[], nowMs: number): void {
    const kept = new Set(owed.map(idOf));
    for (const [id, { atMs }] of this.failures)
      if (!kept.has(id) && nowMs - atMs > 2 * HOUR_MS) this.failures.delete(id);
  }
}
