// A step's own `grants` shuts out the other roles that its pipeline names, which default privileges may let into each new table.

import { groupBy } from "../collections.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { StepId } from "../ledger/step-id.ts";
import type { Transaction } from "../ledger/transaction.ts";
import type { SchemaOptions } from "../project/options.ts";
import type { Pipeline, Step } from "../project/step.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { designsOf } from "./ddl.ts";

/** With no step, those of the pipeline. */
export function rolesOf(pipeline: Pipeline, step: Step | undefined): string[] {
  const { grants = pipeline.spec.grants } = (step?.options ?? {}) as SchemaOptions;
  return [...new Set((grants?.select ?? []).map((role) => (role.toLowerCase() === "public" ? "public" : role)))];
}

export function rolesNamedIn(pipeline: Pipeline): string[] {
  return [...new Set([undefined, ...pipeline.steps.values()].flatMap((step) => rolesOf(pipeline, step)))];
}

/** The statements that do it for the tables of some steps, and for each other table that holds their rows. */
export async function shuttingOut(
  connection: Connection,
  ledger: Ledger,
  pipeline: Pipeline,
  ids: Iterable<StepId>,
): Promise<string[]> {
  const all = rolesNamedIn(pipeline);
  const wanted = (all.length === 0 ? [] : [...ids]).flatMap((id) => {
    const [step, record] = [pipeline.graph.get(id.live), ledger.record(id)];
    if (id.pipeline !== pipeline.name || step === undefined || record === undefined) return [];
    if ((step.options as SchemaOptions).grants === undefined) return [];
    const formerGrantees = all.filter((role) => !rolesOf(pipeline, step).includes(role));
    if (formerGrantees.length === 0 || record.shape.isBorrowed || record.shape.table !== undefined) return [];
    const tables = Object.values(designsOf(connection, id, record)).flatMap((design) => design?.table ?? []);
    return [...tables, `${connection.ledgerSchema}.samples`].map((table) => ({ table, formerGrantees }));
  });
  const byTable = [...groupBy(wanted, ({ table }) => table)].map(([table, same]) => ({
    table,
    grantees: [],
    formerGrantees: [...new Set(same.flatMap(({ formerGrantees }) => formerGrantees))],
  }));
  return wanted.length === 0 ? [] : [...(await connection.catalog.accessChanges(byTable)).values()].flat();
}

/** Before a commit that may have made tables. */
export async function shutOut(connection: Connection, transaction: Transaction, pipeline: Pipeline): Promise<void> {
  for (const statement of await shuttingOut(connection, transaction, pipeline, transaction.changed.records.keys()))
    await connection.run(statement);
}
