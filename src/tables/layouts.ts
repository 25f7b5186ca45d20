// Where only its files declare a source's columns, the table has just those of the files that are loaded now, in the order
// of the earliest interval to have each. That is what a clean rebuild gives, whatever order they came and went in.

import { failure, present } from "../errors.ts";
import type { LedgerEdit } from "../ledger/edit.ts";
import type { StepId } from "../ledger/step-id.ts";
import { isSource, type Step } from "../project/step.ts";
import type { Column } from "../sql/column.ts";
import { columnNamed, uniteColumns } from "../sql/columns.ts";
import { widen } from "../sql/types.ts";
import { shortHash } from "../text.ts";
import type { Interval } from "../time/interval.ts";

export function hasLayouts(step: Step): boolean {
  return isSource(step) && step.reading?.columns === undefined;
}

export function layoutOf(columns: readonly Column[]): string {
  return shortHash(JSON.stringify(columns)).slice(0, 8);
}

/** Records that `intervals` will have `columns`, or no rows at all, and gives the columns that the table then needs. */
export function placeLayout(
  edit: LedgerEdit,
  id: StepId,
  intervals: readonly Interval[],
  columns: readonly Column[] | undefined,
): readonly Column[] | undefined {
  const record = present(edit.record(id), "the step's record");
  const own = columns && layoutOf(columns);
  const layouts = {
    ...(record.layouts ?? { "": record.columns ?? [] }),
    ...(columns && { [layoutOf(columns)]: columns }),
  };
  if (record.layouts !== undefined && Object.keys(layouts).length === 1) return record.columns;

  const replaced = new Set(intervals.map(({ startMs }) => startMs));
  const uses = [
    ...[...edit.ledger.entriesOf(id).values()].flatMap(({ startMs, built }) =>
      built === undefined || replaced.has(startMs) ? [] : { startMs, layout: built.layout ?? "" },
    ),
    ...(own === undefined ? [] : intervals.map(({ startMs }) => ({ startMs, layout: own }))),
  ].sort((a, b) => a.startMs - b.startMs);
  const inUse = [...new Set(uses.map(({ layout }) => layout))].map(
    (layout) => [layout, layouts[layout] ?? []] as const,
  );
  if (inUse.length === 0) return record.columns;
  const next = Object.fromEntries(inUse);
  if (JSON.stringify(next) !== JSON.stringify(record.layouts)) edit.records.set(id, { ...record, layouts: next });
  return uniteColumns(
    inUse.map(([, list]) => list),
    (same) => {
      const { name, type } = columnNamed(columns ?? [], same[0]?.name ?? "") ?? (same[0] as Column);
      const other = same.find((column) => widen([column.type, type]) === undefined) ?? same[0];
      return failure(
        "type_conflict",
        `These rows cannot live beside those in the table: the column "${name}" changed from ${other?.type} to ${type}.`,
        "Declare its type in `columns`, and run with --apply-changes.",
      );
    },
  );
}
