import { isWhole, type Step } from "../pipeline/model.ts";
import { declaredColumnsOf, offGrid, shapeOf } from "../plan/edits.ts";
import { type Entry, holdsWork, rebuildKey, type StepRecord } from "../plan/ledger.ts";
import { editLedger } from "../steps/engine.ts";
import { inOrderOf, inSameOrder } from "../warehouse/column-order.ts";
import type { LedgerEdit } from "../warehouse/ledger-store.ts";
import { dropTables, ensureTables, tablesOf } from "../warehouse/tables.ts";
import type { Connection } from "../warehouse/warehouse.ts";
import type { Outlook } from "./outlook.ts";

/** Drops the tables filed under `key`, and forgets them. */
export async function discard(connection: Connection, edit: LedgerEdit, pipeline: string, key: string): Promise<void> {
  const record = edit.record(key);
  if (record === undefined) return;
  await dropTables(connection, tablesOf(connection, pipeline, key, record.shape), record);
  edit.forget(key);
}

/** The record with this definition's reads in it, less those of definitions that nothing was built by. */
function subscribed(outlook: Outlook, step: Step, key: string, record: StepRecord | undefined): StepRecord {
  const own = { zone: step.grid.zone.name, reads: step.isHighWaterMark ? [] : step.reads };
  const basis = (key === step.name ? outlook.inspectionOf(step).basis : undefined) ?? record?.basis;
  if (record !== undefined && JSON.stringify(record.subscriptions[step.definition]) === JSON.stringify(own)) {
    return basis === record.basis ? record : { ...record, basis };
  }
  const inUse = new Set([...outlook.ledger.entriesOf(key).values()].map((entry) => entry.built?.definition));
  const kept = Object.entries(record?.subscriptions ?? {}).filter(([definition]) => inUse.has(definition));
  return {
    shape: shapeOf(outlook.pipeline, step),
    ...record,
    basis,
    subscriptions: { ...Object.fromEntries(kept), [step.definition]: own },
  };
}

/** Brings the step's record and tables in line with its definition, before any of its work. Usually there is nothing to do. */
export async function register(outlook: Outlook, step: Step, signal: AbortSignal | undefined): Promise<void> {
  const { pipeline, engine } = outlook;
  const key = outlook.survey().keyOf(step);
  const isRebuild = key !== step.name;
  const inspection = outlook.inspectionOf(step);
  const columns = isRebuild ? (isWhole(step) ? undefined : declaredColumnsOf(step)) : inspection.columns;
  const startsAfresh = (): boolean => !isRebuild && inspection.conflict !== undefined && !outlook.ledger.hasWork(key);
  const hasDeadRebuild = (): boolean =>
    outlook.ledger.records.has(rebuildKey(step.name)) && !outlook.isRebuildUnderWay(step);
  const leftovers = (): Entry[] => offGrid(step, outlook.ledger, key).filter((entry) => !holdsWork(entry));

  const known = outlook.ledger.records.get(key);
  const lacksColumns = columns !== undefined && !inSameOrder(columns, known?.columns ?? []);
  const lacksRejects = columns !== undefined && step.reading?.rejects === true && known?.hasRejects === undefined;
  const isSettled = subscribed(outlook, step, key, known) === known && !lacksColumns && !lacksRejects;
  if (isSettled && !startsAfresh() && !hasDeadRebuild() && leftovers().length === 0) return;

  await editLedger(
    engine,
    async (edit, connection) => {
      if (hasDeadRebuild()) await discard(connection, edit, pipeline.name, rebuildKey(step.name));
      const old = edit.record(key);
      if (old !== undefined && startsAfresh()) {
        await dropTables(connection, tablesOf(connection, pipeline.name, key, old.shape), old);
        edit.records.set(key, null);
      }
      for (const { startMs } of leftovers()) edit.remove(key, startMs);
      const record = subscribed(outlook, step, key, edit.record(key));
      const needs = columns && { columns, key: step.keying?.columns ?? [], rejects: step.reading?.rejects === true };
      const made =
        needs &&
        (await ensureTables(connection, tablesOf(connection, pipeline.name, key, record.shape), record, needs));
      edit.records.set(key, made ? inOrderOf(edit, step.name, record, made, needs.columns) : record);
    },
    signal,
  );
}
