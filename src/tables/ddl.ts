import { refusal } from "../errors.ts";
import type { Declared, Shape, StepRecord, Tracking } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import { keyColumnsOf } from "../plan/edits.ts";
import type { Step } from "../project/step.ts";
import { type Column, DELETED } from "../sql/column.ts";
import { columnNamed, INSTANT_TYPE } from "../sql/columns.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import type { ColumnChange, RelationKind } from "../warehouses/editor.ts";
import type { Attachment, Connection } from "../warehouses/warehouse.ts";
import { attachmentsOn, refuseLosing } from "./attachments.ts";
import { UNTIL } from "./dumps.ts";
import { columnsOfChanges } from "./incremental/changes.ts";
import { catalogName, tablesOf } from "./names.ts";
import { REJECT_COLUMNS } from "./rejects.ts";

/** All that a table's definition takes. `columns` leaves out the interval's. */
export interface TableDesign {
  readonly table: string;
  readonly columns: readonly Column[];
  readonly shape: Shape;
  /** Present for a view. */
  readonly select?: string | undefined;
  readonly declared?: Declared | undefined;
}

export const ROLES = ["main", "superseded", "rejects", "due", "tracking", "checking"] as const;

/** The designs of the tables that a record stands for. */
export function designsOf(
  connection: Connection,
  id: StepId,
  { columns, shape, hasRejects, per, select, tracking, checking, declared }: StepRecord,
): Partial<Record<(typeof ROLES)[number], TableDesign>> {
  if (shape.table !== undefined) return {};
  const tables = tablesOf(connection, id, shape);
  const { main, superseded, rejects, due } = tables;
  const changes = (table: string, of: Tracking | undefined): TableDesign | undefined =>
    of?.hasTable && {
      table,
      columns: columnsOfChanges(of),
      shape: { ...shape, holds: "whole", key: "", foundKey: undefined },
    };
  return {
    main: columns && { table: main, columns, shape, select, declared },
    superseded:
      columns && superseded !== undefined
        ? {
            table: superseded,
            columns: [...columns, ...(shape.deletes ? [DELETED] : []), ...(shape.hasVersions ? [UNTIL] : [])],
            shape,
          }
        : undefined,
    due: per && { table: due, columns: per, shape },
    tracking: changes(tables.tracking, tracking),
    checking: changes(tables.checking, checking),
    rejects: hasRejects && {
      table: rejects,
      columns: REJECT_COLUMNS,
      shape: { ...shape, holds: "intervals", key: "" },
    },
  };
}

function storedColumnsOf({ columns, shape }: TableDesign): Column[] {
  return shape.holds === "whole" ? [...columns] : [...columns, { name: INTERVAL_COLUMN, type: INSTANT_TYPE }];
}

export function refuseColumnNames({ dialect }: Connection, step: Step, columns: readonly Column[]): void {
  for (const { name } of columns) {
    const fault = dialect.faultOfName(name);
    if (fault === undefined) continue;
    throw refusal(
      "bad_column",
      `Step "${step.name}": the column name "${name}" ${fault}.`,
      "Give it another name in `columns`, with the file's name in `from`.",
    );
  }
}

function indexesOf({ dialect }: Connection, design: TableDesign): string[] {
  const all = storedColumnsOf(design);
  return [[INTERVAL_COLUMN], keyColumnsOf(design.shape)].flatMap((names) =>
    dialect.index(
      design.table,
      names.flatMap((name) => columnNamed(all, name) ?? []),
    ),
  );
}

async function runAll(connection: Connection, statements: readonly string[]): Promise<void> {
  if (statements.length > 0) await connection.run(statements.join(";\n"));
}

function kindOf({ select }: TableDesign): RelationKind {
  return select === undefined ? "table" : "view";
}

async function ensureSchema(connection: Connection, shape: Shape): Promise<void> {
  if (shape.schema !== "") await connection.catalog.ensureSchema(connection.schemaFor(shape.schema));
}

export async function createTable(connection: Connection, design: TableDesign): Promise<void> {
  const { dialect } = connection;
  await ensureSchema(connection, design.shape);
  if (design.select !== undefined) return connection.catalog.putView(design.table, design.select);
  await connection.edit.create(design.table, storedColumnsOf(design));
  await runAll(connection, [...dialect.readyForChanges(design.table), ...indexesOf(connection, design)]);
}

export async function dropTable(connection: Connection, design: TableDesign): Promise<void> {
  const { table, columns } = design;
  // Default privileges may have put grants on the tables in the ledger's schema, which are not the users' to keep.
  const { own, users } = table.startsWith(`${connection.ledgerSchema}.`)
    ? { own: [], users: [] }
    : await attachmentsOn(connection, table, design);
  refuseLosing(users, { table, from: columns, to: undefined });
  for (const { lift } of own) if (lift !== undefined) await connection.run(lift.off);
  await connection.edit.drop(table, kindOf(design));
}

function columnChanges(from: readonly Column[], to: readonly Column[], keepsValues: boolean): ColumnChange[] {
  const changes = to.flatMap((column): ColumnChange[] => {
    const old = columnNamed(from, column.name);
    if (old === undefined) return [{ is: "add", column }];
    return [
      ...(old.name === column.name ? [] : [{ is: "rename", name: old.name, to: column.name } as const]),
      ...(old.type === column.type ? [] : [{ is: "retype", column, keepsValues } as const]),
    ];
  });
  return [...changes, ...from.flatMap(({ name }) => (columnNamed(to, name) ? [] : ({ is: "drop", name } as const)))];
}

