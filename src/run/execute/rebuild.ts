import { sum } from "../../collections.ts";
import type { Connection } from "../../engines/warehouse.ts";
import { rebuiltCause } from "../../ledger/causes.ts";
import { type Cause, type Entry, GIVEN_UP, holdsWork } from "../../ledger/records.ts";
import type { StepId } from "../../ledger/step-id.ts";
import { offGrid } from "../../plan/edits.ts";
import { compareFiles } from "../../plan/inputs.ts";
import { isForwardOnly } from "../../plan/own-state.ts";
import type { Cell, Planner } from "../../plan/planner.ts";
import { hasTable, intervalHolding, isWhole, type Step } from "../../project/step.ts";
import { changeOfIntervals } from "../../reads/marks.ts";
import type { ChangeSet } from "../../reads/read.ts";
import { markReaders, subscribersOf } from "../../reads/subscribers.ts";
import { keptChecksums } from "../../tables/checksums.ts";
import { editLedger } from "../../tables/deployment.ts";
import { swapTables, tablesOf } from "../../tables/names.ts";
import { listSome, plural } from "../../text.ts";
import { nameOf } from "../../time/format.ts";
import { ALL_TIME } from "../../time/interval.ts";
import { discard } from "../prepare/register.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";

/** The intervals of the new table that stand for work in the old one. */
export function replacements(planner: Planner, step: Step): Cell[] {
  return planner.cellsOf(step).filter((cell) => planner.replacedBy(step, cell.interval).length > 0);
}

/** A task's history is left be: the intervals of its new timetable that it has already covered are not run. */
export async function passOverHistory(snapshot: LiveSnapshot, step: Step): Promise<void> {
  if (hasTable(step) || !isForwardOnly(step)) return;
  await editLedger(snapshot.deployment, async (edit) => {
    const planner = snapshot.planner();
    for (const { interval, entry } of replacements(planner, step)) {
      const old = planner.replacedBy(step, interval);
      if (
        entry !== undefined ||
        !old.some(({ endMs }) => endMs >= interval.endMs) ||
        old.some(({ state, causes }) => state !== "done" || causes)
      )
        continue;
      const built = { definition: step.definition, rows: 0 };
      edit.put(step.id.rebuild, { ...interval, state: "done", attempts: 0, atMs: snapshot.nowMs, built });
    }
  });
}

/** The old intervals of a source whose rows the new table does not have. */
function uncarried(snapshot: LiveSnapshot, planner: Planner, step: Step): Entry[] {
  const { ledger } = snapshot;
  const id = step.id.rebuild;
  const files = [...ledger.entriesOf(id).values()].flatMap((entry) => entry.built?.files ?? []);
  const loaded = new Set(files.flatMap(({ name, hash }) => [name, hash]));
  const next = isWhole(step) ? undefined : step.grid.at(planner.dueCount(step));
  return [...ledger.entriesOf(step.id).values()].filter((old) => {
    if (old.built === undefined || old.built.rows === 0) return false;
    const same = ledger.entry(id, old.startMs);
    if (same?.endMs === old.endMs)
      return !same.built?.rows || compareFiles(old.built.files ?? [], same.built.files ?? []).gone.length > 0;
    // Rows of a moved interval that is not due yet come back when it is.
    if (
      next !== undefined &&
      next.startMs < step.grid.limitMs &&
      old.endMs > next.startMs &&
      old.startMs < next.endMs &&
      !step.grid.has(old)
    )
      return false;
    if (step.origin === undefined || isWhole(step))
      return !(old.built.files ?? []).every(({ name, hash }) => loaded.has(name) || loaded.has(hash));
    const [first, last] = step.grid.overlapping(old);
    return (
      last < first ||
      Array.from({ length: last - first + 1 }).some((_, at) => planner.cell(step, first + at)?.state !== "done")
    );
  });
}

/** Why the new table cannot take the old one's place yet. */
function shortfall(snapshot: LiveSnapshot, step: Step, allowLoss: boolean): string | undefined {
  const planner = snapshot.planner();
  const names = (intervals: readonly Entry[] | Cell["interval"][]): string =>
    listSome(intervals.map((each) => nameOf(each, step.grid.zone)));
  const settled = ["done", "stale", "skipped", "missing", "waiting"];
  const unfinished = replacements(planner, step).filter((cell) => !settled.includes(cell.state));
  if (unfinished.length > 0)
    return `${names(unfinished.map((cell) => cell.interval))} could not run yet. The next run goes on from there.`;
  const lost = step.reading === undefined || allowLoss ? [] : uncarried(snapshot, planner, step);
  if (lost.length === 0) return undefined;
  const rows = plural(
    sum(lost, (entry) => entry.built?.rows ?? 0),
    "row",
  );
  return `the input of ${names(lost)} (${rows}) is gone. Put it back, or pass --allow-loss to give those rows up.`;
}

