// Runs a SELECT on Trino. It reads each table at the draft's snapshot, and writes its result to a table of its own. Those rows
// are then staged like any others, so Trino never writes to a step's table, and the commit is the usual one.

import { randomBytes } from "node:crypto";
import type { Trino, TrinoResult } from "../../drivers/trino/client.ts";
import { resultColumn } from "../../drivers/trino/types.ts";
import { codeOf, failure, messageOf, present } from "../../errors.ts";
import type { Column } from "../../sql/column.ts";
import { isSignificant, plainName, quoteName, quoteText, tokenize } from "../../sql/text.ts";
import type { RemoteSelect } from "../warehouse.ts";
import { PRIVATE } from "./catalog-tables.ts";
import type { Writer } from "./commit.ts";
import { Conflict } from "./conflict.ts";
import type { Draft } from "./draft.ts";
import type { Engine } from "./engine.ts";
import { recordFiles } from "./file-records.ts";
import { rowsIn } from "./parquet.ts";
import { StoredTable } from "./stored.ts";
import { asStored, dataFilesOf, type TableName, tableName } from "./table.ts";
import { relationOf } from "./trino-sql.ts";

const ONLY_STEPS =
  "On Trino, read only steps, with ref() or interval_rows(). An external() step can name another table of the lake.";

export class TrinoCluster {
  private readonly trino: Trino;
  /** Its name for the lake's catalog. */
  private catalog: string | undefined;

  constructor(trino: Trino) {
    this.trino = trino;
  }

  /** The columns of a SELECT, which reads no row. */
  async describe(draft: Draft, select: RemoteSelect, signal: AbortSignal | undefined): Promise<Column[]> {
    return (await this.columnsOf(draft, select, signal)).map((column) => {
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
    select: RemoteSelect,
  ): Promise<void> {
    const columns = (await this.columnsOf(draft, select, signal)).map((column, at) => resultColumn(column, `c${at}`));
    const [pinned, inputs] = await this.pinned(draft, select, false);
    const namespace = `${PRIVATE}${writer.id}_${randomBytes(4).toString("hex")}`;
    const folder = `${writer.root}/${namespace}`;
    const session = await writer.outside();
    await recordFiles(session, [`${folder}/`], writer.id);
    try {
      await writer.catalog.addNamespace(session, namespace);
      const within = { zone: select.zone, signal, catalog: await this.catalogWith(namespace, signal) };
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
    select: RemoteSelect,
    signal: AbortSignal | undefined,
  ): Promise<TrinoResult["columns"]> {
    const [unread] = await this.pinned(draft, select, true);
    // It is given no catalog, so a table that the SQL names itself binds only with all three parts.
    const { columns } = await this.trino
      .query(`select * from (${unread}) q limit 0`, { zone: select.zone, signal })
      .catch((error: unknown) => {
        throw /(Schema|Catalog) must be specified/.test(messageOf(error))
          ? failure("outside-read", "It names a table itself.", ONLY_STEPS)
          : error;
      });
    await this.refuseNamedTables(unread, signal);
    return columns;
  }

  /** A name of three parts may also be a field of a column, so Trino is asked. */
  private async refuseNamedTables(sql: string, signal: AbortSignal | undefined): Promise<void> {
    const words = tokenize(sql).filter(isSignificant);
    let catalogs: string[] | undefined;
    for (const [at, first] of words.entries()) {
      if (words[at - 1]?.text === "." || words[at + 1]?.text !== "." || words[at + 3]?.text !== ".") continue;
      catalogs ??= (await this.trino.query("show catalogs", { signal })).rows.map(String);
      if (!catalogs.includes(plainName(first).toLowerCase())) continue;
      const name = words
        .slice(at, at + 5)
        .map(({ text }) => text)
        .join("");
      const isTable = (): Promise<boolean> =>
        this.trino.query(`select 1 from ${name} limit 0`, { signal }).then(
          () => true,
          (error: unknown) => (codeOf(error) === "trino_sql" ? false : Promise.reject(error)),
        );
      if (words[at + 5]?.text === "(" || (await isTable()))
        throw failure(
          "outside-read",
          `It reads ${name} by name, and nothing would be redone when that changes.`,
          ONLY_STEPS,
        );
    }
  }

  /** The SELECT with each of the lake's tables as the draft has it, and their names. */
  private async pinned(draft: Draft, select: RemoteSelect, isEmpty: boolean): Promise<[string, TableName[]]> {
    const [tokens, inputs] = [tokenize(select.sql), new Set<TableName>()];
    const texts = tokens.map(({ text }) => text);
    for (const at of texts.keys()) {
      if (texts[at - 2]?.toLowerCase() !== "from" || texts[at + 1] !== "." || tokens[at + 2]?.kind !== "name") continue;
      const name = tableName(texts.slice(at, at + 3).join(""));
      const table = select.tables.some((each) => tableName(each) === name) ? await draft.table(name) : undefined;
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
            ? void faults.push(` For ${catalog}, ${messageOf(error)}`)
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
