import { LedgerCache } from "../ledger/cache.ts";
import { LedgerStore } from "../ledger/store.ts";
import type { Transaction } from "../ledger/transaction.ts";
import { withAncestors } from "../project/graph.ts";
import type { Pipeline } from "../project/step.ts";
import type { Connection, Warehouse } from "../warehouses/warehouse.ts";
import { shutOut } from "./shut-out.ts";

/** One pipeline on one warehouse. */
export interface Deployment {
  readonly pipeline: Pipeline;
  readonly warehouse: Warehouse;
  readonly store: LedgerStore;
  readonly clock: () => number;
}

/** Pipelines that go through one handle on the warehouse may share a `cache`. */
export function deploy(
  pipeline: Pipeline,
  warehouse: Warehouse,
  clock: () => number,
  cache: LedgerCache = new LedgerCache(),
): Deployment {
  const own = [...pipeline.steps.values()];
  const checked = own.flatMap(({ checks }) =>
    checks.flatMap(({ reads }) => reads.flatMap(({ from }) => pipeline.graph.get(from) ?? [])),
  );
  return {
    pipeline,
    warehouse,
    store: new LedgerStore(pipeline.name, [...withAncestors(pipeline, [...own, ...checked])], cache),
    clock,
  };
}

/** Runs `action` and writes its changes, in one transaction. */
export function transact<T>(
  deployment: Deployment,
  action: (transaction: Transaction, connection: Connection) => Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  return deployment.warehouse.use({ write: true, signal }, (connection) =>
    deployment.store.transact(connection, async (transaction) => {
      const result = await action(transaction, connection);
      await shutOut(connection, transaction, deployment.pipeline);
      return result;
    }),
  );
}
