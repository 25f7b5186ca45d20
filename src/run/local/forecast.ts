import { cached, sum } from "../../collections.ts";
import type { Connection } from "../../engines/warehouse.ts";
import { ranCause } from "../../ledger/causes.ts";
import type { Cause } from "../../ledger/records.ts";
import type { StepId } from "../../ledger/step-id.ts";
import type { Cell } from "../../plan/planner.ts";
import { weightOf } from "../../plan/request.ts";
import { stepNamed, withAncestors } from "../../project/graph.ts";
import { hasTable, type Step } from "../../project/step.ts";
import { changeOfIntervals } from "../../reads/marks.ts";
import { subscribersOf } from "../../reads/subscribers.ts";
import { type Deployment, deploy } from "../../tables/deployment.ts";
import { shortNameOf } from "../../time/format.ts";
import { type PlanItem, placeOf } from "../report/reports.ts";
import { Run, type RunSettings } from "../run.ts";
import { driveLocally } from "./drive.ts";

/** A rehearsal is for the usual small catch-up. Past this, the plan is an estimate. */
const REHEARSAL = { intervals: 100, bytes: 32 * 1024 * 1024 };

async function lookAhead(run: Run): Promise<void> {
  await run.snapshot.refresh(run.steps);
  for (const step of run.steps) await run.selection.list(step);
}

/** What the run's selection holds now, and the done intervals that would follow from it. */
async function estimate(run: Run, isDone: (step: Step) => boolean = () => false): Promise<[Cell, string][]> {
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
        const when = shortNameOf(cause, stepNamed(snapshot.pipeline, cause.step).grid.zone);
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

function itemsOf(run: Run, cells: readonly [Cell, string][]): PlanItem[] {
  return cells.map(([cell, reason]) => ({ ...placeOf(run.snapshot.pipeline.name, cell), state: cell.state, reason }));
}

/** The steps whose new rows decide which intervals a `by` reader reopens, if their work is small and has no effect outside. */
function stepsToRehearse(run: Run, cells: readonly [Cell, string][]): Step[] {
  const { pipeline, ledger, rebuilds } = run.snapshot;
  const watched = run.steps.filter((step) => subscribersOf(ledger, step.id).some(({ read }) => read.by !== undefined));
  const steps = withAncestors(pipeline, watched);
  const work = cells
    .map(([cell]) => cell)
    .filter((cell) => steps.has(cell.step) && ["pending", "stale"].includes(cell.state));
  const isSmall =
    work.length <= REHEARSAL.intervals && sum(work, (cell) => weightOf(pipeline, ledger, cell)) <= REHEARSAL.bytes;
  const isInside = cells.every(([{ step }]) => !steps.has(step) || (hasTable(step) && step.origin === undefined));
  return work.length > 0 && isSmall && isInside && rebuilds.size === 0 && run.settings.steps === undefined
    ? [...steps]
    : [];
}

class RolledBack extends Error {}

/** Only the rows can tell where late ones belong, so the writes before a `by` reader are made, looked at and rolled back. */
async function rehearse(
  deployment: Deployment,
  settings: RunSettings,
  steps: readonly Step[],
  before: readonly PlanItem[],
): Promise<PlanItem[] | undefined> {
  let items: PlanItem[] | undefined;
  const inTransaction = async (connection: Connection): Promise<never> => {
    const uncommitted: Connection = Object.create(connection, {
      transaction: { value: (action: () => Promise<unknown>) => action() },
    });
    const warehouse = {
      ...deployment.warehouse,
      use: <T>(_: unknown, action: (given: Connection) => Promise<T>): Promise<T> => action(uncommitted),
    };
    const run = new Run(deploy(deployment.pipeline, warehouse, deployment.clock), { ...settings, onEvent: undefined });
    run.defers = (cell): boolean =>
      !steps.includes(cell.step) || cell.step.origin !== undefined || !hasTable(cell.step);
    await run.begin();
    await driveLocally(run);
    const done = run.journal.work.filter((item) => item.state === "done");
    const stateOf = (item: PlanItem): PlanItem["state"] =>
      before.find(({ step, start }) => step === item.step && start === item.start)?.state ?? "stale";
    const rehearsed = done.map((item) => ({
      pipeline: item.pipeline,
      step: item.step,
      start: item.start,
      end: item.end,
      state: stateOf(item),
      reason: item.reason,
    }));
    const order = run.steps.map((step) => step.name);
    if (!run.journal.work.some((item) => item.state === "failed")) {
      items = [...rehearsed, ...itemsOf(run, await estimate(run, (step) => steps.includes(step)))].sort(
        (a, b) => order.indexOf(a.step) - order.indexOf(b.step),
      );
    }
    throw new RolledBack();
  };
  // Whatever goes wrong here will go wrong in the run too, which is the place to report it.
  await deployment.warehouse
    .use({ write: true, signal: AbortSignal.timeout(20_000) }, (connection) =>
      connection.transaction(() => inTransaction(connection)),
    )
    .catch(() => undefined);
  return items;
}

/** What a run with these settings would do, and why. It leaves the warehouse as it was. */
export async function forecast(deployment: Deployment, settings: RunSettings): Promise<PlanItem[]> {
  const run = new Run(deployment, settings);
  await lookAhead(run);
  const cells = await estimate(run);
  const items = itemsOf(run, cells);
  const steps = stepsToRehearse(run, cells);
  return (steps.length > 0 ? await rehearse(deployment, settings, steps, items) : undefined) ?? items;
}
