import type { Transaction } from "../ledger/transaction.ts";
import { shapeOf } from "../plan/edits.ts";
import type { Cell } from "../plan/planner.ts";
import type { Step } from "../project/step.ts";
import { transact } from "../tables/deployment.ts";
import { type Interval, startsInside } from "../time/interval.ts";
import type { LiveSnapshot } from "./snapshot/snapshot.ts";

/** The intervals that can be skipped: those that have neither rows nor a file to load. */
export function skippable(snapshot: LiveSnapshot, step: Step, range: Interval): Cell[] {
  return snapshot
    .planner()
    .openCellsOf(step, range)
    .filter((cell) => startsInside(cell.interval, range) && isSkippable(cell));
}

export function isSkippable({ entry, input, state, isHidden }: Cell): boolean {
  const hasNothing =
    entry?.built === undefined && (input?.files.length ?? 0) === 0 && !(input?.isOptional && state !== "waiting");
  return hasNothing && state !== "running" && state !== "expired" && !isHidden;
}

/** Records that a step's input will never come for a range, which lets its readers go on. Gives the intervals skipped. */
export async function skip(
  snapshot: LiveSnapshot,
  step: Step,
  range: Interval,
  reason: string,
  signal?: AbortSignal,
): Promise<Cell[]> {
  await snapshot.refresh([step]);
  await snapshot.finder.listAll(range, [step]);
  if (skippable(snapshot, step, range).length === 0) return [];
  return transact(
    snapshot.deployment,
    async (transaction) => {
      const id = snapshot.isRebuildUnderWay(step) ? snapshot.planner().idOf(step) : step.id;
      if (transaction.record(id) === undefined) transaction.setRecord(id, { shape: shapeOf(step), subscriptions: {} });
      const cells = skippable(snapshot, step, range).filter(
        ({ interval }) => transaction.entry(id, interval.startMs)?.built === undefined,
      );
      for (const { interval, entry } of cells)
        transaction.put(id, {
          ...interval,
          state: "skipped",
          attempts: entry?.attempts ?? 0,
          atMs: snapshot.nowMs,
          note: reason,
        });
      return cells;
    },
    signal,
  );
}

export function skippedIn(snapshot: LiveSnapshot, step: Step, range: Interval): Cell[] {
  return snapshot
    .planner()
    .openCellsOf(step, range)
    .filter(({ state, interval }) => state === "skipped" && startsInside(interval, range));
}

/** Takes skips back, so that their input is owed again. Gives those intervals. */
export function unskip(snapshot: LiveSnapshot, step: Step, range: Interval, signal: AbortSignal): Promise<Cell[]> {
  const takeBack = async (transaction: Transaction): Promise<Cell[]> => {
    const cells = skippedIn(snapshot, step, range);
    for (const { interval } of cells)
      for (const id of [step.id, step.id.rebuild])
        if (transaction.entry(id, interval.startMs)?.state === "skipped") transaction.remove(id, interval.startMs);
    return cells;
  };
  return transact(snapshot.deployment, takeBack, signal);
}
