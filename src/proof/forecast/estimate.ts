import { cached } from "../../collections.ts";
import { type PlanItem, placeOf } from "../../engine/report/reports.ts";
import type { Run } from "../../engine/run.ts";
import { ranCause } from "../../ledger/causes.ts";
import type { Cause } from "../../ledger/records.ts";
import type { StepId } from "../../ledger/step-id.ts";
import type { Cell } from "../../plan/planner.ts";
import type { Step } from "../../project/step.ts";
import { changeOfIntervals } from "../../reads/marks.ts";
import { subscribersOf } from "../../reads/subscribers.ts";
import { shortNameOf } from "../../time/format.ts";

/** What the run's selection holds now, and the done intervals that would follow from it. */
export async function estimate(run: Run, isDone: (step: Step) => boolean = () => false): Promise<[Cell, string][]> {
  const { snapshot, selection } = run;
  const planner = snapshot.planner();
  const follows = new Map<StepId, Map<number, Cause>>();
  const all: [Cell, string][][] = [];
  for (const step of run.steps) {
    const following = follows.get(step.id) ?? new Map<number, Cause>();
    const indexes = new Set([
      ...selection.indexesOf(planner, step),
      ...[...following.keys()].map((startMs) => step.grid.indexOf(startMs)),
    ]);
    const items = [...indexes]
      .sort((a, b) => a - b)
      .flatMap((index): [Cell, string][] => {
        const cell = planner.cell(step, index);
        const wanted = selection.wanted(planner, cell);
        if (cell === undefined || cell.isHidden || (isDone(step) && cell.state === "done")) return [];
        if (wanted !== undefined) return [[wanted, wanted.reason]];
        const cause = following.get(cell.interval.startMs);
        if (cause === undefined) return cell.state === "outdated" ? [[cell, cell.reason]] : [];
        const when = shortNameOf(cause, (snapshot.pipeline.steps.get(cause.step) ?? step).grid.zone);
        return [[{ ...cell, state: "stale" }, `it reads "${cause.step}", which is to run for ${when}`]];
      });
    const runs = items.filter(
      ([cell]) =>
        ["pending", "stale", "failed", "done"].includes(cell.state) ||
        (cell.state === "outdated" && selection.request.applyChanges),
    );
    const causes = runs.map(([{ interval }]) => ranCause(step.name, interval));
    for (const subscriber of causes.length === 0 ? [] : subscribersOf(snapshot.ledger, step.id)) {
      for (const mark of await subscriber.read.reopens(changeOfIntervals(causes), subscriber)) {
        const cell = mark.id === step.id ? planner.cellAt(step, mark.startMs) : undefined;
        if (cell?.state === "done" && !items.some(([known]) => known.index === cell.index))
          items.push([{ ...cell, state: "stale" }, "it follows an earlier interval that is to run"]);
        cached(follows, mark.id, () => new Map<number, Cause>()).set(mark.startMs, mark.causes[0] as Cause);
      }
    }
    all.push(items);
  }
  return all.flat();
}

export function planItems(cells: readonly [Cell, string][]): PlanItem[] {
  return cells.map(([cell, reason]) => ({ ...placeOf(cell), state: cell.state, reason }));
}
