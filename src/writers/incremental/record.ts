// A write records which of its rows changed, in its own transaction, for each reader that can then redo a part.

import { sum } from "../../collections.ts";
import { present } from "../../errors.ts";
import type { Mark } from "../../ledger/causes.ts";
import type { Tracking } from "../../ledger/records.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import type { ChangeSet, Subscriber } from "../../reads/read.ts";
import { sameRead } from "../../reads/registry.ts";
import { nameList } from "../../sql/clauses.ts";
import type { Column } from "../../sql/column.ts";
import { columnNamed } from "../../sql/columns.ts";
import { INTERVAL_COLUMN, quoteName } from "../../sql/text.ts";
import { holdsType } from "../../sql/types.ts";
import { changedColumnsOf, INPUT } from "../../tables/incremental/changes.ts";
import { LARGE } from "../../tables/incremental/tracking.ts";
import { tablesOf } from "../../tables/names.ts";
import { countOf } from "../../tables/queries.ts";
import { OPENING_MS } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { changeOfRows, type Delta, netRows, valueList, valueName } from "../changes.ts";
import { datedMarks, hasColumns, joinedMarks, type Write } from "./intervals.ts";

const CHANGED = "_daybook_changed";

/** Adds the values of a relation, which has them under their working names, to those that are due in a table with `per`. */
export async function addDue(
  connection: Connection,
  due: string,
  per: readonly Column[],
  relation: string,
): Promise<void> {
  const list = per.map(({ type }, at) => `cast(${valueName(at)} as ${connection.dialect.typeSql(type)})`);
  await connection.edit.insert(
    due,
    per,
    `select ${list.join(", ")} from ${relation} v except select ${nameList(per)} from ${due}`,
  );
}

/** How many values are recorded afterwards, or that the write changed nothing. Absent if the whole is due. */
type Recorded = number | "unchanged" | undefined;

/** For `per`, each input's tie is stated, and is to the key itself. So the changed values are the due ones. */
async function recordStated({ connection, transaction, delta }: Write, { id, read }: Subscriber): Promise<Recorded> {
  const { per, shape } = present(transaction.record(id), "the reader's record");
  const columns = (read.per ?? []).flatMap((name) => columnNamed(delta.columns, name) ?? []);
  if (columns.length !== per?.length || !per.every(({ type }, at) => holdsType(type, columns[at]?.type ?? "")))
    return undefined;
  const changed = netRows(
    connection,
    delta,
    columns.map(({ name }) => quoteName(name)),
  );
  if ((await connection.createTemp(CHANGED, `select distinct ${valueList(per.length)} from (${changed}) c`)) === 0)
    return "unchanged";
  const { due } = tablesOf(connection, id, shape);
  await addDue(connection, due, per, CHANGED);
  return countOf(connection, `select 1 from ${due}`);
}

async function recordTied(write: Write, subscriber: Subscriber, tracking: Tracking, before: number): Promise<Recorded> {
  const { connection, transaction, delta, change } = write;
  const { id, read, isChecks } = subscriber;
  const input = tracking.inputs.findIndex((each) => sameRead(each.read, read));
  // A read through a view is tracked as one of the table beneath, which subscribes by itself.
  if (input < 0 && tracking.inputs.some((each) => sameRead(each.read, { ...read, via: undefined }))) return "unchanged";
  // What only a check or `dependsOn` reads changes none of the table's rows.
  if (input < 0) return read.isIndirect ? before : undefined;
  const rows = read.followsDeliveries ? delta.redelivered : delta;
  const columns = tracking.inputs[input]?.columns ?? [];
  if (rows === undefined || !hasColumns(rows.columns, columns)) return undefined;
  const count = sum(read.followsDeliveries ? change.deliveries : await change.rows(), ({ added, removed }) =>
    Math.max(added, removed),
  );
  if (count === 0 && !read.followsDeliveries) return "unchanged";
  if (before + count > Math.max(LARGE.rows, connection.dialect.mostRedone * transaction.rowsOf(read.from)))
    return undefined;
  // The interval of a delivery decides when its version begins.
  const values = [
    String(input),
    ...columns.map(({ name }) => quoteName(name)),
    ...(read.followsDeliveries ? [INTERVAL_COLUMN] : []),
  ];
  const table = tablesOf(connection, id, present(transaction.record(id), "the reader's record").shape)[
    isChecks ? "checking" : "tracking"
  ];
  const added = await connection.edit.insert(
    table,
    [INPUT, ...changedColumnsOf(tracking, input)],
    `select distinct ${valueList(columns.length + 1)} from (${netRows(connection, rows, values)}) c`,
  );
  return added === 0 ? "unchanged" : before + added;
}

async function narrowedMarks(write: Write, subscriber: Subscriber): Promise<Mark[] | undefined> {
  const { id, read, tracking, isChecks } = subscriber;
  if (tracking !== undefined && !tracking.hasTable)
    return read.sortsBy === undefined
      ? joinedMarks(write, subscriber, tracking)
      : datedMarks(write, subscriber, tracking);
  const before = isChecks ? 0 : write.transaction.entry(id, OPENING_MS)?.built?.valuesDue;
  if (before === undefined) return undefined;
  const due =
    read.per !== undefined
      ? await recordStated(write, subscriber)
      : tracking && (await recordTied(write, subscriber, tracking, before));
  if (due === undefined) return undefined;
  return due === "unchanged" || isChecks
    ? []
    : (await read.reopens(write.change, subscriber)).map((mark) => ({ ...mark, valuesDue: due }));
}

/** A write's change, for readers of any kind. It reads the write's temporary tables, so it lasts only as long. */
export function changeOfWrite(connection: Connection, transaction: Transaction, delta: Delta): ChangeSet {
  const change: ChangeSet = {
    ...changeOfRows(connection, delta),
    narrowed: (subscriber) =>
      narrowedMarks(
        { connection, transaction, delta: { ...delta, seesInterval: subscriber.tracking?.seesInterval }, change },
        subscriber,
      ),
  };
  return change;
}
