import type { Connection } from "../engines/warehouse.ts";
import type { Shape, StepRecord } from "../ledger/records.ts";
import { type Column, columnNamed, INSTANT_TYPE } from "../sql/columns.ts";
import { INTERVAL_COLUMN, quoteName, quoteText } from "../sql/text.ts";
import type { Tables } from "./names.ts";
import { REJECT_COLUMNS } from "./rejects.ts";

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
  const lookups = [
    all.filter(({ name }) => name === INTERVAL_COLUMN),
    key.flatMap((name) => columnNamed(columns, name) ?? []),
  ];
  // Looked for first, since `if not exists` still asks for the right to create.
  if (shape.schema !== "") {
    const found = await connection.rows(
      `select 1 from information_schema.schemata where schema_name = ${quoteText(shape.schema)}`,
    );
    if (found.length === 0) await connection.run(`create schema if not exists ${quoteName(shape.schema)}`);
  }
  const definitions = all.map((column) => `${quoteName(column.name)} ${dialect.typeSql(column.type)}`);
  await connection.run(
    [
      `create table ${table} (${definitions.join(", ")})`,
      ...dialect.readyForChanges(table),
      ...lookups.flatMap((each) => dialect.index(table, each)),
    ].join("; "),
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
