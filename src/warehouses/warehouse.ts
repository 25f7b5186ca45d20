import { groupBy } from "../collections.ts";
import type { FileOptions } from "../drivers/file-options.ts";
import type { FileReader } from "../ingest/staged-files.ts";
import type { LedgerConnection, SqlRunner } from "../ledger/connection.ts";
import type { Column } from "../sql/column.ts";
import type { Dialect } from "../sql/dialect.ts";
import type { Result } from "../sql/results.ts";
import { quoteText } from "../sql/text.ts";
import type { TableEditor } from "./editor.ts";

/** The rows of the interval that starts `at`: how many they are, and the sum of their fingerprints in digits. */
export interface FingerprintSum {
  readonly at: number;
  readonly n: number;
  readonly total: string;
}

/** Rows on their way from files to the warehouse. */
export interface Transfer {
  /**
   * Puts them straight into a table, by the names of their columns. Given the table's columns in the order of a fingerprint,
   * it may sum those as the rows pass.
   */
  insertInto(table: string, fingerprinted?: readonly Column[]): Promise<FingerprintSum[] | undefined>;
  /** Gives a relation that holds them. */
  relation(): Promise<string>;
}

/** An index, a grant, a policy, a comment or a view. */
export interface Attachment {
  /** As a message names it: `the view mine`. */
  readonly what: string;
  /** Those that it depends on. With none, it depends only on the table's being there. */
  readonly columns: readonly string[];
  readonly survivesRetyping: boolean;
  /** A foreign key by which emptying the table would change another's rows. */
  readonly followsDeletes?: boolean;
  /** Daybook put it there, and puts it back when it needs it. */
  readonly isOwn?: boolean;
  readonly isComment?: boolean;
  /** For a table's grants: the roles that have any, besides its owner. */
  readonly grantees?: readonly string[] | undefined;
  /** For an index that the engine named itself, as it does Daybook's own: the statement that drops it. */
  readonly dropUnnamed?: string | undefined;
  /** For what must be taken off while the table is altered: the statements that do so, and put it back. */
  readonly lift?: { readonly off: string; readonly on: string } | undefined;
}

/** A table's quoted name, with who is to read it and how it is to be indexed. */
export interface TableAccess {
  readonly table: string;
  readonly grantees: readonly string[];
  /** Those that lose their grant, unless they are among `grantees`. */
  readonly formerGrantees: readonly string[];
  /** Absent to leave them as they are. */
  readonly indexes?: readonly (readonly string[])[];
}

export interface Comment {
  /** Its quoted name. */
  readonly table: string;
  /** "" for the table itself. */
  readonly column: string;
  readonly text: string;
}

export interface KeyedTable {
  readonly table: string;
  readonly key: readonly Column[];
  /** Compared by identity: an index of another version is dropped. */
  readonly tableVersion: object;
}

/** A quick way from keys to the intervals that hold them. Both methods take a SELECT of rows. */
export interface KeyIndex {
  /** SQL to follow FROM, up to a WHERE condition: at least the intervals that hold the rows' keys. */
  holders(rows: string): Promise<string>;
  /** Must be told of every row that enters the table. */
  add(rows: string): Promise<void>;
}

/** Every table and view, by `schema.name` in lower case, with its columns. */
export type TableList = ReadonlyMap<string, readonly Column[]>;

export interface Routines {
  readonly names: readonly string[];
  readonly hasTriggers: boolean;
}

/** What a SELECT reads, however it gets there. */
export interface Reach {
  /** Every table, by its quoted name. */
  readonly tables: readonly string[];
  /** The tables or views among which any change to those shows, and that the role may read. */
  readonly watchable: readonly string[];
  /** In an environment: those of `tables` that lie in its base. */
  readonly inBase: readonly string[];
  /** A routine works out the name of a table that it reads, so there may be more. */
  readonly isPartial?: boolean;
  /** The functions by which it reads files. */
  readonly fileReaders: readonly string[];
}

