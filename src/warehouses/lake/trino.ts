// Runs a SELECT on Trino. It reads each table at the draft's snapshot, and writes its result to a table of its own. Those rows
// are then staged like any others, so Trino never writes to a step's table, and the commit is the usual one.

import { randomBytes } from "node:crypto";
import { DUCKDB } from "../../drivers/duckdb/dialect.ts";
import type { Trino, TrinoResult } from "../../drivers/trino/client.ts";
import { resultColumn, trinoTypeOf } from "../../drivers/trino/types.ts";
import { codeOf, failure, present } from "../../errors.ts";
import type { Column } from "../../sql/column.ts";
import { INSTANT_TYPE } from "../../sql/columns.ts";
import type { Dialect } from "../../sql/dialect.ts";
import { quoteName, quoteText, tokenize } from "../../sql/text.ts";
import { shapeOfType } from "../../sql/types.ts";
import { PRIVATE } from "./catalog-tables.ts";
import type { Writer } from "./commit.ts";
import { Conflict } from "./conflict.ts";
import type { Draft } from "./draft.ts";
import type { Engine } from "./engine.ts";
import { recordFiles } from "./file-records.ts";
import { currentSnapshotOf } from "./iceberg/metadata.ts";
import { duckTypeOf, icebergTypeOf } from "./iceberg/types.ts";
import { rowsIn } from "./parquet.ts";
import { StoredTable } from "./stored.ts";
import { asStored, dataFilesOf, type LakeTable, type TableName, tableName } from "./table.ts";

function typeSql(type: string): string {
  return trinoTypeOf(duckTypeOf(icebergTypeOf({ name: "", type }, () => 0)));
}

/** Trino's instants carry a zone, by which it takes their dates, and Iceberg's come in UTC. Absent for a type that has none. */
function inSessionZone(value: string, type: string, depth: number = 0): string | undefined {
  const [shape, key, item] = [shapeOfType(type), `_daybook_key_${depth}`, `_daybook_item_${depth}`];
  const inner = (part: string, of: string): string => inSessionZone(part, of, depth + 1) ?? part;
  if (!type.includes(INSTANT_TYPE)) return undefined;
  if (shape.is === "scalar") return type === INSTANT_TYPE ? `at_timezone(${value}, current_timezone())` : undefined;
  if (shape.is === "list") return `transform(${value}, ${item} -> ${inner(item, shape.of)})`;
  if (shape.is === "map")
    return `transform_values(transform_keys(${value}, (${key}, ${item}) -> ${inner(key, shape.key)}), (${key}, ${item}) -> ${inner(item, shape.value)})`;
  const fields = shape.fields.map((field, at) => inner(`${value}[${at + 1}]`, field.type));
  return `if(${value} is not null, cast(row(${fields.join(", ")}) as ${typeSql(type)}))`;
}

/** As much of a dialect as it takes to select a step's rows. */
export const TRINO: Dialect = {
  ...DUCKDB,
  typeSql,
  instant: (ms) => `timestamp '${new Date(ms).toISOString().replace("T", " ").replace("Z", " UTC")}'`,
  instantAt: (wallTime, zone) => `with_timezone(cast(${wallTime} as timestamp(6)), ${quoteText(zone)})`,
  selected: ({ name, type }) => `${inSessionZone(quoteName(name), type) ?? quoteName(name)} as ${quoteName(name)}`,
  fingerprint(): never {
    throw failure("trino_sql", "A step on Trino cannot read versions().", "Put those in a table(), and read that.");
  },
};

/** A table's rows as they are in the draft, or with `isEmpty` only its columns. A snapshot has the columns of its own day. */
function relationOf(name: TableName, table: LakeTable, isEmpty: boolean): string {
  const metadata = table.stored?.metadata;
  const snapshot = isEmpty || metadata === undefined ? undefined : currentSnapshotOf(metadata);
  const then = metadata?.schemas.find((schema) => schema["schema-id"] === snapshot?.["schema-id"]);
  const list = table.layout.columns.map((column) => {
    const field = then?.fields.find(({ id }) => id === column.id);
    const isSame = JSON.stringify(field?.type) === JSON.stringify(column.stored);
    const value = field === undefined ? "null" : quoteName(field.name);
    return `${isSame ? value : `cast(${value} as ${typeSql(column.type)})`} as ${quoteName(column.name)}`;
  });
  if (snapshot !== undefined && then === undefined)
    throw failure(
      "bad_lake",
      `The snapshot of ${name} does not say which columns it has.`,
      "Copy the table in a step on DuckDB.",
    );
  return `(select ${list.join(", ")} ${snapshot ? `from ${name} for version as of ${snapshot["snapshot-id"]}` : "where false"})`;
}

export class TrinoCluster {
  private readonly trino: Trino;
  /** Its name for the lake's catalog. */
  private catalog: string | undefined;

  constructor(trino: Trino) {
    this.trino = trino;
  }

  /** The columns of a SELECT, which reads no row. */
  async describe(draft: Draft, select: string, zone: string, signal: AbortSignal | undefined): Promise<Column[]> {
    return (await this.columnsOf(draft, select, zone, signal)).map((column) => {
      const { name, type } = resultColumn(column, "");
      return { name, type };
    });
  }

