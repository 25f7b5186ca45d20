import type { Pipeline } from "../pipeline/model.ts";
import type { LedgerEdit } from "../warehouse/ledger-store.ts";
import { LedgerStore } from "../warehouse/ledger-store.ts";
import type { Connection, Warehouse } from "../warehouse/warehouse.ts";

/** One pipeline on one warehouse. */
export interface Engine {
  readonly pipeline: Pipeline;
  readonly warehouse: Warehouse;
  readonly store: LedgerStore;
  readonly clock: () => number;
}

export function engineOn(pipeline: Pipeline, warehouse: Warehouse, clock: () => number): Engine {
  return { pipeline, warehouse, store: new LedgerStore(pipeline.name), clock };
}

/** Runs `action` and writes its edits, in one transaction. */
export function editLedger<T>(
  engine: Engine,
  action: (edit: LedgerEdit, connection: Connection) => Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  return engine.warehouse.use({ write: true, signal }, (connection) =>
    engine.store.transact(connection, (edit) => action(edit, connection)),
  );
}
