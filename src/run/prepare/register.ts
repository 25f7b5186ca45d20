import type { Connection } from "../../engines/warehouse.ts";
import { type Entry, holdsWork, rebuildKey, type StepRecord } from "../../ledger/records.ts";
import type { LedgerEdit } from "../../ledger/store.ts";
import { declaredColumnsOf, offGrid, shapeOf } from "../../plan/edits.ts";
import { isWhole, type Step } from "../../project/step.ts";
import { inOrderOf, inSameOrder } from "../../tables/column-order.ts";
import { editLedger } from "../../tables/deployment.ts";
import { dropTables, ensureTables, tablesOf } from "../../tables/names.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";

/** Drops the tables filed under `key`, and forgets them. */
export async function discard(connection: Connection, edit: LedgerEdit, pipeline: string, key: string): Promise<void> {
  const record = edit.record(key);
  if (record === undefined) return;
  await dropTables(connection, tablesOf(connection, pipeline, key, record.shape), record);
  edit.forget(key);
}

/** The record with this definition's reads in it, less those of definitions that nothing was built by. */
function subscribed(snapshot: LiveSnapshot, step: Step, key: string, record: StepRecord | undefined): StepRecord {
  const own = { zone: step.grid.zone.name, reads: step.isHighWaterMark ? [] : step.reads };
  const basis = (key === step.name ? snapshot.inspectionOf(step).basis : undefined) ?? record?.basis;
  if (record !== undefined && JSON.stringify(record.subscriptions[step.definition]) === JSON.stringify(own)) {
    return basis === record.basis ? record : { ...record, basis };
  }
  const inUse = new Set([...snapshot.ledger.entriesOf(key).values()].map((entry) => entry.built?.definition));
  const kept = Object.entries(record?.subscriptions ?? {}).filter(([definition]) => inUse.has(definition));
  return {
    shape: shapeOf(snapshot.pipeline, step),
    ...record,
    basis,
    subscriptions: { ...Object.fromEntries(kept), [step.definition]: own },
  };
}

/** Brings the step's record and tables in line with its definition, before any of its work. Usually there is nothing to do. */
export async function register(snapshot: LiveSnapshot, step: Step, signal: AbortSignal | undefined): Promise<void> {
  const { pipeline, deployment } = snapshot;
  const key = snapshot.planner().keyOf(step);
  const isRebuild = key !== step.name;
  const inspection = snapshot.inspectionOf(step);
  const columns = isRebuild ? (isWhole(step) ? undefined : declaredColumnsOf(step)) : inspection.columns;
  const startsAfresh = (): boolean => !isRebuild && inspection.conflict !== undefined && !snapshot.ledger.hasWork(key);
  const hasDeadRebuild = (): boolean =>
    snapshot.ledger.records.has(rebuildKey(step.name)) && !snapshot.isRebuildUnderWay(step);
  const leftovers = (): Entry[] => offGrid(step, snapshot.ledger, key).filter((entry) => !holdsWork(entry));

  const known = snapshot.ledger.records.get(key);
  const lacksColumns = columns !== undefined && !inSameOrder(columns, known?.columns ?? []);
  const lacksRejects = columns !== undefined && step.reading?.rejects === true && known?.hasRejects === undefined;
  const isSettled = subscribed(snapshot, step, key, known) === known && !lacksColumns && !lacksRejects;
  if (isSettled && !startsAfresh() && !hasDeadRebuild() && leftovers().length === 0) return;

  await editLedger(
    deployment,
    async (edit, connection) => {
      if (hasDeadRebuild()) await discard(connection, edit, pipeline.name, rebuildKey(step.name));
      const old = edit.record(key);
      if (old !== undefined && startsAfresh()) {
        await dropTables(connection, tablesOf(connection, pipeline.name, key, old.shape), old);
        edit.records.set(key, null);
      }
      for (const { startMs } of leftovers()) edit.remove(key, startMs);
      const record = subscribed(snapshot, step, key, edit.record(key));
      const needs = columns && { columns, key: step.keying?.columns ?? [], rejects: step.reading?.rejects === true };
      const made =
        needs &&
        (await ensureTables(connection, tablesOf(connection, pipeline.name, key, record.shape), record, needs));
      edit.records.set(key, made ? inOrderOf(edit, step.name, record, made, needs.columns) : record);
    },
    signal,
  );
}
