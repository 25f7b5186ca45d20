// A sealed interval's rows come from where they were saved, and not from its SQL.

import { groupBy } from "../collections.ts";
import { failure, present } from "../errors.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Transaction } from "../ledger/transaction.ts";
import { withoutErased } from "../lifecycle/erased-rows.ts";
import type { LifecycleRecord } from "../lifecycle/record.ts";
import { stageSealed } from "../lifecycle/sealed-rows.ts";
import type { Seal } from "../plan/fates.ts";
import { raiseDoubt } from "../project/doubts.ts";
import { rowReads, type Step } from "../project/step.ts";
import type { Column } from "../sql/column.ts";
import { columnNamed } from "../sql/columns.ts";
import { quoteName } from "../sql/text.ts";
import { holdsType } from "../sql/types.ts";
import { hasRows } from "../tables/queries.ts";
import { Relations } from "../tables/select/relations.ts";
import { ownSelect } from "../tables/select/remote.ts";
import { aligned, type StagedRows, stageSelects } from "../tables/staged.ts";
import type { TaskContext } from "../tables/task-context.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { writeRows } from "./rows.ts";
import type { Outcome } from "./writer.ts";

/** Those of its table, or else of its SQL. Absent if nothing that it reads has been loaded, as when all has expired. */
async function columnsNow(
  connection: Connection,
  ledger: Ledger,
  task: TaskContext,
): Promise<readonly Column[] | undefined> {
  const { step, id } = task;
  const known = ledger.record(id)?.columns;
  if (known !== undefined || rowReads(step).some(({ from }) => ledger.record(from)?.columns === undefined))
    return known;
  const interval = step.grid.at(0);
  const sql = await ownSelect(connection, new Relations(connection, ledger, task), step, interval, {
    isIncremental: false,
    needsNoRows: true,
  });
  return (await stageSelects(connection, [[interval, sql]], "no rows")).columns;
}

/** The rows under the columns that the step has now. One that has been added is NULL in them. */
async function fitted(
  connection: Connection,
  step: Step,
  rows: StagedRows,
  columns: readonly Column[],
): Promise<StagedRows> {
  const { typeSql } = connection.dialect;
  const gone = rows.columns.find(({ name }) => !columnNamed(columns, name));
  const added = columns.find(({ name }) => !columnNamed(rows.columns, name));
  if (gone !== undefined && added !== undefined && rows.count !== 0)
    raiseDoubt(
      step.options.silence,
      "sealed-columns",
      `It is sealed with the column "${gone.name}", and its SQL now has "${added.name}", which would be NULL there.`,
      "Keep the old name here, and rename it in a view. If they are different columns",
    );
  for (const { name, type } of rows.columns) {
    const wanted = columnNamed(columns, name)?.type ?? type;
    const isChanged = `cast(cast(${quoteName(name)} as ${typeSql(wanted)}) as ${typeSql(type)}) <> ${quoteName(name)}`;
    if (!holdsType(wanted, type) && (await hasRows(connection, `select 1 from ${rows.relation} r where ${isChanged}`)))
      throw failure(
        "type_conflict",
        `It is sealed with the column "${name}" as ${type}, and ${wanted} cannot hold its values.`,
        "Cast the column to a type that holds both.",
      );
  }
  return { ...rows, columns, relation: `(${aligned(connection, rows, columns)})` };
}

/** Puts the saved rows of some intervals in the table. Gives each one's outcome, by its start. */
export async function loadSealed(
  task: TaskContext,
  connection: Connection,
  transaction: Transaction,
  record: LifecycleRecord,
  seals: readonly Seal[],
): Promise<Map<number, Outcome>> {
  const { step, id } = task;
  const outcomes = new Map<number, Outcome>();
  for (const [layout, intervals] of groupBy(seals, (seal) => seal.layout)) {
    const saved = present(record.fateOf(step)?.layouts?.[layout], "the seal's columns");
    const columns = saved.columns.length === 0 ? undefined : await columnsNow(connection, transaction, task);
    const staged = saved.columns.length === 0 ? undefined : await stageSealed(connection, record, intervals, saved);
    const rows =
      staged &&
      (await withoutErased(connection, step, await fitted(connection, step, staged, columns ?? staged.columns)));
    const dumps =
      step.keying?.isSnapshot &&
      new Set(intervals.filter((seal) => seal.rows > 0 || seal.isEmptyDump).map(({ startMs }) => startMs));
    const { checksums } = await writeRows(connection, transaction, {
      step,
      id,
      intervals,
      rows,
      dumps,
      allowLoss: true,
    });
    for (const { startMs, id: seal, isVacant } of intervals)
      outcomes.set(startMs, {
        rows: 0,
        ...checksums.get(startMs),
        ...rows?.erased?.get(startMs),
        isEmptyDump: (dumps?.has(startMs) && !checksums.has(startMs)) || undefined,
        isVacant,
        seal,
        drift: "uncounted",
      });
  }
  return outcomes;
}
