import { nameList } from "../sql/clauses.ts";
import type { Column } from "../sql/column.ts";
import type { Dialect } from "../sql/dialect.ts";
import { quoteName, quoteText, tokenize } from "../sql/text.ts";

export type ColumnChange =
  | { readonly is: "add"; readonly column: Column }
  | { readonly is: "drop"; readonly name: string }
  | { readonly is: "rename"; readonly name: string; readonly to: string }
  /** Without `keepsValues` it becomes NULL in every row. */
  | { readonly is: "retype"; readonly column: Column; readonly keepsValues: boolean };

/** The rows to delete. With `using`, a relation and its alias, `where` calls the table `t`. */
export interface Deletion {
  readonly where: string;
  readonly using?: string;
}

export type RelationKind = "table" | "view";

/** Every change to a stored table, each of which goes by its quoted name. */
export interface TableEditor {
  create(table: string, columns: readonly Column[]): Promise<void>;
  /** It need not be there. */
  drop(table: string, kind: RelationKind): Promise<void>;
  /** `to` is in the same schema. */
  rename(table: string, kind: RelationKind, to: string): Promise<void>;
  /** To the same name in another schema, where the dialect `movesTables`. */
  move(table: string, kind: RelationKind, to: string): Promise<void>;
  alter(table: string, changes: readonly ColumnChange[]): Promise<void>;
  /** `column` is "" for the table itself. With no `text` it takes the comment off. */
  comment(table: string, kind: RelationKind, column: string, text: string | undefined): Promise<void>;
  /** The SELECT gives these columns in this order. Gives the number of rows. */
  insert(table: string, columns: readonly (Column | string)[], select: string): Promise<number>;
  /** With no `rows`, all of them. */
  delete(table: string, rows?: Deletion): Promise<void>;
  /** Fills an empty table with the rows of another. */
  copyRows(from: string, to: string, columns: readonly Column[]): Promise<void>;
}

/** For an engine that keeps the tables itself. */
export function sqlEditor(dialect: Dialect, run: (sql: string) => Promise<number>): TableEditor {
  const definition = ({ name, type }: Column): string => `${quoteName(name)} ${dialect.typeSql(type)}`;
  const clause = (change: ColumnChange): string => {
    if (change.is === "add") return `add column ${definition(change.column)}`;
    if (change.is === "drop") return `drop column ${quoteName(change.name)}`;
    if (change.is === "rename") return `rename column ${quoteName(change.name)} to ${quoteName(change.to)}`;
    const [name, { type }] = [quoteName(change.column.name), change.column];
    return `alter column ${name} type ${dialect.typeSql(type)} using ${change.keepsValues ? dialect.retyped(name, type) : "null"}`;
  };
  const send = async (sql: string): Promise<void> => void (await run(sql));
  const insert: TableEditor["insert"] = (table, columns, select) =>
    run(`insert into ${table} (${nameList(columns)}) ${select}`);
  return {
    create: (table, columns) => send(`create table ${table} (${columns.map(definition).join(", ")})`),
    drop: (table, kind) => send(`drop ${kind} if exists ${table}`),
    rename: (table, kind, to) => send(`alter ${kind} ${table} rename to ${tokenize(to).at(-1)?.text}`),
    move: (table, _, to) => send(`alter table ${table} set schema ${tokenize(to)[0]?.text}`),
    alter: (table, changes) => send(changes.map((change) => `alter table ${table} ${clause(change)}`).join(";\n")),
    comment: (table, kind, column, text) =>
      send(
        `comment on ${column === "" ? `${kind} ${table}` : `column ${table}.${quoteName(column)}`} is ${text === undefined ? "null" : quoteText(text)}`,
      ),
    insert,
    delete: (table, rows) =>
      send(`delete from ${table}${rows?.using ? ` t using ${rows.using}` : ""}${rows ? ` where ${rows.where}` : ""}`),
    copyRows: async (from, to, columns) => void (await insert(to, columns, `select ${nameList(columns)} from ${from}`)),
  };
}
