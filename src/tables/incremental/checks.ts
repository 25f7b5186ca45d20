// A check that found nothing can now find something only among the values that the changes since then reach.

import type { Ledger } from "../../ledger/ledger.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import { ownsTable, readerFor, type StepCheck } from "../../project/step.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { tablesOf } from "../names.ts";
import { hasRows } from "../queries.ts";
import { rankedKeys, withOtherSites } from "./choice.ts";
import { type FlatSql, flatten, type Reader } from "./flatten.ts";
import { Narrowing } from "./narrowing.ts";
import {
  analyseFlat,
  type Chosen,
  indexSites,
  keysIn,
  LARGE,
  narrowingBy,
  putTracking,
  trackingOf,
} from "./tracking.ts";

/** Its result is empty, and so tells nothing of which key is best. The first two serve `unique` of several columns. */
export async function chosenForCheck(connection: Connection, flat: FlatSql): Promise<Chosen | undefined> {
  const tables = flat.sites.map((site) => `${site.name} as (${site.rows()})`);
  if (tables.length === 0) return undefined;
  const columns = await connection.describe(`with ${tables.join(", ")} select * from (${flat.sql}) q`);
  const ranked = rankedKeys(keysIn(await analyseFlat(connection, flat, columns)));
  return ranked.length === 0 ? undefined : { flat, keys: withOtherSites(ranked.slice(0, 2), ranked) };
}

function flattenCheck(connection: Connection, ledger: Ledger, reader: Reader, check: StepCheck): FlatSql {
  return flatten(
    connection,
    ledger,
    { ...reader, step: { ...readerFor(reader.step, check), reads: check.reads } },
    check,
  );
}

/** Whether a check of the whole table is proved to find nothing still. */
export async function isStillMet(
  connection: Connection,
  ledger: Ledger,
  reader: Reader,
  check: StepCheck,
): Promise<boolean> {
  const record = ledger.record(reader.id);
  if (record?.checking === undefined || record.checking.isBroken || record.checking.definition !== zoneOf(reader))
    return false;
  const flat = flattenCheck(connection, ledger, reader, check);
  if (!record.checking.queries[flat.basis]?.keys.length) return false;
  const due = await narrowingBy(
    connection,
    tablesOf(connection, reader.id, record.shape).checking,
    record.checking,
    flat,
  );
  return due instanceof Narrowing && (due.isEmpty || !(await hasRows(connection, await due.select([]))));
}

/** All of a definition that a check's result depends on, besides its own SQL. */
function zoneOf({ step }: Reader): string {
  return step.grid.zone.name;
}

/** Has writes record their changes for the checks of a large table that have just found nothing. */
export async function trackChecks(
  connection: Connection,
  transaction: Transaction,
  reader: Reader,
  met: readonly StepCheck[],
): Promise<void> {
  const { step, id } = reader;
  const known = transaction.record(id)?.checking;
  const isLarge = transaction.rowsOf(id) >= LARGE.rows && ownsTable(step);
  // Another pipeline's writes may not lock this one.
  const flats = (isLarge ? met : [])
    .map((check) => flattenCheck(connection, transaction, reader, check))
    .filter(({ sites, views }) =>
      [...sites.map(({ read }) => read), ...views].every(({ pipeline }) => pipeline === undefined),
    );
  if (flats.length === 0) return known && putTracking(connection, transaction, id, "checking", undefined);
  if (
    known?.definition === zoneOf(reader) &&
    Object.keys(known.queries).join() === flats.map(({ basis }) => basis).join()
  )
    return putTracking(connection, transaction, id, "checking", { ...known, isBroken: undefined });
  await connection.setZone(zoneOf(reader));
  const all: Chosen[] = [];
  for (const flat of flats) all.push((await chosenForCheck(connection, flat)) ?? { flat, keys: [] });
  await putTracking(connection, transaction, id, "checking", { ...trackingOf(zoneOf(reader), all), hasTable: true });
  for (const chosen of all) await indexSites(connection, transaction, id, chosen);
}
