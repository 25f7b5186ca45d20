// The values that a table with `per` owes. They are kept in a table beside it, and written in the upstream's transaction.

import type { StepId } from "../../ledger/step-id.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import { nameList } from "../../sql/clauses.ts";
import type { Column } from "../../sql/column.ts";
import { holdsType } from "../../sql/types.ts";
import { tablesOf } from "../../tables/names.ts";
import { countOf } from "../../tables/queries.ts";
import { OPENING_MS } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";

const CHANGED = "_daybook_changed";

/** While they are worked on, the columns of `per` go by names that a user's SQL cannot reach by mistake. */
export function valueName(at: number): string {
  return `_daybook_value_${at}`;
}

export function valueList(count: number, prefix: string = ""): string {
  return Array.from({ length: count }, (_, at) => prefix + valueName(at)).join(", ");
}

/** Adds the values of a relation, which has them under their working names, to a table of due values. */
export async function addDue(
  connection: Connection,
  due: string,
  per: readonly Column[],
  relation: string,
): Promise<void> {
  const list = per.map(({ type }, at) => `cast(${valueName(at)} as ${connection.dialect.typeSql(type)})`);
  await connection.run(
    `insert into ${due} (${nameList(per)}) select ${list.join(", ")} from ${relation} v except select ${nameList(per)} from ${due}`,
  );
}

/** As `ChangeSet.makeDue`. `changed` selects the values of the upstream's `columns`, under their working names. */
export async function makeDue(
  connection: Connection,
  transaction: Transaction,
  reader: StepId,
  columns: readonly Column[],
  changed: string,
): Promise<number | "none" | "all"> {
  const record = transaction.record(reader);
  const per = record?.per;
  if (
    record === undefined ||
    per === undefined ||
    transaction.entry(reader, OPENING_MS)?.built?.valuesDue === undefined
  )
    return "all";
  if (columns.length !== per.length || !per.every(({ type }, at) => holdsType(type, columns[at]?.type ?? "")))
    return "all";
  if ((await connection.createTemp(CHANGED, `select distinct ${valueList(per.length)} from (${changed}) c`)) === 0)
    return "none";
  const { due } = tablesOf(connection, reader, record.shape);
  await addDue(connection, due, per, CHANGED);
  return countOf(connection, `select 1 from ${due}`);
}
