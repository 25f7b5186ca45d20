import { sum } from "../collections.ts";
import { hasTable, intervalHolding, isExtract, isWhole, type Step } from "../pipeline/model.ts";
import { offGrid } from "../plan/edits.ts";
import { compareFiles } from "../plan/inputs.ts";
import { type Cause, type Entry, GIVEN_UP, holdsWork, rebuildKey } from "../plan/ledger.ts";
import { marksByInterval, marksForAll, rebuiltCause, watchersOf } from "../plan/marks.ts";
import { isForwardOnly } from "../plan/own-state.ts";
import type { Cell, Survey } from "../plan/survey.ts";
import { editLedger } from "../steps/engine.ts";
import { listSome, plural } from "../text.ts";
import { nameOf } from "../time/format.ts";
import { ALL_TIME } from "../time/interval.ts";
import { applyMarks } from "../warehouse/changes.ts";
import { keptChecksums } from "../warehouse/checksums.ts";
import { swapTables, tablesOf } from "../warehouse/tables.ts";
import type { Connection } from "../warehouse/warehouse.ts";
import type { Outlook } from "./outlook.ts";
import { discard } from "./register.ts";

/** The intervals of the new table that stand for work in the old one. */
export function replacements(survey: Survey, step: Step): Cell[] {
  return survey.cellsOf(step).filter((cell) => survey.replacedBy(step, cell.interval).length > 0);
}

/** A task's history is left be: the intervals of its new timetable that it has already covered are not run. */
export async function passOverHistory(outlook: Outlook, step: Step): Promise<void> {
  if (hasTable(step) || !isForwardOnly(step)) return;
  await editLedger(outlook.engine, async (edit) => {
    const survey = outlook.survey();
    for (const { interval, entry } of replacements(survey, step)) {
      const old = survey.replacedBy(step, interval);
      if (
        entry !== undefined ||
        !old.some(({ endMs }) => endMs >= interval.endMs) ||
        old.some(({ state, causes }) => state !== "done" || causes)
      )
        continue;
      const built = { definition: step.definition, rows: 0 };
      edit.put(rebuildKey(step.name), { ...interval, state: "done", attempts: 0, atMs: outlook.nowMs, built });
    }
  });
}

/** The old intervals of a source whose rows the new table does not have. */
function uncarried(outlook: Outlook, survey: Survey, step: Step): Entry[] {
  const { ledger } = outlook;
  const key = rebuildKey(step.name);
  const files = [...ledger.entriesOf(key).values()].flatMap((entry) => entry.built?.files ?? []);
  const loaded = new Set(files.flatMap(({ name, hash }) => [name, hash]));
  const next = isWhole(step) ? undefined : step.grid.at(survey.dueCount(step));
  return [...ledger.entriesOf(step.name).values()].filter((old) => {
    if (old.built === undefined || old.built.rows === 0) return false;
    const same = ledger.entry(key, old.startMs);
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
    if (!isExtract(step) || isWhole(step))
      return !(old.built.files ?? []).every(({ name, hash }) => loaded.has(name) || loaded.has(hash));
    const [first, last] = step.grid.overlapping(old);
    return (
      last < first ||
      Array.from({ length: last - first + 1 }).some((_, at) => survey.cell(step, first + at)?.state !== "done")
    );
  });
}

