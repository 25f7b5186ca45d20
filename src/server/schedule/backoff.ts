import type { Cell } from "../../plan/planner.ts";
import { HOUR_MS } from "../../time/interval.ts";

const FIRST_WAIT_MS = 30_000;
/** A step's retries in one pass, so that a great many failures cannot crowd out new work. */
const RETRIES_A_PASS = 5;

interface Failure {
  readonly count: number;
  readonly atMs: number;
  /** What it failed on. With another file or definition, or with more values due, there is no reason to wait. */
  readonly basis: string;
}

function idOf({ step, interval }: Cell): string {
  return `${step.name} ${interval.startMs}`;
}

function basisOf({ step, input, entry }: Cell): string {
  return `${step.definition} ${input?.files.map(({ stamp }) => stamp)} ${JSON.stringify(entry?.causes)}`;
}

/** Spaces out a scheduler's retries of failed intervals: 30 seconds, then twice as long each time, up to an hour. */
export class Backoff {
  /** Whether the last pass left retries that were due. */
  hasMore = false;
  private failures = new Map<string, Failure>();
  private retried = new Map<string, Set<string>>();

  /** Gives the test of whether a pass that begins now should leave a cell alone. */
  beginPass(nowMs: number): (cell: Cell) => boolean {
    this.retried = new Map();
    this.hasMore = false;
    return (cell): boolean => {
      if (cell.state !== "failed") return false;
      const failure = this.failures.get(idOf(cell));
      const waitedMs = nowMs - (failure?.atMs ?? 0);
      // A clock that has jumped back must not stretch the wait.
      if (
        failure?.basis === basisOf(cell) &&
        waitedMs >= 0 &&
        waitedMs < Math.min(HOUR_MS, FIRST_WAIT_MS * 2 ** (failure.count - 1))
      )
        return true;
      const own = this.retried.get(cell.step.name) ?? new Set<string>();
      this.retried.set(cell.step.name, own.size < RETRIES_A_PASS ? own.add(idOf(cell)) : own);
      this.hasMore ||= !own.has(idOf(cell));
      return !own.has(idOf(cell));
    };
  }

  /** `failed` is every cell that is failed now. */
  endPass(failed: readonly Cell[], nowMs: number): void {
    const next = failed.map((cell): [string, Failure] => {
      const known = this.failures.get(idOf(cell));
      const isAgain = known === undefined || this.retried.get(cell.step.name)?.has(idOf(cell)) === true;
      return [idOf(cell), isAgain ? { count: (known?.count ?? 0) + 1, atMs: nowMs, basis: basisOf(cell) } : known];
    });
    this.failures = new Map(next);
  }
}
