import { failure } from "../errors.ts";
import type { Transaction } from "../ledger/transaction.ts";
import { isWhole, type Step } from "../project/step.ts";
import type { Column } from "../sql/column.ts";
import { columnConflict, columnNamed, uniteColumns } from "../sql/columns.ts";
import { suggest } from "../text.ts";
import { hasLayouts, placeLayout } from "./layouts.ts";
import type { NewRows } from "./placement.ts";

function checkKey({ keying }: Step, columns: readonly Column[]): void {
  const absent = [...(keying?.columns ?? []), ...(keying?.keep ?? []).map(({ column }) => column)].find(
    (name) => !columnNamed(columns, name),
  );
  if (absent === undefined) return;
  const hint = suggest(
    absent,
    columns.map(({ name }) => name),
  );
  throw failure("no_column", `The key or \`keep\` names "${absent}", which the SQL does not select.`, hint);
}

/** The columns that the table must have to take the rows. Absent if it has none yet, and there are no rows to give it any. */
export function columnsFor(
  transaction: Transaction,
  { step, id, intervals, filled = intervals, rows }: NewRows,
): readonly Column[] | undefined {
  const table = transaction.record(id)?.columns;
  if (hasLayouts(step)) return placeLayout(transaction, { step, id }, intervals, rows?.columns, filled);
  if (rows === undefined) return table;
  checkKey(step, rows.columns);
  if (table === undefined || isWhole(step)) return rows.columns;
  const isFile = step.reading !== undefined;
  // An earlier definition knows nothing of the columns that later ones added.
  const dropped = isFile || step.isEarlier ? [] : table.filter(({ name }) => !columnNamed(rows.columns, name));
  const conflict = columnConflict(dropped, rows.columns) ?? columnConflict(table, rows.columns, true);
  const fault = (): Error =>
    failure(
      "type_conflict",
      `These rows cannot live beside those in the table: ${conflict}.`,
      isFile
        ? "Declare its type in `columns`, and run with --apply-changes."
        : `Give it one type with a cast, or run with --rebuild ${step.name}.`,
    );
  if (conflict !== undefined) throw fault();
  return uniteColumns([table, rows.columns], fault);
}
