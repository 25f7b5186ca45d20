// Checks that end a command: those with `scope: "table"`, and new ones on the rows that are loaded. The ledger keeps what each one read, so a command that dies before them owes them to the next.

import { FatalError } from "../../errors.ts";
import { asFatal, describeFault } from "../../faults.ts";
import { shortHash } from "../../hash.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { jsonNote, type Note } from "../../ledger/notes.ts";
import type { Entry } from "../../ledger/records.ts";
import type { StepId } from "../../ledger/step-id.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import { stepWithId } from "../../project/graph.ts";
import { checksOfScope, isView, isWhole, readerFor, type Step, type StepCheck } from "../../project/step.ts";
import { type Deployment, transact } from "../../tables/deployment.ts";
import { isStillMet, trackChecks } from "../../tables/incremental/checks.ts";
import { checkId, NOT_MADE, rowsFoundBy } from "../../tables/select/checks.ts";
import type { Watched } from "../../tables/select/reach.ts";
import { fingerprintOfWatched, watchedByChecks } from "../../tables/select/reach.ts";
import { Relations } from "../../tables/select/relations.ts";
import { nameOf } from "../../time/format.ts";
import { ALL_TIME } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";
import { checkLoadedRows, recordMet, unmetChecks } from "./new-checks.ts";

/** How a check of a whole table last came out. */
export interface TableCheckResult {
  /** As in `CheckResult`. */
  readonly check: string;
  /** A hash of the state of all that it read. */
  readonly basis: string;
  /** As in `Built`. */
  readonly watched?: Watched | undefined;
  /** Absent if it passed. */
  readonly message?: string | undefined;
}

export function tableChecksNote(id: StepId): Note<readonly TableCheckResult[]> {
  return { ...jsonNote(`checks ${id.name}`), holdsSamples: true };
}

/** It changes whenever the check, or a table that it reads, does. Rows with no digest count as changed at each attempt. */
function basisOf({ pipeline, store: { ledger } }: Deployment, step: Step, check: StepCheck): string {
  const read = new Set([step.id, ...check.reads.map(({ from }) => from)]);
  for (const id of read)
    if (isView(stepWithId(pipeline, id))) for (const { from } of stepWithId(pipeline, id).reads) read.add(from);
  const tables = [...read].map((id) => {
    const record = ledger.records.get(id);
    const entries = ledger
      .entriesOf(id)
      .values()
      .flatMap(({ startMs, attempts, atMs, built }) =>
        built === undefined ? [] : `${startMs} ${built.digest ?? `${built.definition} ${attempts} ${atMs}`}`,
      );
    return [record?.shape, record?.columns, entries.sort()];
  });
  return shortHash(JSON.stringify([check.version, tables]));
}

export function lastResultOf(ledger: Ledger, step: Step, check: StepCheck): TableCheckResult | undefined {
  return ledger.note(tableChecksNote(step.id))?.find((result) => result.check === checkId(check));
}

function closingChecks(ledger: Ledger, step: Step): StepCheck[] {
  return [...checksOfScope(step, "table"), ...(step.per === undefined ? unmetChecks(ledger, step.id, step) : [])];
}

/** The checks whose tables have changed since they were made. `repeatsFailures` adds those that failed then. */
export function tableChecksDue(
  { deployment, watched }: LiveSnapshot,
  step: Step,
  repeatsFailures: boolean,
): StepCheck[] {
  const { ledger } = deployment.store;
  if (!ledger.hasWork(step.id)) return [];
  return closingChecks(ledger, step).filter((check) => {
    const last = lastResultOf(ledger, step, check);
    const hasMoved = Object.entries(last?.watched ?? {}).some(([name, print]) => watched.get(name) !== print);
    return (
      hasMoved || (repeatsFailures && last?.message !== undefined) || last?.basis !== basisOf(deployment, step, check)
    );
  });
}