export interface Catalog {
  tables(): Promise<TableList>;
  /** Those of some tables that have no rows. It waits for no lock and reads no large table, and so may pass some over. */
  emptyAmong(tables: readonly string[]): Promise<string[]>;
  /** The names of the functions, views, foreign tables and enums that others have defined, and whether any trigger waits for the commit. */
  routines(): Promise<Routines>;
  /** The SQL of those routines of a name, in lower case, whose edits `Reach.watchable` would not show. */
  routineText(name: string): Promise<string>;
  /** Those of some functions, in lower case, that may give another result for the same row, or see other rows. */
  unsafeAmong(functions: readonly string[]): Promise<Set<string>>;
  /** By the engine's own binding, with nothing run. `bodies` has the SQL of the routines that it may call. */
  reachOf(select: string, bodies: readonly string[]): Promise<Reach>;
  /** Those of a table or a view that the role may read. It has none if it is not there. */
  readableColumns(table: string): Promise<Column[]>;
  /** What has been put on a table, or depends on it. */
  attachmentsOf(table: string): Promise<Attachment[]>;
  comments(): Promise<Comment[]>;
  /** The statements that would make each true, by the table. An engine with no roles and no use for indexes needs none. */
  accessChanges(wanted: readonly TableAccess[]): Promise<Map<string, string[]>>;
  /** Whether it is a view that Daybook made, at a glance. */
  isOwnView(view: string): Promise<boolean>;
  /** Whether a view has this very SELECT, by the engine's own spelling of both. One that no longer binds counts as having it. */
  viewIs(view: string, select: string): Promise<boolean>;
  /** Makes a schema if it is not there. */
  ensureSchema(schema: string): Promise<void>;
  /** Makes a view, or changes it and keeps what is on it. */
  putView(view: string, select: string): Promise<void>;
}

/** Moves rows between files and the warehouse. */
export interface FileTransfer {
  /** The DuckDB that types files for this warehouse. */
  reader(): Promise<FileReader>;
  /** Readies the rows of a SELECT in that DuckDB to be brought here. `as` names the temporary table, if they need one. */
  bring(select: string, as: string): Promise<Transfer>;
  /** Writes a SELECT's rows to a local file, in their order, and gives their number. */
  write(select: string, path: string, options: FileOptions): Promise<number>;
}

/** Gives `Catalog.emptyAmong` by looking at each table, in one statement. */
export async function emptyTablesAmong(
  rows: (sql: string) => Promise<{ name: string }[]>,
  tables: readonly string[],
): Promise<string[]> {
  const looks = tables.map(
    (table) => `select ${quoteText(table)} as name from (select 1 from ${table} limit 1) t having count(*) = 0`,
  );
  return looks.length === 0 ? [] : (await rows(looks.join(" union all "))).map(({ name }) => name);
}

/** Gives `Catalog.tables` from a row for each column. */
export function tableListOf(columns: readonly (Column & { owner: string })[]): TableList {
  const owners = [...groupBy(columns, ({ owner }) => owner)];
  return new Map(owners.map(([owner, own]) => [owner, own.map(({ name, type }) => ({ name, type }))]));
}

/** Where a warehouse keeps tables. */
export interface Schemas {
  readonly ledgerSchema: string;
  /** The schema for the tables that steps place in one, or with "" in none. */
  schemaFor(schema: string): string;
}

/** The warehouse that an environment overlays, as the environment's SQL names it. */
export interface Base extends Schemas {
  /** A name for one of its tables that no table of the environment's can hide. */
  qualify(table: string): string;
}

export interface RemoteSelect {
  readonly sql: string;
  readonly zone: string;
  /** The quoted names of the tables that it may read. */
  readonly tables: readonly string[];
}

/** Another engine over the same tables. Each method gives a SELECT, in the warehouse's own SQL, of the result of one in that engine's. */
export interface RemoteEngine {
  /** For the reads of one statement. */
  dialectFor(mayUse: (column: Column) => boolean): Dialect;
  run(select: RemoteSelect): Promise<string>;
  /** It has the columns, and no rows. */
  bind(select: RemoteSelect): Promise<string>;
}

export interface Connection extends LedgerConnection, SqlRunner, Schemas {
  readonly edit: TableEditor;
  /** Present in an environment. */
  readonly base: Base | undefined;
  readonly catalog: Catalog;
  readonly files: FileTransfer;
  /** Present on a lake that has been given one. */
  readonly trino?: RemoteEngine | undefined;