/** The intervals whose rows the rebuild changed, so that one which gives the same rows reopens nothing. */
async function differences(
  connection: Connection,
  { ledger }: LiveSnapshot,
  step: Step,
  isIntact: boolean,
): Promise<Cause[]> {
  const keys = [step.id, step.id.rebuild];
  if (!hasTable(step))
    return [...ledger.entriesOf(step.id.rebuild).values()]
      .filter(({ attempts }) => attempts > 0)
      .map(({ startMs, endMs }) => rebuiltCause(step.name, { startMs, endMs }));
  const [old, next] = keys.map((id) => ledger.records.get(id));
  const isAlike =
    JSON.stringify([old?.columns, old?.shape.holds]) === JSON.stringify([next?.columns, next?.shape.holds]);
  if (!isAlike || offGrid(step, ledger).some(holdsWork) || (!isIntact && old?.shape.key !== next?.shape.key))
    return [rebuiltCause(step.name)];
  const sums: Map<number, string>[] = [];
  for (const id of isIntact ? keys : []) sums.push(await keptChecksums(connection, ledger, id));
  const starts = new Set([
    ...keys.flatMap((id) => [...ledger.entriesOf(id).keys()]),
    ...sums.flatMap((each) => [...each.keys()]),
  ]);
  const differs = (startMs: number): boolean =>
    sums[0]?.get(startMs) !== sums[1]?.get(startMs) ||
    new Set(keys.map((id) => ledger.entry(id, startMs)?.built).map((built) => `${built?.rows ?? 0} ${built?.digest}`))
      .size > 1;
  return [...starts].filter(differs).map((startMs) => rebuiltCause(step.name, intervalHolding(step, startMs)));
}

/** Swaps the new table in, in one transaction, if it is whole. Otherwise says why not, and readers keep the old. */
export async function finishRebuild(
  snapshot: LiveSnapshot,
  step: Step,
  allowLoss: boolean,
): Promise<string | undefined> {
  const id = step.id.rebuild;
  const { conflict, isIntact } = snapshot.inspectionOf(step);
  const problem = await editLedger(snapshot.deployment, async (edit, connection) => {
    const [old, next] = [edit.record(step.id), edit.record(id)];
    if (old === undefined || next === undefined) return undefined;
    const reason = shortfall(snapshot, step, allowLoss);
    if (reason !== undefined) {
      // A rebuild that nothing forces must not hold the step back for good.
      if (conflict === undefined) await discard(connection, edit, id);
      return reason;
    }
    const planner = snapshot.planner();
    const givenUp = replacements(planner, step).filter((cell) => cell.state === "missing" && allowLoss);
    const skipped = [...edit.ledger.entriesOf(step.id).values()].filter(
      (entry) => entry.state === "skipped" && step.grid.has(entry),
    );
    const tables = (of: StepId, { shape }: typeof old): ReturnType<typeof tablesOf> => tablesOf(connection, of, shape);
    const changes = await differences(connection, snapshot, step, isIntact);
    await swapTables(
      connection,
      { tables: tables(step.id, old), record: old, isIntact },
      { from: tables(id, next), to: tables(step.id, next), record: next, key: step.keying?.columns ?? [] },
    );
    // Nothing is known of the values that changed. Another `keep` may pick other rows for the past, even where it picks the same ones now.
    const change: ChangeSet = {
      ...changeOfIntervals(changes),
      values: async () => changes.slice(0, 1).map((cause) => ({ values: ALL_TIME, cause })),
      deliveries: old.shape.key === next.shape.key ? changes : [rebuiltCause(step.name)],
    };
    await markReaders(
      edit,
      subscribersOf(edit.ledger, step.id).filter(({ read }) => !read.isOwnPast),
      change,
    );
    edit.forget(step.id);
    edit.forget(id);
    edit.records.set(step.id, { ...next, undeclared: old.undeclared });
    for (const { interval } of givenUp)
      edit.put(step.id, { ...interval, state: "skipped", attempts: 0, atMs: snapshot.nowMs, note: GIVEN_UP });
    for (const entry of [...skipped, ...edit.ledger.entriesOf(id).values()]) edit.put(step.id, entry);
    return undefined;
  });
  if (!snapshot.ledger.records.has(id)) snapshot.rebuilds.delete(step.id);
  return problem && `The new table was not swapped in, and readers still see the old one: ${problem}`;
}
