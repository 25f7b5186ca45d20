// Where only its files declare a source's columns, the table has just those of the files that are loaded now, in the order
// of the earliest interval to have each. That is what a clean rebuild gives, whatever order they came and went in.

import { failure, present } from "../errors.ts";
import { shortHash } from "../hash.ts";
import type { Transaction } from "../ledger/transaction.ts";
import { isSource, type Step } from "../project/step.ts";
import type { Column } from "../sql/column.ts";
import { columnNamed, sameColumns, uniteColumns } from "../sql/columns.ts";
import { widen } from "../sql/types.ts";
import type { Target } from "../tables/names.ts";
import type { Interval } from "../time/interval.ts";

export function hasLayouts(step: Step): boolean {
  return isSource(step) && step.reading?.columns === undefined;
}

/** The layout of an interval that has no file to give it columns. */
export const NO_LAYOUT = "none";

export function layoutOf(columns: readonly Column[]): string {
  return shortHash(JSON.stringify(columns)).slice(0, 8);
}

/** Records that of `intervals`, the `filled` ones will have `columns` and the rest no rows at all, and gives the columns that the table then needs. */
export function placeLayout(
  transaction: Transaction,
  { step, id }: Target,
  intervals: readonly Interval[],
  columns: readonly Column[] | undefined,
  filled: readonly Interval[],
): readonly Column[] | undefined {
  const record = present(transaction.record(id), "the step's record");
  const own = columns && layoutOf(columns);
  const table = record.columns ?? [];
  const layouts = { ...record.layouts, ...(columns && { [layoutOf(columns)]: columns }) };
  const isUsual =
    columns !== undefined && sameColumns(table, columns) && Object.keys(record.layouts ?? {}).join() === own;
  if (isUsual) return table;

  const replaced = new Set(intervals.map(({ startMs }) => startMs));
  const uses = [
    ...transaction
      .entriesOf(id)
      .values()
      .flatMap(({ startMs, built }) =>
        built === undefined || built.layout === NO_LAYOUT || replaced.has(startMs)
          ? []
          : { startMs, layout: built.layout ?? "" },
      ),
    ...(own === undefined ? [] : filled.map(({ startMs }) => ({ startMs, layout: own }))),
  ].sort((a, b) => a.startMs - b.startMs);
  // An interval with no layout, from an older ledger or from declared columns, may need any that the table has.
  const inUse = [...new Set(uses.map(({ layout }) => layout))].map(
    (layout) => [layout, layouts[layout] ?? table] as const,
  );
  if (inUse.length === 0) return record.columns;
  const next = Object.fromEntries(inUse.filter(([layout]) => layout !== ""));
  if (JSON.stringify(next) !== JSON.stringify(record.layouts)) transaction.setRecord(id, { ...record, layouts: next });
  return uniteColumns([...inUse.map(([, list]) => list), step.isEarlier ? table : []], (same) => {
    const { name, type } = columnNamed(columns ?? [], same[0]?.name ?? "") ?? (same[0] as Column);
    const other = same.find((column) => widen([column.type, type]) === undefined) ?? same[0];
    return failure(
      "type_conflict",
      `These rows cannot live beside those in the table: the column "${name}" changed from ${other?.type} to ${type}.`,
      `Declare its type in \`columns\`, and run with ${step.source?.advice?.retype(step.name) ?? "--apply-changes"}.`,
    );
  });
}
