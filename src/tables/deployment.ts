import type { LedgerEdit } from "../ledger/edit.ts";
import { LedgerStore } from "../ledger/store.ts";
import { withAncestors } from "../project/graph.ts";
import type { Pipeline } from "../project/step.ts";
import type { Connection, Warehouse } from "../warehouses/warehouse.ts";

/** One pipeline on one warehouse. */
export interface Deployment {
  readonly pipeline: Pipeline;
  readonly warehouse: Warehouse;
  readonly store: LedgerStore;
  readonly clock: () => number;
}

export function deploy(pipeline: Pipeline, warehouse: Warehouse, clock: () => number): Deployment {
  const own = [...pipeline.steps.values()];
  const checked = own.flatMap(({ checks }) =>
    checks.flatMap(({ reads }) => reads.flatMap(({ from }) => pipeline.graph.get(from) ?? [])),
  );
  return {
    pipeline,
    warehouse,
    store: new LedgerStore(pipeline.name, [...withAncestors(pipeline, [...own, ...checked])]),
    clock,
  };
}

/** Runs `action` and writes its edits, in one transaction. */
export function editLedger<T>(
  deployment: Deployment,
  action: (edit: LedgerEdit, connection: Connection) => Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  return deployment.warehouse.use({ write: true, signal }, (connection) =>
    deployment.store.transact(connection, (edit) => action(edit, connection)),
  );
}
