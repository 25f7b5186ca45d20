import { present } from "../errors.ts";
import { rebuiltCause } from "../ledger/causes.ts";
import type { LedgerEdit } from "../ledger/edit.ts";
import type { ColumnPlace, StepRecord } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import { markEach } from "../reads/marks.ts";
import { subscribersOf } from "../reads/subscribers.ts";
import { type Column, columnNamed } from "../sql/columns.ts";
import { FOREVER_MS } from "../time/interval.ts";

export function inSameOrder(a: readonly Column[], b: readonly Column[]): boolean {
  return a.length === b.length && a.every(({ name }, at) => name.toLowerCase() === b[at]?.name.toLowerCase());
}

/** Reopens all that takes rows from a table whose columns have moved. */
export function markRowReaders(edit: LedgerEdit, id: StepId): void {
  const readers = subscribersOf(edit.ledger, id).filter(({ read }) => read.isIndirect !== true && !read.isOwnPast);
  for (const subscriber of readers) edit.mark(markEach(subscriber, () => [rebuiltCause(id.name)]));
}

/** A table gains columns at its end, but readers must see them in the step's own order: a UNION goes by position. */
export function inOrderOf(
  edit: LedgerEdit,
  id: StepId,
  before: StepRecord,
  made: StepRecord,
  wanted: readonly Column[],
): StepRecord {
  const columns = wanted.map((column) => columnNamed(made.columns ?? [], column.name) ?? column);
  if (columns.length !== made.columns?.length) return made;
  const old = before.columns ?? [];
  if (
    !inSameOrder(
      columns.filter(({ name }) => columnNamed(old, name)),
      old,
    )
  )
    markRowReaders(edit, id);
  return { ...made, columns };
}

/** Columns that only files declare go in the order of the earliest file to have each, whichever was loaded first. */
export function placeColumns(edit: LedgerEdit, id: StepId, seen: ReadonlyMap<string, ColumnPlace>): void {
  const record = present(edit.record(id), "the step's record");
  const places = new Map(record.places);
  for (const [name, place] of seen) if (place[0] <= (places.get(name)?.[0] ?? place[0])) places.set(name, place);
  if (JSON.stringify([...places]) === JSON.stringify(record.places ?? [])) return;
  const placeOf = ({ name }: Column): ColumnPlace => places.get(name.toLowerCase()) ?? [FOREVER_MS, 0];
  const wanted = (record.columns ?? []).toSorted(
    (a, b) => placeOf(a)[0] - placeOf(b)[0] || placeOf(a)[1] - placeOf(b)[1],
  );
  edit.records.set(id, inOrderOf(edit, id, record, { ...record, places: [...places] }, wanted));
}
