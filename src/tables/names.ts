import type { Connection } from "../engines/warehouse.ts";
import type { Shape, StepRecord } from "../ledger/records.ts";
import { type StepId, storedName } from "../ledger/step-id.ts";
import { nameList, rowList } from "../sql/clauses.ts";
import { type Column, columnNamed, INSTANT_TYPE } from "../sql/columns.ts";
import { INTERVAL_COLUMN, quoteName, quoteText } from "../sql/text.ts";
import { shortHash } from "../text.ts";
import { REJECT_COLUMNS } from "./rejects.ts";

/** The quoted names of a step's tables. Those of a rebuild in progress are all in the ledger's schema. */
export interface Tables {
  readonly main: string;
  /** For a keyed table: each interval's best delivery of a key, where that is not the row kept. */
  readonly others: string | undefined;
  readonly rejects: string;
}

function schemaOf(connection: Connection, shape: Pick<Shape, "schema">): string {
  return shape.schema || connection.defaultSchema;
}

export function tablesOf(connection: Connection, id: StepId, shape: Shape): Tables {
  const step = id.name;
  const hidden = (role: string): string =>
    `${connection.ledgerSchema}.${quoteName(`${step.slice(0, 36)}_${shortHash(`${id.pipeline}/${storedName(id)}`).slice(0, 8)}_${role}`)}`;
  const visible = (name: string): string => `${quoteName(schemaOf(connection, shape))}.${quoteName(name)}`;
  return {
    main: id.isRebuild ? hidden("next") : visible(step),
    others: shape.key === "" ? undefined : hidden("others"),
    rejects: id.isRebuild ? hidden("rejects") : visible(`${step}_rejects`),
  };
}

/** A quoted table's name in `Connection.catalog`. */
export function catalogName(table: string): string {
  return table.replaceAll('"', "").toLowerCase();
}

/** Every row that the intervals delivered, kept or not. */
export function deliveriesOf(tables: Tables, columns: readonly Column[], where: string): string {
  const parts = [tables.main, tables.others].filter((table) => table !== undefined);
  return parts.map((table) => `select ${rowList(columns)} from ${table} where ${where}`).join(" union all ");
}

async function createTable(
  connection: Connection,
  table: string,
  columns: readonly Column[],
  shape: Shape,
  key: readonly string[],
): Promise<void> {
  const { dialect } = connection;
  const isWhole = shape.holds === "whole";
  const all = isWhole ? columns : [...columns, { name: INTERVAL_COLUMN, type: INSTANT_TYPE }];
  const lookups = [...(isWhole ? [] : [[INTERVAL_COLUMN]]), ...(key.length > 0 ? [key] : [])];
  // Looked for first, since `if not exists` still asks for the right to create.
  if (shape.schema !== "") {
    const found = await connection.rows(
      `select 1 from information_schema.schemata where schema_name = ${quoteText(shape.schema)}`,
    );
    if (found.length === 0) await connection.run(`create schema if not exists ${quoteName(shape.schema)}`);
  }
  const definitions = all.map((column) => `${quoteName(column.name)} ${dialect.typeSql(column.type)}`);
  await connection.run(
    [`create table ${table} (${definitions.join(", ")})`, ...dialect.indexes(table, lookups)].join("; "),
  );
}

export interface TableNeeds {
  readonly columns: readonly Column[];
  readonly key: readonly string[];
  readonly rejects: boolean;
}

/** Creates a step's tables, or adds the columns that they lack. Gives the same record if there was nothing to do. */
export async function ensureTables(
  connection: Connection,
  tables: Tables,
  record: StepRecord,
  needs: TableNeeds,
): Promise<StepRecord> {
  const existing = record.columns;
  const added = needs.columns.filter((column) => columnNamed(existing ?? [], column.name) === undefined);
  for (const table of [tables.main, tables.others]) {
    if (table === undefined) continue;
    if (existing === undefined) await createTable(connection, table, added, record.shape, needs.key);
    for (const { name, type } of existing === undefined ? [] : added) {
      await connection.run(`alter table ${table} add column ${quoteName(name)} ${connection.dialect.typeSql(type)}`);
    }
  }
  const gainsRejects = needs.rejects && record.hasRejects === undefined;
  if (gainsRejects)
    await createTable(connection, tables.rejects, REJECT_COLUMNS, { ...record.shape, holds: "intervals" }, []);
  if (added.length === 0 && !gainsRejects) return record;
  return { ...record, columns: [...(existing ?? []), ...added], hasRejects: gainsRejects || record.hasRejects };
}

export async function dropTables(connection: Connection, tables: Tables, record: StepRecord): Promise<void> {
  const made = [
    ...(record.columns === undefined ? [] : [tables.main, tables.others]),
    record.hasRejects && tables.rejects,
  ];
  for (const table of made) if (table !== undefined) await connection.run(`drop table if exists ${table}`);
}

/** Puts a rebuilt step's rows in place of the old. A table whose columns are the same stays, with its grants and views. */
export async function swapTables(
  connection: Connection,
  old: { tables: Tables; record: StepRecord; isIntact: boolean },
  next: { from: Tables; to: Tables; record: StepRecord; key: readonly string[] },
): Promise<void> {
  const { columns, hasRejects, shape } = next.record;
  const likeness = (record: StepRecord): string => JSON.stringify([record.columns, record.hasRejects, record.shape]);
  const stays = old.isIntact && likeness(old.record) === likeness(next.record);
  if (!stays) await dropTables(connection, old.tables, old.record);
  if (columns === undefined) return;
  if (!stays)
    await ensureTables(
      connection,
      next.to,
      { shape, subscriptions: {} },
      { columns, key: next.key, rejects: hasRejects === true },
    );
  for (const role of ["main", "others", "rejects"] as const) {
    if (next.to[role] === undefined || (role === "rejects" && hasRejects === undefined)) continue;
    const isWhole = role === "main" && shape.holds === "whole";
    const list = isWhole ? nameList(columns) : rowList(role === "rejects" ? REJECT_COLUMNS : columns);
    if (stays) await connection.run(`delete from ${next.to[role]}`);
    await connection.run(`insert into ${next.to[role]} (${list}) select ${list} from ${next.from[role]}`);
  }
  await dropTables(connection, next.from, next.record);
}
