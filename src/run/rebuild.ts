import { hasTable, isExtract, isWhole, type Step } from "../pipeline/model.ts";
import { compareFiles } from "../plan/inputs.ts";
import { type Entry, holdsWork, rebuildKey } from "../plan/ledger.ts";
import { marksForAll, watchersOf } from "../plan/marks.ts";
import { isForwardOnly } from "../plan/own-state.ts";
import type { Cell, Survey } from "../plan/survey.ts";
import { listSome, plural } from "../text.ts";
import { nameOf } from "../time/format.ts";
import { ALL_TIME } from "../time/interval.ts";
import { applyMarks } from "../warehouse/changes.ts";
import { swapTables, tablesOf } from "../warehouse/tables.ts";
import type { Outlook } from "./outlook.ts";
import { discard, editLedger } from "./register.ts";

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
      const isCovered = survey.replacedBy(step, interval).some((old) => old.endMs >= interval.endMs);
      if (entry !== undefined || !isCovered) continue;
      edit.put(rebuildKey(step.name), {
        ...interval,
        state: "skipped",
        attempts: 0,
        atMs: outlook.nowMs,
        note: "it ran under the earlier timetable",
      });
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
    return `${names(unfinished.map((cell) => cell.interval))} did not finish. Mend that and run again; the rest is kept.`;
  const lost = step.reading === undefined || allowLoss ? [] : uncarried(outlook, survey, step);
  if (lost.length === 0) return undefined;
  const rows = plural(
    lost.reduce((all, entry) => all + (entry.built?.rows ?? 0), 0),
    "row",
  );
  return `the input of ${names(lost)} (${rows}) is gone. Put it back, or pass --allow-loss to give those rows up.`;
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
    await swapTables(
      connection,
      { tables: tables(step.name, old), record: old, isIntact },
      { from: tables(key, next), to: tables(step.name, next), record: next, key: step.keying?.columns ?? [] },
    );
    const cause = { ...ALL_TIME, step: step.name, kind: "rebuilt" as const, added: 0, removed: 0 };
    const heard = hasTable(step) || [...edit.ledger.entriesOf(key).values()].some(holdsWork);
    for (const watcher of heard ? watchersOf(edit.ledger, step.name) : [])
      if (watcher.key !== step.name) applyMarks(edit, marksForAll(watcher, cause));
    edit.forget(step.name);
    edit.forget(key);
    edit.records.set(step.name, { ...next, undeclared: old.undeclared });
    const note = "its files are gone, and its rows were given up with --allow-loss";
    for (const { interval } of givenUp)
      edit.put(step.name, { ...interval, state: "skipped", attempts: 0, atMs: outlook.nowMs, note });
    for (const entry of [...skipped, ...edit.ledger.entriesOf(key).values()]) edit.put(step.name, entry);
    return undefined;
  });
  if (!outlook.ledger.records.has(key)) outlook.rebuilds.delete(step.name);
  return problem && `The new table was not swapped in, and readers still see the old one: ${problem}`;
}
