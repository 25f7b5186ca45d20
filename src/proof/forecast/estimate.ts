import { cached } from "../../collections.ts";
import { beginAttempt } from "../../engine/execute/executor.ts";
import { type PlanItem, placeOf } from "../../engine/report/reports.ts";
import type { Run } from "../../engine/run.ts";
import { taskFor } from "../../engine/task.ts";
import { ranCause } from "../../ledger/causes.ts";
import type { Cause } from "../../ledger/records.ts";
import type { StepId } from "../../ledger/step-id.ts";
import type { Cell } from "../../plan/planner.ts";
import { withDue } from "../../plan/reasons.ts";
import { withAncestors } from "../../project/graph.ts";
import type { Step } from "../../project/step.ts";
import { isView, isWhole } from "../../project/step.ts";
import { changeOfIntervals } from "../../reads/marks.ts";
import { subscribersOf } from "../../reads/subscribers.ts";
import { dueIn, TURNED_OFF, wholeBecauseOf } from "../../tables/incremental/due.ts";
import { flatten } from "../../tables/incremental/flatten.ts";
import { sqlOf } from "../../tables/select/relations.ts";
import { shortNameOf } from "../../time/format.ts";
import { writerOf } from "../../writers/writer.ts";

/** What the run's selection holds now, and the done intervals that would follow from it. */
export async function estimate(run: Run, isDone: (step: Step) => boolean = () => false): Promise<[Cell, string][]> {
  const { snapshot, selection } = run;
  const planner = snapshot.planner();
  const follows = new Map<StepId, Map<number, Cause>>();
  const all: [Cell, string][][] = [];
  for (const step of run.steps.filter((each) => selection.allows(each))) {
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
        if (cell === undefined || cell.isHidden || cell.isClosed || (isDone(step) && cell.state === "done")) return [];
        if (wanted !== undefined) return [[wanted, wanted.reason]];
        const cause = following.get(cell.interval.startMs);
        if (cause === undefined) return cell.state === "outdated" ? [[cell, cell.reason]] : [];
        const when = shortNameOf(cause, (snapshot.pipeline.steps.get(cause.step) ?? step).grid.zone);
        return [[{ ...cell, state: "stale" }, `it reads "${cause.step}", which is to run for ${when}`]];
      });
    const runs = items.filter(
      ([cell]) =>
        ["pending", "stale", "failed", "done"].includes(cell.state) ||
        (cell.state === "outdated" && selection.wanted(planner, cell) !== undefined),
    );
    const causes = runs.map(([{ interval }]) => ranCause(step.name, interval));
    for (const subscriber of causes.length === 0 ? [] : subscribersOf(snapshot.ledger, step.id)) {
      for (const mark of await subscriber.read.reopens(changeOfIntervals(causes), subscriber)) {
        const cell = mark.id === step.id ? planner.cellAt(step, mark.startMs) : undefined;
        if (cell?.state === "done" && !cell.isClosed && !items.some(([known]) => known.index === cell.index))
          items.push([{ ...cell, state: "stale" }, "it follows an earlier interval that is to run"]);
        cached(follows, mark.id, () => new Map<number, Cause>()).set(mark.startMs, mark.causes[0] as Cause);
      }
    }
    all.push(items);
  }
  return all.flat();
}

/** What is due in a table of plain SQL. `isSettled` says that nothing beneath it is still to run, and so to add to that. */
async function dueInTable(
  { snapshot, settings }: Run,
  { step, entry, state }: Cell,
  isSettled: boolean,
): Promise<string | undefined> {
  const { pipeline, ledger, deployment } = snapshot;
  const { tracking } = ledger.record(step.id) ?? {};
  if (
    state !== "stale" ||
    step.isIncremental === undefined ||
    entry?.built?.definition !== step.definition ||
    settings.force
  )
    return undefined;
  if (!step.isIncremental) return wholeBecauseOf(TURNED_OFF).text;
  if (tracking === undefined || (tracking.hasTable && (!isSettled || entry.causes === undefined))) return undefined;
  return deployment.warehouse.use({ write: false, signal: settings.signal }, async (connection) => {
    const reader = { pipeline, step, id: step.id };
    await connection.setZone(step.grid.zone.name);
    return (await dueIn(connection, ledger, reader, flatten(connection, ledger, reader, sqlOf(step)))).text;
  });
}

/** What a step would do outside, where it can say. Its fault is for its run to tell of. */
async function dueOutside(run: Run, { step, state }: Cell, isSettled: boolean): Promise<string | undefined> {
  const writer = writerOf(step);
  if (!isSettled || !("describeDue" in writer) || ["blocked", "waiting", "running"].includes(state)) return undefined;
  return writer.describeDue?.(beginAttempt(taskFor(run, step), undefined)).catch(() => undefined);
}

export async function planItems(run: Run, cells: readonly [Cell, string][]): Promise<PlanItem[]> {
  const running = new Set(
    cells.flatMap(([{ step, state }]) => (["pending", "stale", "failed"].includes(state) && !isView(step) ? step : [])),
  );
  const items: PlanItem[] = [];
  for (const [cell, reason] of cells) {
    const isSettled =
      isWhole(cell.step) &&
      [...withAncestors(run.snapshot.pipeline, [cell.step])].every((each) => each === cell.step || !running.has(each));
    items.push({
      ...placeOf(cell),
      state: cell.state,
      reason: withDue((await dueInTable(run, cell, isSettled)) ?? (await dueOutside(run, cell, isSettled)), reason),
    });
  }
  return items;
}
