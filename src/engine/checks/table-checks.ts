// Checks with `scope: "table"`. The ledger keeps what each one read, so a command that dies before them owes them to the next.

import { FatalError } from "../../errors.ts";
import { asFatal, describeFault } from "../../faults.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { jsonNote, type Note } from "../../ledger/notes.ts";
import type { StepId } from "../../ledger/step-id.ts";
import { stepWithId } from "../../project/graph.ts";
import { checksOfScope, isView, readerFor, type Step, type StepCheck } from "../../project/step.ts";
import { type Deployment, transact } from "../../tables/deployment.ts";
import { checkId, rowsFoundBy } from "../../tables/select/checks.ts";
import { Relations } from "../../tables/select/relations.ts";
import { shortHash } from "../../text.ts";
import { ALL_TIME } from "../../time/interval.ts";

/** How a check of a whole table last came out. */
export interface TableCheckResult {
  /** As in `CheckResult`. */
  readonly check: string;
  /** A hash of the state of all that it read. */
  readonly basis: string;
  /** Absent if it passed. */
  readonly message?: string | undefined;
}

export function tableChecksNote(id: StepId): Note<readonly TableCheckResult[]> {
  return jsonNote(`checks ${id.name}`);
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
  return shortHash(JSON.stringify([check.variants.map(({ sql }) => sql), tables]));
}

export function lastResultOf(ledger: Ledger, step: Step, check: StepCheck): TableCheckResult | undefined {
  return ledger.note(tableChecksNote(step.id))?.find((result) => result.check === checkId(check));
}

/** The checks whose tables have changed since they were made. `repeatsFailures` adds those that failed then. */
export function tableChecksDue(deployment: Deployment, step: Step, repeatsFailures: boolean): StepCheck[] {
  const { ledger } = deployment.store;
  if (!ledger.hasWork(step.id)) return [];
  return checksOfScope(step, "table").filter((check) => {
    const last = lastResultOf(ledger, step, check);
    return (repeatsFailures && last?.message !== undefined) || last?.basis !== basisOf(deployment, step, check);
  });
}

function make(deployment: Deployment, step: Step, check: StepCheck, signal: AbortSignal): Promise<TableCheckResult> {
  const { pipeline, warehouse, store } = deployment;
  return warehouse.use({ write: false, signal }, async (connection) => {
    const ledger = await store.refresh(connection);
    const basis = basisOf(deployment, step, check);
    const reader = { ...readerFor(step, check), reads: check.reads };
    const relations = new Relations(connection, ledger, { pipeline, step: reader, id: step.id });
    try {
      await connection.setZone(step.grid.zone.name);
      return {
        check: checkId(check),
        basis,
        message: await rowsFoundBy(connection, relations.render(check, ALL_TIME)),
      };
    } catch (error) {
      if (signal.aborted || asFatal(error) instanceof FatalError) throw error;
      return { check: checkId(check), basis, message: `could not be made: ${describeFault(error).replace(/\.$/, "")}` };
    }
  });
}

/** Makes a step's checks that are due, and records how they came out. Gives those that it made. */
export async function makeTableChecks(
  deployment: Deployment,
  step: Step,
  repeatsFailures: boolean,
  signal: AbortSignal,
): Promise<StepCheck[]> {
  const { ledger } = deployment.store;
  const due = tableChecksDue(deployment, step, repeatsFailures);
  if (due.length === 0) return due;
  const results: TableCheckResult[] = [];
  for (const check of checksOfScope(step, "table")) {
    const result = due.includes(check)
      ? await make(deployment, step, check, signal)
      : lastResultOf(ledger, step, check);
    if (result !== undefined) results.push(result);
  }
  const note = tableChecksNote(step.id);
  if (JSON.stringify(results) !== JSON.stringify(ledger.note(note)))
    await transact(deployment, async (transaction) => transaction.setNote(note, results), signal);
  return due;
}
