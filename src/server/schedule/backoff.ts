import type { Cell } from "../../plan/planner.ts";
import { HOUR_MS } from "../../time/interval.ts";

const FIRST_WAIT_MS = 30_000;

interface Failure {
  readonly count: number;
  readonly atMs: number;
  readonly attempts: number | undefined;
  /** What it failed on. With another file or definition, or with more values due, there is no reason to wait. */
  readonly basis: string;
}

function idOf({ step, interval }: Cell): string {
  return `${step.name} ${interval.startMs}`;
}

function basisOf({ step, input, entry }: Cell): string {
  return `${step.definition} ${input?.files.map(({ stamp }) => stamp)} ${JSON.stringify(entry?.causes)}`;
}

/** Whether it is too soon to try again after `count` failures: 30 seconds, then twice as long each time, up to an hour. */
export function isTooSoon({ count, atMs }: Pick<Failure, "count" | "atMs">, nowMs: number): boolean {
  // A clock that has jumped back must not stretch the wait.
  return nowMs >= atMs && nowMs - atMs < Math.min(HOUR_MS, FIRST_WAIT_MS * 2 ** (count - 1));
}

/** Spaces out a scheduler's retries of failed intervals. */
export class Backoff {
  private readonly failures = new Map<string, Failure>();

  holdsBack(cell: Cell, nowMs: number): boolean {
    const failure = cell.state === "failed" ? this.failures.get(idOf(cell)) : undefined;
    return failure?.basis === basisOf(cell) && isTooSoon(failure, nowMs);
  }

  /** Takes in cells that have just been tried. */
  learn(cells: readonly Cell[], nowMs: number): void {
    for (const cell of cells) {
      const known = this.failures.get(idOf(cell));
      const { attempts } = cell.entry ?? {};
      if (cell.state === "failed" && (known?.attempts !== attempts || !this.holdsBack(cell, nowMs)))
        this.failures.set(idOf(cell), { count: (known?.count ?? 0) + 1, atMs: nowMs, attempts, basis: basisOf(cell) });
    }
  }

  /** `owed` is every cell that is not done. */
  forgetAllBut(owed: readonly Cell[]): void {
    const kept = new Set(owed.map(idOf));
    for (const id of this.failures.keys()) if (!kept.has(id)) this.failures.delete(id);
  }
}
