import { chunks, runsOf } from "../../collections.ts";
import { present } from "../../errors.ts";
import type { Entry } from "../../ledger/records.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import { LifecycleRecord } from "../../lifecycle/record.ts";
import { saveRows } from "../../lifecycle/sealed-rows.ts";
import { type Fate, sealAt } from "../../plan/fates.ts";
import type { Cell } from "../../plan/planner.ts";
import type { Step } from "../../project/step.ts";
import { transact } from "../../tables/deployment.ts";
import { storedOf } from "../../tables/stored.ts";
import { listSome } from "../../text.ts";
import { nameOf } from "../../time/format.ts";
import type { Interval } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import type { Run } from "../run.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";
import { cellsToFreeze } from "./ages.ts";
import { lookBeneath, Readiness } from "./readiness.ts";

const SEALS_A_COMMIT = 100;

/** Changes a step's part of the record, and has the snapshot take that in. `change` gives nothing to leave it as it is. */
export async function changeFate(
  snapshot: LiveSnapshot,
  step: Step,
  change: (record: LifecycleRecord, transaction: Transaction, connection: Connection) => Promise<Fate | undefined>,
  signal: AbortSignal | undefined,
): Promise<void> {
  const { pipeline, deployment } = snapshot;
  const work = async (transaction: Transaction, connection: Connection): Promise<void> => {
    await snapshot.readRecords();
    const record = await (await LifecycleRecord.of(pipeline)).demandWhole(transaction);
    // So that sealed rows with no record beside them show that it is lost.
    if (record.number === 0) await record.putFollowed(transaction, step, undefined);
    const before = record.fateOf(step);
    const fate = await change(record, transaction, connection);
    if (fate === undefined) return;
    // What has expired is removed afterwards, by the same work that finishes it after a crash.
    await (fate.expiry === before?.expiry ? record.putFollowed(transaction, step, fate) : record.put(step, fate));
    await record.removeUnusedRows();
  };
  await transact(deployment, work, signal);
  await snapshot.readRecords();
}

/** Saves the rows of some entries, and marks them as sealed. Gives the step's fate. */
export async function sealEntries(
  connection: Connection,
  transaction: Transaction,
  record: LifecycleRecord,
  step: Step,
  entries: readonly Entry[],
): Promise<Fate> {
  const fate = await saveRows(connection, record, step, storedOf(connection, transaction, step.id), entries);
  for (const entry of entries) {
    const built = {
      ...present(entry.built, "what was built"),
      seal: sealAt(fate, entry)?.id,
      erased: undefined,
      blanked: undefined,
    };
    // One more attempt, so that a write which was planned before this is fenced off.
    transaction.put(step.id, {
      ...entry,
      attempts: entry.attempts + 1,
      built: { ...built, watched: undefined, warnings: undefined },
    });
  }
  return fate;
}

export function madeFinal(fate: Fate, intervals: readonly Interval[]): Fate {
  const final = intervals
    .flatMap((interval) => sealAt(fate, interval) ?? [])
    .map((each) => [each.startMs, { ...each, isFinal: true }]);
  return { ...fate, seals: { ...fate.seals, ...Object.fromEntries(final) } };
}

/** Seals those of some intervals that are up to date, and gives them. `isFinal` says that their input is about to expire. */
export async function seal(
  snapshot: LiveSnapshot,
  step: Step,
  indexes: readonly number[],
  isFinal: boolean,
  signal: AbortSignal,
): Promise<Interval[]> {
  const sealed = new Map<number, Interval>();
  for (const some of chunks(indexes, SEALS_A_COMMIT))
    await changeFate(
      snapshot,
      step,
      async (record, transaction, connection) => {
        const planner = snapshot.plannerIn(transaction);
        const readiness = new Readiness(planner);
        const cells = some.flatMap((index) => planner.cell(step, index) ?? []);
        const ready = cells.filter(
          (cell) =>
            cell.state === "done" && !planner.sealAt(step, cell.interval) && readiness.holdOn(cell) === undefined,
        );
        const entries = ready.flatMap(({ entry }) => entry ?? []);
        if (entries.length === 0 && !isFinal) return undefined;
        const fate = await sealEntries(connection, transaction, record, step, entries);
        for (const { interval, isHidden } of ready) if (!isHidden) sealed.set(interval.startMs, interval);
        return isFinal
          ? madeFinal(
              fate,
              cells.map(({ interval }) => interval),
            )
          : fate;
      },
      signal,
    );
  return [...sealed.values()];
}

/** Some intervals, oldest first, as a message gives them. */
export function nameSome({ grid }: Step, intervals: readonly Interval[]): string {
  const spans = runsOf(
    intervals.toSorted((a, b) => a.startMs - b.startMs),
    (a, b) => a.endMs === b.startMs,
  );
  return listSome(
    spans.map((span) =>
      [...new Set([span[0], span.at(-1) as Interval])].map((each) => nameOf(each, grid.zone)).join(" to "),
    ),
  );
}

/** Seals the intervals that `freeze` says are old enough. */
export async function freeze({ snapshot, settings, journal, signal }: Run, step: Step): Promise<void> {
  const due = (): Cell[] => cellsToFreeze(snapshot.planner(), step, settings.range);
  await lookBeneath(snapshot, [step]);
  const readiness = new Readiness(snapshot.planner());
  const ready = due().filter((cell) => readiness.holdOn(cell) === undefined);
  const held = due().filter((cell) => cell.state === "done" && !ready.includes(cell));
  const sealed = await seal(
    snapshot,
    step,
    ready.map(({ index }) => index),
    false,
    signal,
  );
  if (sealed.length > 0) journal.note(`Sealed "${step.name}" for ${nameSome(step, sealed)}.`);
  if (held[0] !== undefined)
    journal.note(
      `"${step.name}" is not sealed yet for ${nameSome(
        step,
        held.map(({ interval }) => interval),
      )}, as ${readiness.holdOn(held[0])}.`,
    );
}
