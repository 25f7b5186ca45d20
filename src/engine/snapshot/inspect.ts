import { FatalError } from "../../errors.ts";
import { shortHash } from "../../hash.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { conflictOf, declaredColumnsOf } from "../../plan/edits.ts";
import { hasInput, hasTable, intervalAt, isView, isWhole, type Pipeline, type Step } from "../../project/step.ts";
import type { Column } from "../../sql/column.ts";
import { columnConflict } from "../../sql/columns.ts";
import { damageTo, EMPTIED } from "../../tables/damage.ts";
import { Relations } from "../../tables/select/relations.ts";
import { ownSelect } from "../../tables/select/remote.ts";
import { stageSelects } from "../../tables/staged.ts";
import type { Connection, TableList } from "../../warehouses/warehouse.ts";
import { layoutPer } from "../../writers/per/layout.ts";

/** How a step's definition stands to its table. */
export interface Inspection {
  /** Why the table must be built afresh. */
  readonly conflict: string | undefined;
  readonly isIntact: boolean;
  /** The columns that it would write now, where they are known. */
  readonly columns: readonly Column[] | undefined;
  readonly basis: string | undefined;
  /** For a model whose rebuild has begun: the columns that its SQL gives now. */
  readonly rebuiltColumns?: readonly Column[] | undefined;
}

/** A model's columns, from running its SQL for no rows. A fault here is left for its run to report. */
async function modelColumns(
  connection: Connection,
  pipeline: Pipeline,
  ledger: Ledger,
  step: Step,
): Promise<readonly Column[] | undefined> {
  try {
    const interval = intervalAt(step, 0);
    const relations = new Relations(connection, ledger, { pipeline, step, id: step.id });
    if (step.per !== undefined) return (await layoutPer(connection, relations, step)).columns;
    const sql = await ownSelect(connection, relations, step, interval, { isIncremental: false, needsNoRows: true });
    return (await stageSelects(connection, [[interval, sql]], "no rows")).columns;
  } catch (error) {
    if (error instanceof FatalError) throw error;
    return undefined;
  }
}

/** The columns that a rebuild would give the step's table, where they can be known beforehand. */
export async function columnsOfRebuild(
  connection: Connection,
  pipeline: Pipeline,
  ledger: Ledger,
  step: Step,
): Promise<readonly Column[] | undefined> {
  return hasInput(step) || !hasTable(step) ? declaredColumnsOf(step) : modelColumns(connection, pipeline, ledger, step);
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
  catalog: TableList,
  pipeline: Pipeline,
  ledger: Ledger,
  step: Step,
  isEmptied: boolean,
): Promise<Inspection> {
  const record = ledger.records.get(step.id);
  const damage = isEmptied ? EMPTIED : record && (await damageTo(connection, catalog, step.id, record));
  const found = { conflict: damage ?? conflictOf(step, ledger), isIntact: damage === undefined };
  if (hasInput(step) || !hasTable(step) || isView(step))
    return { ...found, columns: isWhole(step) ? undefined : declaredColumnsOf(step), basis: undefined };
  const basis = basisOf(ledger, step);
  const isBegun = !isWhole(step) && ledger.records.get(step.id.rebuild)?.columns !== undefined;
  const rebuiltColumns = isBegun ? await modelColumns(connection, pipeline, ledger, step) : undefined;
  if (found.conflict !== undefined || record?.columns === undefined || record.basis === basis)
    return { ...found, columns: undefined, basis, rebuiltColumns };
  const columns = await modelColumns(connection, pipeline, ledger, step);
  return {
    ...found,
    conflict: columns && columnConflict(record.columns, columns),
    columns: isWhole(step) ? undefined : columns,
    basis: columns && basis,
    rebuiltColumns,
  };
}
