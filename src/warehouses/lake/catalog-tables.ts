// Iceberg's JDBC catalog, and beside it Daybook's views, which that catalog has no place for.

import { groupBy, inParallel } from "../../collections.ts";
import type { Session } from "../../drivers/postgres/session.ts";
import type { Column } from "../../sql/column.ts";
import { quoteName, quoteText } from "../../sql/text.ts";
import { LAKE_SCHEMA, LIVE_OWNERS } from "../postgres/names.ts";
import { Conflict } from "./conflict.ts";
import { AT_ONCE } from "./storage.ts";
import { StoredTable } from "./stored.ts";
import { nameIn, partsOf, type TableName } from "./table.ts";

/** Namespaces that begin so hold the result of one statement on Trino. Their owner comes next. */
export const PRIVATE = "_daybook_trino_";

const OWN = "catalog_name = 'daybook'";

export interface View {
  readonly select: string;
  /** That of the warehouse or the environment that made it. */
  readonly home: string;
  readonly columns: readonly Column[];
  /** By column, and "" for the view itself. */
  readonly comments: Readonly<Record<string, string | undefined>>;
}

/** The catalog at one moment: each table's metadata file, and each view's record. */
export interface Pointers {
  readonly tables: ReadonlyMap<TableName, string>;
  readonly views: ReadonlyMap<TableName, string>;
  /** Names that several have, in different letter cases. */
  readonly ambiguous: ReadonlySet<TableName>;
}

export function createCatalog(schema: string): string {
  const name = (column: string): string => `${column} varchar(255) not null`;
  return `
    create table if not exists ${quoteName(schema)}.iceberg_tables (
      ${["catalog_name", "table_namespace", "table_name"].map(name)},
      metadata_location varchar(1000), previous_metadata_location varchar(1000), iceberg_type varchar(5),
      primary key (catalog_name, table_namespace, table_name));
    create table if not exists ${quoteName(schema)}.iceberg_namespace_properties (
      ${["catalog_name", "namespace", "property_key"].map(name)}, property_value varchar(1000),
      primary key (catalog_name, namespace, property_key));
    create table ${LAKE_SCHEMA}.views (namespace text, name text, view text not null, primary key (namespace, name))`;
}

export class CatalogTables {
  private readonly session: () => Session;
  private readonly schema: () => string | undefined;
  /** The last version of each table that was read or written. */
  private readonly known = new Map<TableName, StoredTable>();

  /** `schema` is the one that has the catalog's tables, once there is a lake. */
  constructor(session: () => Session, schema: () => string | undefined) {
    this.session = session;
    this.schema = schema;
  }

  private get tables(): string {
    return `${quoteName(this.schema() ?? "")}.iceberg_tables`;
  }

  private get namespaces(): string {
    return `${quoteName(this.schema() ?? "")}.iceberg_namespace_properties`;
  }

  async pointers(): Promise<Pointers> {
    if (this.schema() === undefined) return { tables: new Map(), views: new Map(), ambiguous: new Set() };
    // A catalog that an older engine made has no column for the type.
    const rows = await this.session().rows<{ namespace: string; name: string; text: string; isView: boolean }>(
      `select table_namespace as namespace, table_name as name, metadata_location as text, false as "isView" from ${this.tables} t
       where ${OWN} and not starts_with(table_namespace, '${PRIVATE}') and to_jsonb(t) ->> 'iceberg_type' is distinct from 'VIEW'
       union all select namespace, name, view, true from ${LAKE_SCHEMA}.views`,
    );
    const [tables, views] = [new Map<TableName, string>(), new Map<TableName, string>()];
    const ambiguous = new Set<TableName>();
    for (const [name, same] of groupBy(rows, (row) => nameIn(row.namespace, row.name))) {
      if (same.length > 1) ambiguous.add(name);
      const own = same.find((row) => (row.namespace + row.name).toLowerCase() === row.namespace + row.name) ?? same[0];
      if (own !== undefined) (own.isView ? views : tables).set(name, own.text);
    }
    for (const name of this.known.keys()) if (!tables.has(name)) this.known.delete(name);
    return { tables, views, ambiguous };
  }

