import type { Step } from "../project/step.ts";
import { OPENING } from "../time/grid.ts";
import { readsToWaitFor } from "./definitions.ts";
import type { Verdict } from "./own-state.ts";
import type { Cell, Planner } from "./planner.ts";
import { inOrder } from "./request.ts";
import type { Selection, Work } from "./selection.ts";

/** Says which intervals a command is finished with: it has tried them, or leaves them for a later one. */
export type IsSpent = (cell: Cell) => boolean;

export function canRun(planner: Planner, cell: Work, isSpent: IsSpent): boolean {
  const isHeld = ["missing", "waiting", "blocked", "running"].includes(cell.state);
  return !isHeld && !isSpent(cell) && planner.obstacleTo(cell.step, cell.index, readsToWaitFor(cell)) === undefined;
}

/** The intervals of a step that can run now, in the order asked for. The opening one comes first. */
export function runnableWork(planner: Planner, selection: Selection, step: Step, isSpent: IsSpent): Work[] {
  const cells = selection.cellsOf(planner, step).filter((cell) => canRun(planner, cell, isSpent));
  const opening = cells[0]?.index === OPENING ? cells.splice(0, 1) : [];
  return [...opening, ...(step.readsOwnPast ? cells : inOrder(cells, selection.request))];
}

/** The intervals of a step that a command wants and cannot run, each with what holds it. */
export function heldWork(planner: Planner, selection: Selection, step: Step, isSpent: IsSpent): [Cell, Verdict][] {
  return selection.cellsOf(planner, step).flatMap((cell): [Cell, Verdict][] => {
    if (cell.isHidden || isSpent(cell)) return [];
    const { state, reason } = planner.obstacleTo(step, cell.index, readsToWaitFor(cell)) ?? cell;
    if (state === "pending" && reason !== cell.reason)
      return [[cell, { state: "blocked", reason: `${reason}, and is not part of this command` }]];
    return ["missing", "waiting", "blocked"].includes(state) ? [[cell, { state, reason }]] : [];
  });
}
