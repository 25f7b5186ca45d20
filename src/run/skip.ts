import { shapeOf } from "../plan/edits.ts";
import type { Cell } from "../plan/planner.ts";
import type { Step } from "../project/step.ts";
import { editLedger } from "../tables/deployment.ts";
import { type Interval, startsInside } from "../time/interval.ts";
import type { LiveSnapshot } from "./snapshot/snapshot.ts";

/** The intervals that can be skipped: those that have neither rows nor a file to load. */
export function skippable(snapshot: LiveSnapshot, step: Step, range: Interval): Cell[] {
  const cells = snapshot.planner().cellsOf(step, range);
  const hasNothing = (cell: Cell): boolean =>
    cell.entry?.built === undefined &&
    (cell.input?.files.length ?? 0) === 0 &&
    !(cell.input?.isOptional && cell.state !== "waiting");
  return cells.filter(
    (cell) => startsInside(cell.interval, range) && hasNothing(cell) && cell.state !== "running" && !cell.isHidden,
  );
}

/** Records that a step's input will never come for a range, which lets its readers go on. Gives the intervals skipped. */
export async function skip(snapshot: LiveSnapshot, step: Step, range: Interval, reason: string): Promise<Cell[]> {
  await snapshot.refresh([step]);
  await snapshot.listAll(range, [step]);
  if (skippable(snapshot, step, range).length === 0) return [];
  return editLedger(snapshot.deployment, async (edit) => {
    const id = snapshot.isRebuildUnderWay(step) ? snapshot.planner().idOf(step) : step.id;
    if (edit.record(id) === undefined) edit.records.set(id, { shape: shapeOf(step), subscriptions: {} });
    const cells = skippable(snapshot, step, range).filter(
      ({ interval }) => edit.entry(id, interval.startMs)?.built === undefined,
    );
    for (const { interval, entry } of cells)
      edit.put(id, {
        ...interval,
        state: "skipped",
        attempts: entry?.attempts ?? 0,
        atMs: snapshot.nowMs,
        note: reason,
      });
    return cells;
  });
}