/** Why the new table cannot take the old one's place yet. */
function shortfall(outlook: Outlook, step: Step, allowLoss: boolean): string | undefined {
  const survey = outlook.survey();
  const names = (intervals: readonly Entry[] | Cell["interval"][]): string =>
    listSome(intervals.map((each) => nameOf(each, step.grid.zone)));
  const settled = ["done", "stale", "skipped", "missing", "waiting"];
  const unfinished = replacements(survey, step).filter((cell) => !settled.includes(cell.state));
  if (unfinished.length > 0)
    return `${names(unfinished.map((cell) => cell.interval))} could not run yet. The next run goes on from there.`;
  const lost = step.reading === undefined || allowLoss ? [] : uncarried(outlook, survey, step);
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
  { pipeline, ledger }: Outlook,
  step: Step,
  isIntact: boolean,
): Promise<Cause[]> {
  const keys = [step.name, rebuildKey(step.name)];
  if (!hasTable(step))
    return [...ledger.entriesOf(rebuildKey(step.name)).values()]
      .filter(({ attempts }) => attempts > 0)
      .map(({ startMs, endMs }) => rebuiltCause(step.name, { startMs, endMs }));
  const [old, next] = keys.map((key) => ledger.records.get(key));
  const isAlike =
    JSON.stringify([old?.columns, old?.shape.holds]) === JSON.stringify([next?.columns, next?.shape.holds]);
  if (!isAlike || offGrid(step, ledger).some(holdsWork) || (!isIntact && old?.shape.key !== next?.shape.key))
    return [rebuiltCause(step.name)];
  const sums: Map<number, string>[] = [];
  for (const key of isIntact ? keys : []) sums.push(await keptChecksums(connection, pipeline.name, ledger, key));
  const starts = new Set([
    ...keys.flatMap((key) => [...ledger.entriesOf(key).keys()]),
    ...sums.flatMap((each) => [...each.keys()]),
  ]);
  const differs = (startMs: number): boolean =>
    sums[0]?.get(startMs) !== sums[1]?.get(startMs) ||
    new Set(keys.map((key) => ledger.entry(key, startMs)?.built).map((built) => `${built?.rows ?? 0} ${built?.digest}`))
      .size > 1;
  return [...starts].filter(differs).map((startMs) => rebuiltCause(step.name, intervalHolding(step, startMs)));
}

/** Swaps the new table in, in one transaction, if it is whole. Otherwise says why not, and readers keep the old. */
export async function finishRebuild(outlook: Outlook, step: Step, allowLoss: boolean): Promise<string | undefined> {
  const { pipeline } = outlook;
  const key = rebuildKey(step.name);
  const { conflict, isIntact } = outlook.inspectionOf(step);
  const problem = await editLedger(outlook.engine, async (edit, connection) => {
    const [old, next] = [edit.record(step.name), edit.record(key)];
    if (old === undefined || next === undefined) return undefined;
    const reason = shortfall(outlook, step, allowLoss);
    if (reason !== undefined) {
      // A rebuild that nothing forces must not hold the step back for good.
      if (conflict === undefined) await discard(connection, edit, pipeline.name, key);
      return reason;
    }
    const survey = outlook.survey();
    const givenUp = replacements(survey, step).filter((cell) => cell.state === "missing" && allowLoss);
    const skipped = [...edit.ledger.entriesOf(step.name).values()].filter(
      (entry) => entry.state === "skipped" && step.grid.has(entry),
    );
    const tables = (of: string, { shape }: typeof old): ReturnType<typeof tablesOf> =>
      tablesOf(connection, pipeline.name, of, shape);
    const changes = await differences(connection, outlook, step, isIntact);
    await swapTables(
      connection,
      { tables: tables(step.name, old), record: old, isIntact },
      { from: tables(key, next), to: tables(step.name, next), record: next, key: step.keying?.columns ?? [] },
    );
    for (const watcher of watchersOf(edit.ledger, step.name).filter((each) => each.key !== step.name)) {
      // Another `keep` may pick other rows for the past, even where it picks the same ones now.
      const isRepicked = watcher.read.how === "asOf" && old.shape.key !== next.shape.key;
      const [first] = isRepicked ? [rebuiltCause(step.name)] : changes;
      const isExact = watcher.read.how !== "by" && first?.endMs !== ALL_TIME.endMs;
      if (first !== undefined)
        applyMarks(edit, isExact ? marksByInterval(watcher, changes) : marksForAll(watcher, first));
    }
    edit.forget(step.name);
    edit.forget(key);
    edit.records.set(step.name, { ...next, undeclared: old.undeclared });
    for (const { interval } of givenUp)
      edit.put(step.name, { ...interval, state: "skipped", attempts: 0, atMs: outlook.nowMs, note: GIVEN_UP });
    for (const entry of [...skipped, ...edit.ledger.entriesOf(key).values()]) edit.put(step.name, entry);
    return undefined;
  });
  if (!outlook.ledger.records.has(key)) outlook.rebuilds.delete(step.name);
  return problem && `The new table was not swapped in, and readers still see the old one: ${problem}`;
}
