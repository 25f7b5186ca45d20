import { shuffled } from "../../collections.ts";
import type { Interval } from "../../time/interval.ts";

/** One command of a scenario: a backfill of `range`. */
export interface Move {
  readonly range: Interval;
  readonly force?: boolean;
  /** Its input has not landed yet. */
  readonly isInputAbsent?: boolean;
  /** Its commits fail after their rows are written, and before the ledger is. */
  readonly failsInMidWrite?: boolean;
}

export interface Scenario {
  readonly name: string;
  readonly moves: readonly Move[];
}

export const SCENARIO_NAMES = [
  "in-order",
  "newest-first",
  "shuffled",
  "late-input",
  "twice",
  "mid-write-failure",
  "one-batch",
] as const;
export type ScenarioName = (typeof SCENARIO_NAMES)[number];

/** The range that holds only the intervals starting at an instant. */
export function only(startMs: number): Interval {
  return { startMs, endMs: startMs + 1 };
}

/** Runs the intervals one by one, as given. One that comes again is run again. */
export function movesInOrder(starts: readonly number[]): Move[] {
  return starts.map((startMs, at) => ({ range: only(startMs), force: starts.indexOf(startMs) < at }));
}

/** The hostile orders, for the starts of a range's intervals. */
export function scenarioOf(name: ScenarioName, starts: readonly number[], range: Interval, seed: number): Scenario {
  const inOrder = movesInOrder(starts);
  // A third of the way in, and two intervals late: for September, the 10th's file lands after the 12th's run.
  const at = Math.max(0, Math.floor(starts.length / 3) - 1);
  const disturbed = (fault: Partial<Move>): Move[] => {
    const move = inOrder[at] as Move;
    return [
      ...inOrder.slice(0, at),
      { ...move, ...fault },
      ...inOrder.slice(at + 1, at + 3),
      move,
      ...inOrder.slice(at + 3),
    ];
  };
  const moves: Record<ScenarioName, () => Move[]> = {
    "in-order": () => inOrder,
    "newest-first": () => inOrder.toReversed(),
    shuffled: () => shuffled(inOrder, seed),
    "late-input": () => disturbed({ isInputAbsent: true }),
    twice: () => inOrder.flatMap((move) => [move, { ...move, force: true }]),
    "mid-write-failure": () => disturbed({ failsInMidWrite: true }),
    "one-batch": () => [{ range }],
  };
  return { name, moves: moves[name]() };
}