  async load(name: TableName, location: string): Promise<StoredTable> {
    const earlier = this.known.get(name);
    if (earlier?.location === location) return earlier;
    const table = await StoredTable.read(location, earlier);
    this.known.set(name, table);
    return table;
  }

  async loadAll(tables: Iterable<readonly [TableName, string]>): Promise<Map<TableName, StoredTable>> {
    const found = new Map<TableName, StoredTable>();
    await inParallel(
      tables,
      AT_ONCE,
      async ([name, location]) => void found.set(name, await this.load(name, location)),
    );
    return found;
  }

  /** For a version that this process has committed. */
  remember(name: TableName, table: StoredTable): void {
    this.known.set(name, table);
  }

  /** Moves a table's pointer, if it is still `from`. Either is absent for a table that is not there. */
  async swap(table: TableName, from: string | undefined, to: string | undefined): Promise<void> {
    const [namespace, name] = partsOf(table).map(quoteText);
    const entry = `${OWN} and metadata_location = ${quoteText(from ?? "")} and table_namespace = ${namespace} and table_name = ${name}`;
    const statement =
      to === undefined
        ? `delete from ${this.tables} where ${entry}`
        : from === undefined
          ? `insert into ${this.namespaces} values ('daybook', ${namespace}, 'exists', 'true') on conflict do nothing;
             insert into ${this.tables} (catalog_name, table_namespace, table_name, metadata_location)
             values ('daybook', ${namespace}, ${name}, ${quoteText(to)}) on conflict do nothing`
          : `update ${this.tables} set previous_metadata_location = metadata_location, metadata_location = ${quoteText(to)} where ${entry}`;
    if ((await this.session().run(statement)) === 0) throw new Conflict(`${table} has another version`);
  }

  async putView(table: TableName, view: View | undefined): Promise<void> {
    const [namespace, name] = partsOf(table).map(quoteText);
    const insert =
      view && `insert into ${LAKE_SCHEMA}.views values (${namespace}, ${name}, ${quoteText(JSON.stringify(view))})`;
    await this.session().run(
      `delete from ${LAKE_SCHEMA}.views where namespace = ${namespace} and name = ${name}; ${insert ?? ""}`,
    );
  }

  async addNamespace(session: Session, namespace: string): Promise<void> {
    await session.run(`insert into ${this.namespaces} values ('daybook', ${quoteText(namespace)}, 'exists', 'true')`);
  }

  /** The metadata file of a private namespace's table. */
  async resultIn(session: Session, namespace: string): Promise<string | undefined> {
    const [found] = await session.rows<{ location: string }>(
      `select metadata_location as location from ${this.tables} where ${OWN} and table_namespace = ${quoteText(namespace)}`,
    );
    return found?.location;
  }

  /** Those that begin so. The entries of private ones go with them, and any other stays if it still has a table. */
  async dropNamespaces(prefix: string, session: Session = this.session()): Promise<void> {
    await this.dropWhere(session, (namespace) => `starts_with(${namespace}, ${quoteText(prefix)})`);
  }

  async dropOrphanedResults(): Promise<void> {
    await this.dropWhere(
      this.session(),
      (namespace) => `substring(${namespace} from '^${PRIVATE}(\\d+)') not in (${LIVE_OWNERS})`,
    );
  }

  private async dropWhere(session: Session, isDue: (namespace: string) => string): Promise<void> {
    await session.run(
      `delete from ${this.tables} where ${OWN} and starts_with(table_namespace, '${PRIVATE}') and ${isDue("table_namespace")};
       delete from ${this.namespaces} where ${OWN} and ${isDue("namespace")}
         and namespace not in (select table_namespace from ${this.tables} where ${OWN})`,
    );
  }
}