/** A column can only be added last, so an empty table's are put in order by adding them again, where nothing is on them. */
function reordering(
  from: readonly Column[],
  to: readonly Column[],
  attachments: readonly Attachment[],
): ColumnChange[] {
  const order = [
    ...from.flatMap(({ name }) => columnNamed(to, name) ?? []),
    ...to.filter(({ name }) => !columnNamed(from, name)),
  ];
  const first = to.findIndex((column, at) => column !== order[at]);
  const moving = first < 0 ? [] : to.slice(first);
  if (attachments.some(({ columns }) => columns.some((name) => columnNamed(moving, name)))) return [];
  return moving.flatMap((column): ColumnChange[] => [
    { is: "drop", name: column.name },
    { is: "add", column },
  ]);
}

/** Runs ALTERs on a table, with what stands in their way taken off meanwhile. */
async function alter(
  connection: Connection,
  table: string,
  changes: readonly ColumnChange[],
  attachments: readonly Attachment[],
): Promise<void> {
  if (changes.length === 0) return;
  const lifts = attachments.flatMap(({ lift }) => lift ?? []);
  await runAll(
    connection,
    lifts.map(({ off }) => off),
  );
  await connection.edit.alter(table, changes);
  await runAll(
    connection,
    lifts.map(({ on }) => on),
  );
}

/** Gives a table other columns, and keeps its rows. */
export async function alterColumns(connection: Connection, design: TableDesign, to: readonly Column[]): Promise<void> {
  const { table, columns: from } = design;
  const changes = columnChanges(from, to, true);
  const { own, users } = changes.every((change) => change.is === "add")
    ? { own: [], users: [] }
    : await attachmentsOn(connection, table, design);
  refuseLosing(users, { table, from, to, keepsRows: true });
  await alter(connection, table, changes, [...own, ...users]);
}

/** Puts a table in another schema, with its rows. */
export async function moveTable(connection: Connection, old: TableDesign, next: TableDesign): Promise<void> {
  if (connection.dialect.movesTables) {
    await ensureSchema(connection, next.shape);
    return connection.edit.move(old.table, kindOf(old), next.table);
  }
  // Such an engine takes names in any letter case for the same.
  if (catalogName(old.table) === catalogName(next.table)) return;
  await createTable(connection, next);
  await copyRows(connection, old, next);
  await dropTable(connection, old);
}

/** Fills an empty table from another. */
export async function copyRows(connection: Connection, from: TableDesign, to: TableDesign): Promise<void> {
  if (to.select === undefined) await connection.edit.copyRows(from.table, to.table, storedColumnsOf(to));
}

async function readersOf({ catalog }: Connection, table: string): Promise<string[]> {
  return (await catalog.attachmentsOf(table)).flatMap(({ grantees = [] }) => grantees);
}

/** Empties a table and makes it fit another design. It stays the same table, so whatever users put on it stays too. */
export async function refit(connection: Connection, old: TableDesign, next: TableDesign): Promise<void> {
  const { table } = next;
  const changesKind = (old.select === undefined) !== (next.select === undefined);
  if (changesKind || (old.table !== table && !connection.dialect.movesTables)) {
    const readers = await readersOf(connection, old.table);
    await dropTable(connection, old);
    await createTable(connection, next);
    // Default privileges would let back in a role that was shut out.
    const formerGrantees = (await readersOf(connection, table)).filter((role) => !readers.includes(role));
    if (formerGrantees.length === 0) return;
    return runAll(
      connection,
      [...(await connection.catalog.accessChanges([{ table, grantees: [], formerGrantees }])).values()].flat(),
    );
  }
  if (old.table !== table) await moveTable(connection, old, next);
  // An old view may no longer bind, as when its input has just lost a column, so it is not asked for its own.
  if (next.select !== undefined) return createTable(connection, next);
  const to = storedColumnsOf(next);
  // The table's real columns, less any that a user has added.
  const from = (await connection.columnsOf(table)).filter(({ name }) =>
    columnNamed([...storedColumnsOf(old), ...to], name),
  );
  const { own, users } = await attachmentsOn(connection, table, old);
  refuseLosing(users, { table, from, to });
  const changes = [...columnChanges(from, to, false), ...reordering(from, to, users)];
  for (const { dropUnnamed = "" } of own) await connection.run(dropUnnamed);
  await alter(connection, table, changes, [...own, ...users]);
  await runAll(connection, connection.dialect.readyForChanges(table));
  await connection.edit.delete(table);
  await runAll(connection, indexesOf(connection, next));
}

/** `column` is "" for the table itself. With no `text` it takes the comment off. */
export function commentOn(connection: Connection, design: TableDesign, column: string, text?: string): Promise<void> {
  return connection.edit.comment(design.table, kindOf(design), column, text);
}

/** Gives a table or a view another name in the same schema. What users put on it stays. */
export function renameTable(connection: Connection, old: TableDesign, table: string): Promise<void> {
  return connection.edit.rename(old.table, kindOf(old), table);
}
