import { rebuiltCause } from "../ledger/causes.ts";
import type { StepId } from "../ledger/step-id.ts";
import type { Transaction } from "../ledger/transaction.ts";
import type { Column } from "../sql/column.ts";
import { columnNamed, sameColumns } from "../sql/columns.ts";
import { wordsIn } from "../sql/facts.ts";
import { quoteName } from "../sql/text.ts";
import { markEach } from "./marks.ts";
import { subscribersOf } from "./subscribers.ts";

/** The columns that `after` adds, if that is all that has changed. */
function onlyAdded(before: readonly Column[], after: readonly Column[]): Column[] | undefined {
  const kept = after.filter(({ name }) => columnNamed(before, name) !== undefined);
  return sameColumns(kept, before) ? after.filter((column) => !kept.includes(column)) : undefined;
}

/**
 * The columns that a step can see are an input too. This reopens the readers whose result could differ now that a table's
 * columns have changed. An export is not written again for that alone, unless the columns in it have changed places or letter case.
 */
export function markColumnReaders(
  transaction: Transaction,
  id: StepId,
  before: readonly Column[],
  after: readonly Column[],
): void {
  const added = onlyAdded(before, after);
  if (added?.length === 0) return;
  const namesIn = (list: readonly Column[], other: readonly Column[]): string =>
    list.flatMap(({ name }) => (columnNamed(other, name) ? name : [])).join();
  const hasMoved = namesIn(before, after) !== namesIn(after, before);
  for (const subscriber of subscribersOf(transaction, id)) {
    const {
      read,
      subscription: { words },
    } = subscriber;
    const holds = transaction.record(subscriber.id)?.shape.holds;
    if (read.isIndirect || read.isOwnPast || (holds === "nothing" && !hasMoved)) continue;
    const isNamed = ({ name }: Column): boolean => [...wordsIn(quoteName(name))].every((word) => words?.includes(word));
    // A whole table takes its columns from its result, so it must run to gain one.
    if (holds === "intervals" && words !== undefined && added !== undefined && !added.some(isNamed)) continue;
    transaction.mark(
      markEach(subscriber, () => [{ ...rebuiltCause(id.name), pipeline: read.pipeline, kind: "columns" }]),
    );
  }
}
