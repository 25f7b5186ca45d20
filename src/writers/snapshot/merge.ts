import { failure, present } from "../../errors.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import { silenceOption } from "../../project/doubts.ts";
import { subscribersOf } from "../../reads/subscribers.ts";
import { versionsRead } from "../../reads/versions.ts";
import { nameList, rowList, startingAt } from "../../sql/clauses.ts";
import { DELETED } from "../../sql/column.ts";
import { INTERVAL_COLUMN } from "../../sql/text.ts";
import { rowsByInterval } from "../../tables/checksums.ts";
import { alterColumns, designsOf } from "../../tables/ddl.ts";
import { UNTIL } from "../../tables/dumps.ts";
import { versionsOf } from "../../tables/history.ts";
import { keyingIn } from "../../tables/keys.ts";
import type { Target } from "../../tables/names.ts";
import { deliveriesOf, tablesOf } from "../../tables/names.ts";
import { TableStore } from "../../tables/store.ts";
import { storedOf } from "../../tables/stored.ts";
import { formatCount, plural } from "../../text.ts";
import { nameOf } from "../../time/format.ts";
import { FOREVER_MS } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { bestOfEachInterval, mergeOf } from "../merge.ts";
import type { Placement, RowsMoved } from "../placement.ts";
import { Versions } from "./versions.ts";

const LEFT = "_daybook_left";

/** Puts a dump in place, unless that newly makes it, or the one after it, delete most keys. A cut file looks just so. */
async function putGuarded(
  versions: Versions,
  { step, allowLoss }: Placement,
  startMs: number,
  dump: string | undefined,
): Promise<void> {
  if (allowLoss || step.options.silence?.includes("most-keys")) return versions.put(startMs, dump);
  const starts = [startMs, versions.after(startMs)];
  const accepted: unknown[] = [];
  for (const at of starts) accepted.push(await versions.mostlyDeletedAt(at));
  await versions.put(startMs, dump);
  for (const [index, at] of starts.entries()) {
    const loss = accepted[index] === undefined ? await versions.mostlyDeletedAt(at) : undefined;
    if (loss === undefined || at === undefined) continue;
    throw failure(
      "would_lose_rows",
      `The dump of ${nameOf(step.grid.holding(at), step.grid.zone)} would delete ${formatCount(loss.deleted)} of the ${plural(loss.of, "key")} in the one before it.`,
      `Check that it is whole. If they really are gone, pass --step ${step.name} --allow-loss. If that is usual, set ${silenceOption("most-keys")}.`,
    );
  }
}

/** For `snapshot: true`. Leaves the latest dump in the table, and the versions of all of them beside it. */
export async function mergeDumps(connection: Connection, placement: Placement): Promise<RowsMoved> {
  const merge = await mergeOf(connection, placement);
  const { tables, columns, keying, withdrawn } = merge;
  const [{ main, superseded = "" }, list] = [tables, rowList(columns)];
  const versions = await new Versions(connection, superseded, columns, keying.columns).load();
  const wasLatest = versions.before(FOREVER_MS);
  const batch = await bestOfEachInterval(connection, merge);
  const counts = await rowsByInterval(connection, `(${batch})`, "true");
  const starts = placement.intervals.map(({ startMs }) => startMs).sort((a, b) => a - b);
  for (const startMs of starts) {
    const isDump = counts.has(startMs) || placement.dumps?.has(startMs);
    const dump = `select * from (${batch}) b where ${startingAt(connection.dialect, [startMs])}`;
    await putGuarded(versions, placement, startMs, isDump ? dump : undefined);
  }

  const latest = versions.before(FOREVER_MS);
  const isUntouched = latest === wasLatest && !starts.includes(latest ?? FOREVER_MS);
  await connection.createTemp(
    LEFT,
    `select ${list} from ${main} where ${isUntouched ? "false" : `not (${placement.own})`}`,
  );
  const added = `select ${list} from ${main} where ${!isUntouched}`;
  if (!isUntouched) {
    const rows = `select ${nameList(columns)}, ${connection.dialect.instant(latest ?? 0)} from ${superseded} where ${UNTIL.name} is null and not ${DELETED.name}`;
    await connection.edit.delete(main);
    await connection.edit.insert(main, [...columns, INTERVAL_COLUMN], rows);
  }
  return { added, displaced: `select * from ${LEFT}`, dropsKeys: withdrawn !== undefined };
}

/** Gives a table of an older ledger, which has every dump whole, its versions. */
export async function convertDumps(
  connection: Connection,
  transaction: Transaction,
  { step, id }: Target,
): Promise<void> {
  const record = present(transaction.record(id), "the step's record");
  const next = { ...record, shape: { ...record.shape, hasVersions: true as const } };
  const [old, design] = [storedOf(connection, transaction, id), designsOf(connection, id, record).superseded];
  transaction.setRecord(id, next);
  if (old === undefined || design === undefined) return;
  const whole = "_daybook_whole_dumps";
  await connection.createTemp(whole, `${deliveriesOf(old.tables, old.columns, "true")} order by ${INTERVAL_COLUMN}`);
  await alterColumns(connection, design, [...design.columns, UNTIL]);
  await connection.edit.delete(design.table);
  const keying = present(keyingIn(step, old.shape, old.columns), "the step's key");
  const versions = new Versions(connection, design.table, old.columns, keying.columns);
  for (const startMs of [...(await rowsByInterval(connection, whole, "true")).keys()].sort((a, b) => a - b))
    await versions.put(startMs, `select * from ${whole} where ${startingAt(connection.dialect, [startMs])}`);
  const tables = new TableStore(connection, transaction);
  const keyed = { dialect: connection.dialect, columns: old.columns, keying };
  if (subscribersOf(transaction, id).some(({ read }) => read.how === versionsRead.how))
    await tables.rewriteViewsOf(
      id,
      versionsOf({ ...keyed, tables: old.tables }),
      versionsOf({ ...keyed, tables: tablesOf(connection, id, next.shape) }),
    );
}
