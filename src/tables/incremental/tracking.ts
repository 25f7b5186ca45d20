// From a SELECT to what the ledger keeps of it, and from that to what is due.

import { listOf } from "../../collections.ts";
import { parseSql } from "../../drivers/embedded.ts";
import { present } from "../../errors.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { TrackedInput, TrackedQuery, Tracking } from "../../ledger/records.ts";
import type { StepId } from "../../ledger/step-id.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import { sameAddress, sameRead, upstreamOf } from "../../reads/registry.ts";
import type { Column } from "../../sql/column.ts";
import { columnNamed, sameColumns } from "../../sql/columns.ts";
import { INTERVAL_COLUMN } from "../../sql/text.ts";
import { keysOf, type Statement } from "../../sql/ties/analysis.ts";
import { functionsIn } from "../../sql/ties/refusals.ts";
import { isTied, type Obstacle, type Term, type TiedKey } from "../../sql/ties/ties.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { createTable, designsOf, dropTable } from "../ddl.ts";
import { changesOf, INPUT } from "./changes.ts";
import { describeObstacle, type FlatSql } from "./flatten.ts";
import { Narrowing } from "./narrowing.ts";

/** A smaller table is read in no time, with no index and with no check narrowed. */
export const LARGE: { rows: number } = { rows: 20_000 };

/** A SELECT with the keys that it could have, or what keeps it from having any. */
export interface Analysed {
  readonly flat: FlatSql;
  readonly found: readonly TiedKey[] | Obstacle;
}

export async function statementOf(
  connection: Connection,
  { sql, sites }: Pick<FlatSql, "sql" | "sites">,
): Promise<Statement | Obstacle> {
  const parsed = await parseSql(sql);
  if (parsed === undefined || !("tree" in parsed)) return { what: "syntax that Daybook does not analyse" };
  const unsafe = await connection.catalog.unsafeAmong(functionsIn(parsed.tree));
  return { sql, tree: parsed.tree, grammar: connection.dialect.grammar, inputs: sites, unsafe };
}

export async function analyseFlat(
  connection: Connection,
  flat: FlatSql,
  columns: readonly Column[],
): Promise<Analysed> {
  const statement = await statementOf(connection, flat);
  return { flat, found: "what" in statement ? statement : keysOf(statement, columns) };
}

export function keysIn({ found }: Analysed): readonly TiedKey[] {
  return "what" in found ? [] : found;
}

/** Why a site's changes redo the whole, if they do. */
export function whyWhole(
  { flat, found }: Analysed,
  own: StepId,
  chosen: readonly TiedKey[],
  site: number,
): string | undefined {
  const { why } = present(flat.sites[site], "a site");
  if (why !== undefined) return why;
  if (chosen.some((key) => isTied(key, site))) return undefined;
  const obstacles =
    "what" in found
      ? [found]
      : [...chosen, ...found].flatMap(({ uses }) =>
          uses.flatMap(({ input, obstacle }) => (input === site && obstacle) || []),
        );
  const telling = obstacles.find(({ what }) => what !== "the expression") ?? obstacles[0];
  return telling === undefined ? "its columns, none of which can be a key" : describeObstacle(flat, own, telling);
}

/** The terms by which a site's rows are looked up. With `origins`, also those by which other sites are tied to them. */
function termsOf(keys: readonly TiedKey[], site: number, origins: boolean): Term[] {
  return keys.flatMap(({ uses }) =>
    uses.flatMap(({ input, tie }) => [
      ...(input === site && tie ? [tie] : []),
      ...(origins ? (tie?.from ?? []) : []).flatMap((origin) =>
        origin !== "due" && uses[origin.use]?.input === site ? origin : [],
      ),
    ]),
  );
}

/** A SELECT with the keys that were chosen for it. */
export interface Chosen {
  readonly flat: FlatSql;
  readonly keys: readonly TiedKey[];
  readonly why?: (site: number) => string | undefined;
}

export function trackingOf(definition: string, all: readonly Chosen[], origins: boolean = false): Tracking {
  const inputs: TrackedInput[] = [];
  const queries = all.map(({ flat, keys, why }): [string, TrackedQuery] => {
    const sites = flat.sites.map(({ read, columns }, site) => {
      const known = inputs.findIndex((input) => sameRead(input.read, read));
      const at = known < 0 ? inputs.length : known;
      const tied = termsOf(keys, site, origins).map(({ column }) =>
        present(columnNamed(columns, column), "a tied column"),
      );
      const united = new Map([...(inputs[at]?.columns ?? []), ...tied].map((column) => [column.name, column]));
      inputs[at] = { read, columns: [...united.values()], why: inputs[at]?.why ?? why?.(site) };
      return at;
    });
    return [flat.basis, { sites, keys }];
  });
  const views = all
    .flatMap(({ flat }) => flat.views)
    .filter((view, at, list) => list.findIndex((other) => sameAddress(view, other)) === at);
  const seesInterval = all.some(({ flat }) => flat.seesInterval) || undefined;
  return { definition, views, inputs, seesInterval, queries: Object.fromEntries(queries) };
}

/** Begins to track afresh, with nothing recorded. */
export async function putTracking(
  connection: Connection,
  transaction: Transaction,
  id: StepId,
  role: "tracking" | "checking",
  tracking: Tracking | undefined,
): Promise<void> {
  const record = present(transaction.record(id), "the step's record");
  const next = { ...record, [role]: tracking };
  const [old, design] = [record, next].map((each) => designsOf(connection, id, each)[role]);
  if (old !== undefined && design !== undefined && sameColumns(old.columns, design.columns))
    await connection.edit.delete(old.table);
  else {
    if (old !== undefined) await dropTable(connection, old);
    if (design !== undefined) await createTable(connection, design);
  }
  if (JSON.stringify(record[role]) !== JSON.stringify(tracking)) transaction.setRecord(id, next);
}

/** Where the engine finds rows by an index, makes those that the keys need on large tables. */
export async function indexSites(
  connection: Connection,
  ledger: Ledger,
  reader: StepId,
  { flat, keys }: Chosen,
): Promise<void> {
  const statements = flat.sites.flatMap(({ table, columns, read }, site) =>
    table === undefined || ledger.rowsOf(upstreamOf(read, reader)) < LARGE.rows
      ? []
      : termsOf(keys, site, true).flatMap(({ column, calls }) =>
          calls.length > 0 || column === INTERVAL_COLUMN
            ? []
            : connection.dialect.lookUpIndex(table, listOf(columnNamed(columns, column))),
        ),
  );
  for (const statement of new Set(statements)) await connection.run(statement);
}

/** What the changes that are recorded in `table` make due. If no key ties them all, it gives the inputs that changed. */
export async function narrowingBy(
  connection: Connection,
  table: string,
  tracking: Tracking,
  flat: FlatSql,
): Promise<Narrowing | TrackedInput[]> {
  const { sites, keys } = present(tracking.queries[flat.basis], "the tracked query");
  const found = await connection.rows<{ input: number }>(`select distinct ${INPUT} as input from ${table}`);
  const changed = found.map(({ input }) => input);
  const changedAt = (site: number): string | undefined => {
    const input = present(sites[site], "a site's input");
    return changed.includes(input) ? changesOf(table, tracking, input) : undefined;
  };
  return (
    (await Narrowing.of(connection, flat, keys, changedAt)) ?? tracking.inputs.filter((_, at) => changed.includes(at))
  );
}