/** With `warnings`, a check of rows has been met. */
type Made = TableCheckResult & { readonly warnings?: ReadonlyMap<Entry, string> };

function make(
  { deployment, routines, watched: seen }: LiveSnapshot,
  step: Step,
  check: StepCheck,
  signal: AbortSignal,
): Promise<Made> {
  const { pipeline, warehouse, store } = deployment;
  return warehouse.use({ write: false, signal }, async (connection) => {
    const ledger = await store.refresh(connection);
    const result = { check: checkId(check), basis: basisOf(deployment, step, check) };
    try {
      await connection.setZone(step.grid.zone.name);
      if (check.scope === "table") {
        const reader = { ...readerFor(step, check), reads: check.reads };
        const target = { pipeline, step: reader, id: step.id, routines };
        const names = await watchedByChecks(connection, ledger, target, [check], [ALL_TIME]);
        for (const name of names) seen.set(name, await fingerprintOfWatched(connection, name));
        const watched =
          names.length === 0 ? undefined : Object.fromEntries(names.map((name) => [name, seen.get(name) ?? ""]));
        await connection.setZone(step.grid.zone.name);
        // If it does find rows, or fails on a part of them, it is made on the whole for its message.
        const isMet =
          watched === undefined &&
          (await isStillMet(connection, ledger, { pipeline, step, id: step.id }, check).catch(() => false));
        if (isMet) return result;
        const relations = new Relations(connection, ledger, target);
        return { ...result, watched, message: await rowsFoundBy(connection, relations.render(check, ALL_TIME)) };
      }
      const found = await checkLoadedRows(connection, ledger, { pipeline, step, id: step.id }, check);
      const [first] = found;
      if (first === undefined || check.isWarning) return { ...result, warnings: found };
      const where = isWhole(step) ? "" : ` of ${nameOf(first[0], step.grid.zone)}`;
      return { ...result, message: `was made on the loaded rows${where}, and ${first[1]}` };
    } catch (error) {
      if (signal.aborted || asFatal(error) instanceof FatalError) throw error;
      return { ...result, message: NOT_MADE + describeFault(error).replace(/\.$/, "") };
    }
  });
}

/** Makes a step's checks that are due, and records how they came out. Gives those that it made. */
export async function makeTableChecks(
  snapshot: LiveSnapshot,
  step: Step,
  repeatsFailures: boolean,
  signal: AbortSignal,
): Promise<StepCheck[]> {
  const { deployment, ledger } = snapshot;
  const due = tableChecksDue(snapshot, step, repeatsFailures);
  const isLeftOver = ledger.record(step.id)?.checking !== undefined && checksOfScope(step, "table").length === 0;
  if (due.length === 0 && !isLeftOver) return due;
  const made = new Map<StepCheck, Made | undefined>();
  for (const check of closingChecks(ledger, step))
    made.set(
      check,
      due.includes(check) ? await make(snapshot, step, check, signal) : lastResultOf(ledger, step, check),
    );
  const results = [...made.values()].flatMap((result) => (result === undefined || result.warnings ? [] : result));
  const note = tableChecksNote(step.id);
  const record = async (transaction: Transaction, connection: Connection): Promise<void> => {
    const isMet = (check: StepCheck): boolean => {
      const { message, watched, basis } = made.get(check) ?? {};
      // Another command may have written since it was made.
      return message === undefined && watched === undefined && basis === basisOf(deployment, step, check);
    };
    await trackChecks(
      connection,
      transaction,
      { pipeline: deployment.pipeline, step, id: step.id },
      checksOfScope(step, "table").filter(isMet),
    );
    for (const [check, result] of made) if (result?.warnings) recordMet(transaction, step, check, result.warnings);
    transaction.setNote(note, results);
  };
  if (isLeftOver || results.length < made.size || JSON.stringify(results) !== JSON.stringify(ledger.note(note)))
    await transact(deployment, record, signal);
  return due;
}
