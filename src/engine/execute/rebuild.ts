import { groupBy, sum } from "../../collections.ts";
import { type Entry, GIVEN_UP } from "../../ledger/records.ts";
import { compareFiles } from "../../plan/inputs.ts";
import { isForwardOnly } from "../../plan/own-state.ts";
import { type Cell, type Planner, replacements } from "../../plan/planner.ts";
import { hasTable, isWhole, type Step } from "../../project/step.ts";
import { transact } from "../../tables/deployment.ts";
import { TableStore } from "../../tables/store.ts";
import { listSome, plural } from "../../text.ts";
import { nameOf } from "../../time/format.ts";
import { isOpening } from "../../time/interval.ts";
import { discardRebuild } from "../prepare/register.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";
import { changedMeaning, lacksRows, takesOver } from "./take-over.ts";

/** When a task's timetable changes, the new intervals that its old runs cover count as done, so that nothing is repeated. */
export async function passOverHistory(snapshot: LiveSnapshot, step: Step): Promise<void> {
  if (hasTable(step) || !isForwardOnly(step)) return;
  await transact(snapshot.deployment, async (transaction) => {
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
      transaction.put(step.id.rebuild, { ...interval, state: "done", attempts: 0, atMs: snapshot.nowMs, built });
    }
  });
}

/** The old intervals of a source whose rows the new table does not have. */
function uncarried(snapshot: LiveSnapshot, planner: Planner, step: Step): Entry[] {
  const { ledger } = snapshot;
  const id = step.id.rebuild;
  const files = ledger
    .entriesOf(id)
    .values()
    .flatMap((entry) => entry.built?.files ?? []);
  const loaded = new Set(files.map(({ name }) => name));
  const before = new Set(
    ledger
      .entriesOf(step.id)
      .values()
      .flatMap(({ built }) => built?.files?.map(({ name }) => name) ?? []),
  );
  // A file with a new name stands for one that is gone, and one that the old table had too is only its twin.
  const renamed = groupBy(
    files.filter(({ name }) => !before.has(name)),
    ({ hash }) => hash,
  );
  const next = isWhole(step) ? undefined : step.grid.at(planner.dueCount(step));
  return ledger
    .entriesOf(step.id)
    .values()
    .filter((old) => {
      if (old.built === undefined || old.built.rows === 0) return false;
      // A file may now belong to another interval.
      const isMoved =
        step.extracts === undefined &&
        ledger
          .entry(id, old.startMs)
          ?.built?.files?.every(({ name }) => !old.built?.files?.some((file) => file.name === name));
      if (isMoved && old.built.files?.every(({ name }) => loaded.has(name))) return false;
      const { isFolded, mayShrink } = planner.cellAt(step, old.startMs)?.input ?? {};
      if (isFolded || mayShrink) return false;
      const same = ledger.entry(id, old.startMs);
      if (same?.endMs === old.endMs)
        return (
          !same.built?.rows ||
          (step.extracts === undefined && compareFiles(old.built.files ?? [], same.built.files ?? []).gone.length > 0)
        );
      // Rows of a moved interval that is not due yet come back when it is.
      if (
        next !== undefined &&
        next.startMs < step.grid.limitMs &&
        old.endMs > next.startMs &&
        old.startMs < next.endMs &&
        !step.grid.has(old)
      )
        return false;
      if (step.extracts === undefined || isWhole(step))
        return !(old.built.files ?? []).every(({ name, hash }) => loaded.has(name) || renamed.get(hash)?.pop());
      const [first, last] = step.grid.overlapping(old);
      return (
        last < first ||
        Array.from({ length: last - first + 1 }).some((_, at) => planner.cell(step, first + at)?.state !== "done")
      );
    });
}

/** Why the new table cannot take the old one's place yet. */
export function shortfall(snapshot: LiveSnapshot, step: Step, allowLoss: boolean): string | undefined {
  const planner = snapshot.planner();
  const names = (intervals: readonly Entry[] | Cell["interval"][]): string =>
    listSome(intervals.map((each) => nameOf(each, step.grid.zone)));
  const settled = ["done", "stale", "skipped", "missing", "waiting", "expired"];
  const unfinished = replacements(planner, step).filter(
    // An extract that answers an earlier request loads, and stays outdated.
    ({ state, entry }) =>
      !settled.includes(state) && !(state === "outdated" && entry?.built?.definition === step.definition),
  );
  if (unfinished.length > 0)
    return `${names(unfinished.map((cell) => cell.interval))} could not run yet. The next run goes on from there.`;
  if (step.reading === undefined || allowLoss) return undefined;
  if (takesOver(snapshot.ledger, step)) return lacksRows(snapshot.ledger, step);
  const lost = uncarried(snapshot, planner, step);
  if (lost.length === 0) return undefined;
  const rows = plural(
    sum(lost, (entry) => entry.built?.rows ?? 0),
    "row",
  );
  const { grid } = step;
  if (lost.every((entry) => entry.startMs >= grid.limitMs || (!isOpening(entry) && entry.endMs <= grid.at(0).startMs)))
    return `${names(lost)} (${rows}) is now outside its \`start\` and \`end\`. Pass --allow-loss to give those rows up.`;
  return `the input of ${names(lost)} (${rows}) is gone. Put it back, or pass --allow-loss to give those rows up.`;
}

/** Swaps the new table in, in one transaction, if it is whole. Otherwise says why not, and readers keep the old. */
export async function finishRebuild(
  snapshot: LiveSnapshot,
  step: Step,
  allowLoss: boolean,
): Promise<string | undefined> {
  const id = step.id.rebuild;
  const { conflict, isIntact } = snapshot.inspectionOf(step);
  const problem = await transact(snapshot.deployment, async (transaction, connection) => {
    if (transaction.record(step.id) === undefined || transaction.record(id) === undefined) return undefined;
    const reason =
      shortfall(snapshot, step, allowLoss) ??
      (takesOver(transaction, step)
        ? await changedMeaning(connection, transaction, snapshot.pipeline, step)
        : undefined);
    if (reason !== undefined) {
      // If it was only asked for, the unfinished table is dropped, so that later runs can write to the old one.
      if (conflict === undefined) await discardRebuild(snapshot.deployment, connection, transaction, step);
      return reason;
    }
    const planner = snapshot.planner();
    const givenUp = replacements(planner, step).filter((cell) => cell.state === "missing" && allowLoss);
    const skipped = transaction
      .entriesOf(step.id)
      .values()
      .filter((entry) => entry.state === "skipped" && step.grid.has(entry));
    await new TableStore(connection, transaction).swap(step, isIntact);
    const skips = givenUp.map(
      ({ interval }): Entry => ({ ...interval, state: "skipped", attempts: 0, atMs: snapshot.nowMs, note: GIVEN_UP }),
    );
    for (const entry of [...skipped, ...skips])
      if (transaction.entry(step.id, entry.startMs) === undefined) transaction.put(step.id, entry);
    return undefined;
  });
  if (!snapshot.ledger.records.has(id)) snapshot.endRebuild(step);
  return problem && `The new table was not swapped in, and readers still see the old one: ${problem}`;
}
