import type { Connection } from "../../engines/warehouse.ts";
import { FatalError, refusal } from "../../errors.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { StepRecord } from "../../ledger/records.ts";
import type { StepId } from "../../ledger/step-id.ts";
import { conflictOf, declaredColumnsOf, shapeOf } from "../../plan/edits.ts";
import { hasTable, intervalAt, isWhole, type Pipeline, type Step } from "../../project/step.ts";
import { type Column, columnConflict } from "../../sql/columns.ts";
import { catalogName, tablesOf } from "../../tables/names.ts";
import { shortHash } from "../../text.ts";

export type Catalog = ReadonlyMap<string, readonly Column[]>;

/** How a step's definition stands to its table. */
export interface Inspection {
  /** Why the table must be built afresh. */
  readonly conflict: string | undefined;
  readonly isIntact: boolean;
  /** The columns that it would write now, where they are known. */
  readonly columns: readonly Column[] | undefined;
  readonly basis: string | undefined;
}

/** Daybook never writes to a table that it did not create for that step. */
export function refuseForeignTables(connection: Connection, catalog: Catalog, ledger: Ledger, step: Step): void {
  if (!hasTable(step)) return;
  const own = new Set<string>();
  const record = ledger.records.get(step.id);
  const stored = record && tablesOf(connection, step.id, record.shape);
  if (stored && record.columns) own.add(catalogName(stored.main));
  if (stored && record.hasRejects) own.add(catalogName(stored.rejects));
  const tables = tablesOf(connection, step.id, shapeOf(step));
  for (const name of [tables.main, ...(step.reading?.rejects ? [tables.rejects] : [])].map(catalogName)) {
    if (!catalog.has(name) || own.has(name)) continue;
    throw refusal(
      "foreign_table",
      `The table ${name} exists, and was not made by the step "${step.name}" of "${step.pipeline.name}", so Daybook will not write to it.`,
      "Rename the step, or give the pipeline a `schema` or a --warehouse of its own.",
    );
  }
}

/** What was done to a step's tables by hand, as far as their columns show. */
export function damageTo(connection: Connection, catalog: Catalog, id: StepId, record: StepRecord): string | undefined {
  if (record.columns === undefined) return undefined;
  const { main, others, rejects } = tablesOf(connection, id, record.shape);
  if (record.hasRejects && !catalog.has(catalogName(rejects))) return "its table of rejects was dropped by hand";
  for (const table of [main, others]) {
    if (table === undefined) continue;
    const columns = catalog.get(catalogName(table));
    if (columns === undefined) return "its table was dropped by hand";
    const change = columnConflict(record.columns, columns);
    if (change !== undefined) return `${change} by hand`;
  }
  return undefined;
}

/** A model's columns, from running its SQL for no rows. A fault here is left for its run to report. */
async function modelColumns(
  connection: Connection,
  pipeline: Pipeline,
  ledger: Ledger,
  step: Step,
): Promise<readonly Column[] | undefined> {
  const [{ stageSelects }, { Relations, sqlOf }] = await Promise.all([
    import("../../kinds/select/run-sql.ts"),
    import("../../kinds/select/relations.ts"),
  ]);
  try {
    const interval = intervalAt(step, 0);
    const sql = new Relations(connection, ledger, { pipeline, step, id: step.id }).render(sqlOf(step), interval, {
      isIncremental: false,
    });
    return (await stageSelects(connection, [[interval, sql]], " where false")).columns;
  } catch (error) {
    if (error instanceof FatalError) throw error;
    return undefined;
  }
}

export function basisOf(ledger: Ledger, step: Step): string {
  return shortHash(
    JSON.stringify([
      step.definition,
      step.reads.map((read) => !read.isOwnPast && ledger.records.get(read.from)?.columns),
    ]),
  );
}

export async function inspect(
  connection: Connection,
  catalog: Catalog,
  pipeline: Pipeline,
  ledger: Ledger,
  step: Step,
): Promise<Inspection> {
  const record = ledger.records.get(step.id);
  const damage = record && damageTo(connection, catalog, step.id, record);
  const found = { conflict: damage ?? conflictOf(step, ledger), isIntact: damage === undefined };
  if (step.reading !== undefined || !hasTable(step))
    return { ...found, columns: isWhole(step) ? undefined : declaredColumnsOf(step), basis: undefined };
  const basis = basisOf(ledger, step);
  if (found.conflict !== undefined || record?.columns === undefined || record.basis === basis)
    return { ...found, columns: undefined, basis };
  const columns = await modelColumns(connection, pipeline, ledger, step);
  return {
    ...found,
    conflict: columns && columnConflict(record.columns, columns),
    columns: isWhole(step) ? undefined : columns,
    basis: columns && basis,
  };
}