  /** Puts a SELECT's rows in a temporary table of DuckDB's. */
  async createTemp(
    {
      writer,
      engine,
      draft,
      signal,
    }: { writer: Writer; engine: Engine; draft: Draft; signal: AbortSignal | undefined },
    temp: string,
    select: string,
    zone: string,
  ): Promise<void> {
    const columns = (await this.columnsOf(draft, select, zone, signal)).map((column, at) =>
      resultColumn(column, `c${at}`),
    );
    const [pinned, inputs] = await this.pinned(draft, select, false);
    const namespace = `${PRIVATE}${writer.id}_${randomBytes(4).toString("hex")}`;
    const folder = `${writer.root}/${namespace}`;
    const session = await writer.outside();
    await recordFiles(session, [`${folder}/`], writer.id);
    try {
      await writer.catalog.addNamespace(session, namespace);
      const within = { zone, signal, catalog: await this.catalogWith(namespace, signal) };
      await this.trino.query(
        `create table ${namespace}.result with (format = 'PARQUET', location = ${quoteText(folder)}) as
         select ${columns.map(({ stored }, at) => `${stored} as c${at}`).join(", ")} from (${pinned}) q (${columns.map((_, at) => `c${at}`)})`,
        within,
      );
      const location = present(await writer.catalog.resultIn(session, namespace), "the table that Trino made");
      const result = asStored(await StoredTable.read(location, undefined));
      const files = await dataFilesOf(result);
      const list = columns.map(({ name, type }, at) => `cast(c${at} as ${type}) as ${quoteName(name)}`);
      await draft.withPaths(files, (pathOf) =>
        engine.duck.run(
          `create or replace temp table ${temp} as select ${list.join(", ")} from (${rowsIn(result.layout, files, pathOf)})`,
        ),
      );
    } catch (error) {
      // A rebuild takes a table's snapshots with it.
      const now = codeOf(error) === "trino_sql" ? await writer.catalog.pointers() : draft.pointers;
      const moved = inputs.find((name) => now.tables.get(name) !== draft.pointers.tables.get(name));
      throw moved === undefined ? error : new Conflict(`${moved} has another version`);
    } finally {
      // Whatever is left is the sweeper's, once this process has gone.
      await writer.catalog
        .dropNamespaces(namespace, session)
        .then(() => recordFiles(session, [`${folder}/`]))
        .catch(() => undefined);
    }
  }

  private async columnsOf(
    draft: Draft,
    select: string,
    zone: string,
    signal: AbortSignal | undefined,
  ): Promise<TrinoResult["columns"]> {
    const [unread] = await this.pinned(draft, select, true);
    // It is given no catalog, so a table that the SQL names itself binds only with all three parts.
    const { columns } = await this.trino.query(`select * from (${unread}) q limit 0`, { zone, signal });
    const [[plan] = []] = (await this.trino.query(`explain (type io, format json) ${unread}`, { zone, signal })).rows;
    const [other] = JSON.parse(String(plan)).inputTableColumnInfos as {
      table: { catalog: string; schemaTable: object };
    }[];
    if (other === undefined) return columns;
    throw failure(
      "outside-read",
      `It reads ${[other.table.catalog, ...Object.values(other.table.schemaTable)].join(".")} by name, and nothing would be redone when that changes.`,
      "On Trino, read only steps, with ref() or interval_rows(). An external() step can name another table of the lake.",
    );
  }

  /** The SELECT with each of the lake's tables as the draft has it, and their names. */
  private async pinned(draft: Draft, select: string, isEmpty: boolean): Promise<[string, TableName[]]> {
    const [tokens, inputs] = [tokenize(select), new Set<TableName>()];
    const texts = tokens.map(({ text }) => text);
    for (const at of texts.keys()) {
      if (texts[at - 2]?.toLowerCase() !== "from" || texts[at + 1] !== "." || tokens[at + 2]?.kind !== "name") continue;
      const name = tableName(texts.slice(at, at + 3).join(""));
      const table = await draft.table(name);
      if (table === undefined) continue;
      if (!isEmpty && draft.tables.has(name))
        throw failure("trino_sql", `Trino cannot see the changes to ${name}, which are not committed.`);
      texts.fill("", at, at + 3)[at] = relationOf(name, table, isEmpty);
      draft.noteRead(name, isEmpty ? undefined : (changed): boolean => changed.length > 0);
      inputs.add(name);
    }
    return [texts.join(""), [...inputs]];
  }

  private async catalogWith(namespace: string, signal: AbortSignal | undefined): Promise<string> {
    if (this.catalog !== undefined) return this.catalog;
    const all = await this.trino.query(
      "select catalog_name from system.metadata.catalogs where connector_name = 'iceberg'",
      { signal },
    );
    const faults: string[] = [];
    for (const catalog of all.rows.map(String)) {
      const found = await this.trino
        .query(`select 1 from information_schema.schemata where schema_name = '${namespace}'`, { signal, catalog })
        .catch((error: unknown) =>
          codeOf(error)?.match(/^trino(_sql)?$/)
            ? void faults.push(` For ${catalog}, ${(error as Error).message}`)
            : Promise.reject(error),
        );
      if (!found?.rows.length) continue;
      this.catalog = catalog;
      return catalog;
    }
    throw failure(
      "trino_catalog",
      `Trino at ${this.trino.label} has no catalog that is this lake's.${faults.join("")}`,
      "Give it one with connector.name=iceberg, iceberg.catalog.type=jdbc, iceberg.jdbc-catalog.catalog-name=daybook, and this warehouse's connection-url.",
    );
  }
}
