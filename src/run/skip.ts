import type { Step } from "../pipeline/model.ts";
import { shapeOf } from "../plan/edits.ts";
import type { Cell } from "../plan/survey.ts";
import { editLedger } from "../steps/engine.ts";
import type { Interval } from "../time/interval.ts";
import { startsInside } from "../time/interval.ts";
import type { Outlook } from "./outlook.ts";

/** The intervals that can be skipped: those that have neither rows nor a file to load. */
export function skippable(outlook: Outlook, step: Step, range: Interval): Cell[] {
  const cells = outlook.survey().cellsOf(step, range);
  const hasNothing = (cell: Cell): boolean => cell.entry?.built === undefined && (cell.input?.files.length ?? 0) === 0;
  return cells.filter(
    (cell) => startsInside(cell.interval, range) && hasNothing(cell) && cell.state !== "running" && !cell.isHidden,
  );
}

/** Records that a step's input will never come for a range, which lets its readers go on. Gives the intervals skipped. */
export async function skip(outlook: Outlook, step: Step, range: Interval, reason: string): Promise<Cell[]> {
  await outlook.refresh([step]);
  await outlook.listAll(range, [step]);
  if (skippable(outlook, step, range).length === 0) return [];
  return editLedger(outlook.engine, async (edit) => {
    const key = outlook.isRebuildUnderWay(step) ? outlook.survey().keyOf(step) : step.name;
    if (edit.record(key) === undefined)
      edit.records.set(key, { shape: shapeOf(outlook.pipeline, step), subscriptions: {} });
    const cells = skippable(outlook, step, range).filter(
      ({ interval }) => edit.entry(key, interval.startMs)?.built === undefined,
    );
    for (const { interval, entry } of cells)
      edit.put(key, {
        ...interval,
        state: "skipped",
        attempts: entry?.attempts ?? 0,
        atMs: outlook.nowMs,
        note: reason,
      });
    return cells;
  });
}
