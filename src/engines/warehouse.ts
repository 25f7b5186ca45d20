import type { Column } from "../ledger/records.ts";
import type { Result, Row } from "../sql/results.ts";
import type { Duck, PlainValue } from "./duckdb/duck.ts";

/** Where engines differ in SQL. Types go by DuckDB's names everywhere. */
export interface Dialect {
  /** Names the engine and the version of its hash, so that only like digests are compared. */
  readonly digestKind: string;
  /** Joins the SELECTs of a grouped commit. */
  readonly unionAll: string;
  /** Whether a subquery in FROM may go without an alias. */
  readonly allowsBareSubquery: boolean;
  /** Text with any collation of its own taken off, so that it compares as it will once stored. */
  plainText(value: string): string;
  /** A type as DDL gives it. */
  typeSql(type: string): string;
  /** The type that a column read from a file has once stored. */
  storedType(type: string): string;
  instant(ms: number): string;
  /** An instant's milliseconds since 1970, rounded down. */
  epochMs(instant: string): string;
  /** An aggregate: a checksum of rows, as text, which neither their order nor NULLs need change. Compare counts too. */
  digest(columns: readonly Column[]): string;
  /** Statements that index a new table. */
  indexes(table: string, columnLists: readonly (readonly string[])[]): string[];
}

/** Rows on their way from files to the warehouse. */
export interface Transfer {
  /** Puts them straight into a table, by the names of their columns. */
  insertInto(table: string): Promise<void>;
  /** Gives a relation that holds them. */
  relation(): Promise<string>;
}

export interface KeyedTable {
  readonly table: string;
  readonly key: readonly Column[];
  /** The same object for as long as nothing but this caller's merges has written to the table. */
  readonly generation: object;
}

/** A quick way from keys to the intervals that hold them. Both methods take a SELECT of rows. */
export interface KeyIndex {
  /** SQL to follow FROM, up to a WHERE condition: at least the intervals that hold the rows' keys. */
  holders(rows: string): string;
  /** Must be told of every row that enters the table. */
  add(rows: string): Promise<void>;
}

export interface Connection {
  readonly dialect: Dialect;
  readonly defaultSchema: string;
  /** `_daybook`, but for a scratch warehouse that shares a database with a real one. */
  readonly ledgerSchema: string;
  /** The DuckDB that reads and writes files for this connection. */
  files(): Promise<Duck>;
  /** Gives the number of rows changed. */
  run(sql: string): Promise<number>;
  /** For Daybook's own queries. */
  rows<T = Row>(sql: string): Promise<T[]>;
  /** For users' queries: one statement, which cannot write. */
  read(sql: string, params?: readonly unknown[]): Promise<Result>;
  /** Makes or replaces a temporary table, and gives its number of rows. */
  createTemp(name: string, select: string): Promise<number>;
  columnsOf(temp: string): Promise<Column[]>;
  /** Every table and view, by `schema.name` in lower case, with its columns. */
  catalog(): Promise<Map<string, Column[]>>;
  /** Appends to a table of the ledger. */
  append(table: string, rows: readonly (readonly PlainValue[])[]): Promise<void>;
  /** Readies rows of `files()` to be brought here. `as` names the temporary table, if they need one. */
  fromFiles(select: string, as: string): Promise<Transfer>;
  /** Makes rows from here readable in `files()`, in their order, and gives the SELECT that reads them. */
  toFiles(select: string): Promise<string>;
  /** Called before each merge. Absent where it is as quick to search the table itself. */
  keyIndex(of: KeyedTable): Promise<KeyIndex | undefined>;
  setZone(zone: string): Promise<void>;
  /** Commits if `action` returns, and rolls back if it throws. No error may be caught inside it. */
  transaction<T>(action: () => Promise<T>): Promise<T>;
  /** Whether the ledger exists. Until the first write it does not. */
  readonly hasLedger: boolean;
}

export interface Access {
  readonly write: boolean;
  readonly signal?: AbortSignal | undefined;
}

export interface WarehouseOptions {
  /** How long to wait for another process that holds the warehouse. */
  readonly lockTimeoutMs: number;
  /** Take a database that already has tables of others. */
  readonly adopt: boolean;
  /** Told once when a wait begins. */
  readonly onWait: (message: string) => void;
}

export interface Warehouse {
  /** Where it is, with no password. */
  readonly label: string;
  /** Stands for this process in the entries that it is running. */
  readonly owner: string;
  /** Gives `action` the connection to itself. Calls take turns, so they must not nest. */
  use<T>(access: Access, action: (connection: Connection) => Promise<T>): Promise<T>;
  /** Changes whenever anything has been written. Absent where it costs no more to read the ledger. */
  stamp?(): string;
  /** Which of these owners, other than this one, are still there. */
  liveOwners(connection: Connection, owners: readonly string[]): Promise<Set<string>>;
  /** An empty warehouse of the same engine, which is removed when it is closed. This one is not touched. */
  scratch(): Promise<ScratchWarehouse>;
  close(): Promise<void>;
}

export interface ScratchWarehouse extends Warehouse {
  copy(): Promise<ScratchWarehouse>;
}