  /** For users' queries: one statement, which cannot write unless a transaction is open. */
  read(sql: string, params?: readonly unknown[]): Promise<Result>;
  /** Makes or replaces a temporary table, and gives its number of rows. */
  createTemp(name: string, select: string): Promise<number>;
  /** The same for a SELECT that has a user's SQL in a lateral join. */
  createLateralTemp(name: string, select: string): Promise<number>;
  columnsOf(temp: string): Promise<Column[]>;
  /** A SELECT's columns, without running it. */
  describe(select: string): Promise<Column[]>;
  /** Called before each merge. Absent where it is as quick to search the table itself. */
  keyIndex(of: KeyedTable): Promise<KeyIndex | undefined>;
  /** Until the transaction ends, a statement fails if it takes longer than this. */
  limitStatements(ms: number): Promise<void>;
  setZone(zone: string): Promise<void>;
}

export interface PublishedTable {
  /** Its quoted name. */
  readonly table: string;
  /** Present for a view. */
  readonly select: string | undefined;
  readonly zone: string;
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
  /** For PostgreSQL: the URL of the folder that has its tables, as Apache Iceberg. */
  readonly lake?: string | undefined;
  /** For a lake: the URL of the cluster for steps that run on Trino. */
  readonly trino?: string | undefined;
  /** Told once when a wait begins. */
  readonly onWait: (message: string) => void;
}

/** Where a warehouse is, which is what makes it the owner of files outside it. */
export interface WarehousePlace {
  readonly isFile: boolean;
  /** A file's real path, or a database's host, port and name. */
  readonly address: string;
  /** The machine, where the address means something else on each. */
  readonly host: string | undefined;
  /** The same by any name, and different for a copy. Absent where that cannot be told. */
  readonly instance: string | undefined;
}

/** Whether a record of a server's database names this one. */
export function isSameDatabase(recorded: WarehousePlace, own: WarehousePlace): boolean {
  const isSameInstance = own.instance !== undefined && own.instance === recorded.instance;
  return isSameInstance || (recorded.address === own.address && recorded.host === own.host);
}

/** Where deleted rows may still be, in words. */
export interface Purged {
  /** In Daybook's own files. */
  readonly left: readonly string[];
  readonly outside: readonly string[];
}

export interface Warehouse {
  /** Where it is, with no password. */
  readonly label: string;
  /** An environment with no name gives that of its base. */
  place(): Promise<WarehousePlace>;
  /** Others can read it while a command runs, so an origin may answer from it. */
  readonly isServer: boolean;
  /** Stands for this process in the entries that it is running. */
  readonly owner: string;
  /** Gives `action` the connection to itself. Calls take turns, so they must not nest. */
  use<T>(access: Access, action: (connection: Connection) => Promise<T>): Promise<T>;
  /** Whether work takes the lock only to commit, so that more of it at once is quicker. Known once it has been used. */
  computesUnlocked?(): boolean;
  /** Looks after its files, at the end of a run. It changes no row. */
  tidy?(signal: AbortSignal | undefined): Promise<void>;
  /** Does away with what its storage still has of deleted rows, as far as that is Daybook's to do. */
  purge(signal: AbortSignal | undefined): Promise<Purged>;
  /** Changes whenever anything has been written. Absent where it costs no more to read the ledger. */
  stamp?(): string;
  /** Writes a database file with some of its tables and views, and nothing else. Absent where others can connect to it themselves. */
  writeTablesTo?(path: string, tables: readonly PublishedTable[], signal: AbortSignal | undefined): Promise<void>;
  /** Which of these owners, other than this one, are still there. */
  liveOwners(connection: Connection, owners: readonly string[]): Promise<Set<string>>;
  /** An environment over it. One with no name is empty, and is removed when it is closed. */
  environment(name?: string): Environment;
  /** The names of its environments. */
  environments(): Promise<string[]>;
  close(): Promise<void>;
}

/** A warehouse with a ledger and tables of its own, whose SQL can also read those of its base. It never writes to that. */
export interface Environment extends Warehouse {
  /** Another with no name, which has the same tables. Its views must be made again. */
  copy(): Promise<Environment>;
  /** Removes all that it has. */
  drop(): Promise<void>;
}
