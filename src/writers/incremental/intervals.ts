// Which of a model's intervals a change reaches, where its read alone cannot tell: by a join, or by a view's column.

import { present } from "../../errors.ts";
import type { Mark } from "../../ledger/causes.ts";
import { MAX_ROOTS } from "../../ledger/causes.ts";
import type { Tracking } from "../../ledger/records.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import type { ChangeSet, Read, Subscriber } from "../../reads/read.ts";
import { readFrom, sameRead, upstreamOf } from "../../reads/registry.ts";
import type { Column } from "../../sql/column.ts";
import { INSTANT_TYPE } from "../../sql/columns.ts";
import { INTERVAL_COLUMN, quoteName } from "../../sql/text.ts";
import { asOneInterval } from "../../tables/checksums.ts";
import { sqlOfTerm } from "../../tables/incremental/filters.ts";
import { followTies } from "../../tables/incremental/follow.ts";
import { storedOf } from "../../tables/stored.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { changeOfRows, type Delta, netRows, valueName } from "../changes.ts";

const DATE = "_daybook_date";

/** A write whose readers are being told of it. */
export interface Write {
  readonly connection: Connection;
  readonly transaction: Transaction;
  readonly delta: Delta;
  readonly change: ChangeSet;
}

/** Whether rows with their interval still have the columns that ties were found for. */
export function hasColumns(rows: readonly Column[], tied: readonly Column[]): boolean {
  const all = [...rows, { name: INTERVAL_COLUMN, type: INSTANT_TYPE }];
  return tied.every(({ name, type }) => all.some((column) => column.name === name && column.type === type));
}

/** A tie's casts go by the reader's zone. */
async function inZoneOf<T>({ connection, delta }: Write, { zone }: Read, action: () => Promise<T>): Promise<T> {
  await connection.setZone(zone.name);
  const result = await action();
  await connection.setZone(delta.zone);
  return result;
}

/** The intervals that a read by time gives some rows to. */
async function marksOfRows(
  connection: Connection,
  subscriber: Subscriber,
  tracking: Tracking,
  read: Read,
  rows: Delta,
): Promise<Mark[] | undefined> {
  if (read.via === undefined || read.by === undefined) return read.reopens(changeOfRows(connection, rows), subscriber);
  const { date, columns } = tracking.inputs.find((input) => sameRead(input.read, read)) ?? {};
  if (date === undefined || !hasColumns(rows.columns, columns ?? [])) return undefined;
  const dated = (select: string): string => `select *, ${sqlOfTerm(date.term)} as ${DATE} from (${select}) d`;
  const change = changeOfRows(connection, {
    ...rows,
    columns: [...rows.columns, { name: DATE, type: date.type }],
    added: dated(rows.added),
    removed: rows.removed.map(dated),
  });
  return readFrom({ ...read.record, via: undefined, by: DATE }, subscriber.id, read.zone).reopens(change, subscriber);
}

export async function datedMarks(
  write: Write,
  subscriber: Subscriber,
  tracking: Tracking,
): Promise<Mark[] | undefined> {
  const { read } = subscriber;
  if (read.via === undefined || read.by === undefined) return undefined;
  return inZoneOf(write, read, () => marksOfRows(write.connection, subscriber, tracking, read, write.delta));
}

/** For a `ref`: the intervals whose own rows join to the changed ones. */
export async function joinedMarks(
  write: Write,
  subscriber: Subscriber,
  tracking: Tracking,
): Promise<Mark[] | undefined> {
  const { connection, transaction, delta, change } = write;
  const { id, read } = subscriber;
  const [query] = Object.values(tracking.queries);
  const key = query?.keys[0];
  const changed = tracking.inputs.findIndex((input) => sameRead(input.read, read));
  const own = tracking.inputs[changed];
  if (query === undefined || key === undefined || own === undefined || own.why !== undefined) return undefined;
  const inputs = query.sites.map((at) => present(tracking.inputs[at], "a site's input"));
  const tables = inputs.map((input) => storedOf(connection, transaction, upstreamOf(input.read, id)));
  if (inputs.some(({ columns }, site) => !hasColumns(tables[site]?.columns ?? [], columns))) return undefined;
  const causes = await change.rows();
  if (causes.length === 0) return [];

  const sites = inputs.map(({ read: record, columns }, site) => {
    const { tables: { main = "" } = {}, shape } = tables[site] ?? {};
    const table = shape?.holds === "intervals" ? main : asOneInterval(connection, main);
    const rows = (where: string = "true"): string => `select * from ${table} t where ${where}`;
    const own = readFrom(record, id, read.zone);
    return { columns, rows, read: own, isAnchor: own.sortsBy !== undefined };
  });
  const names = own.columns.map(({ name }) => quoteName(name));
  const rows = `select ${[...names.map((name, at) => `${valueName(at)} as ${name}`), "1"].join(", ")} from (${netRows(connection, delta, names)}) c`;
  return inZoneOf(write, read, async () => {
    const { anchors } = await followTies(connection, sites, key.uses, (site) =>
      query.sites[site] === changed ? rows : undefined,
    );
    const starts = new Set<number>();
    for (const [site, selects] of anchors) {
      const joined: Delta = {
        ...delta,
        columns: tables[site]?.columns ?? [],
        added: selects.join(" union all "),
        removed: [],
        isAppend: false,
        intervalAt: (startMs) => ({ startMs, endMs: startMs }),
      };
      const marks = await marksOfRows(connection, subscriber, tracking, present(sites[site], "an anchor").read, joined);
      if (marks === undefined) return undefined;
      for (const { startMs } of marks) starts.add(startMs);
    }
    return [...starts].map((startMs) => ({ id, startMs, causes: causes.slice(0, MAX_ROOTS) }));
  });
}
