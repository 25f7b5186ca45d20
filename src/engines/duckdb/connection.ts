import { groupBy } from "../../collections.ts";
import { failure, messageOf } from "../../errors.ts";
import type { PlainValue } from "../../ledger/connection.ts";
import { LEDGER_SCHEMA } from "../../ledger/format.ts";
import type { Step } from "../../project/step.ts";
import type { Column } from "../../sql/column.ts";
import type { Dialect } from "../../sql/dialect.ts";
import type { Result, Row } from "../../sql/results.ts";
import { quoteText, VIEW_ALIAS } from "../../sql/text.ts";
import type { IntervalFiles, StagedFiles } from "../staged-files.ts";
import type { Attachment, Connection, FileOptions, KeyedTable, KeyIndex, Transfer } from "../warehouse.ts";
import { attachmentsInDuckDb } from "./attachments.ts";
import { DUCKDB } from "./dialect.ts";
import type { Duck } from "./duck.ts";
import { KeyHashes } from "./key-hashes.ts";
import { writeRowsTo } from "./write-file.ts";

/** The name that the file is first attached under, which no schema is likely to share. */
export const CATALOG = "daybook_warehouse";

export class DuckConnection implements Connection {
  readonly dialect: Dialect = DUCKDB;
  readonly defaultSchema: string = "main";
  readonly ledgerSchema: string = LEDGER_SCHEMA;
  readonly duck: Duck;
  readonly keyHashes: KeyHashes;
  hasLedger = false;
  /** The name that the file is attached under now. */
  database: string = CATALOG;
  private isInTransaction = false;
  /** Temporary tables hold memory until they are dropped. */
  private readonly temps = new Set<string>();

  constructor(duck: Duck) {
    this.duck = duck;
    this.keyHashes = new KeyHashes(duck);
  }

  async stageFiles<T>(
    step: Step,
    inputs: readonly IntervalFiles[],
    signal: AbortSignal | undefined,
    use: (staged: StagedFiles) => Promise<T>,
  ): Promise<T> {
    return (await import("./reader/stage.ts")).withStagedFiles(
      this.duck,
      { ...step, isInTransaction: this.isInTransaction },
      inputs,
      signal,
      use,
    );
  }

  run(sql: string): Promise<number> {
    return this.duck.run(sql);
  }

  rows<T = Row>(sql: string): Promise<T[]> {
    return this.duck.rows<T>(sql);
  }

  async read(sql: string, params: readonly unknown[] = []): Promise<Result> {
    await this.duck.demandQuery(sql);
    await this.run("begin transaction read only");
    return this.duck.result(sql, params).finally(() => this.duck.runRegardless("rollback"));
  }

  async createTemp(name: string, select: string): Promise<number> {
    const [{ Count: count = 0 } = {}] = await this.rows<{ Count?: number }>(
      `create or replace temp table ${name} as ${select}`,
    );
    if (count > 50_000) this.temps.add(name);
    return count;
  }

  async createLateralTemp(name: string, select: string): Promise<number> {
    // In DuckDB 2.0 these two break plans as plain as a lateral join of two counts.
    await this.run("set disabled_optimizers = 'projection_pullup,top_n_window_elimination'");
    try {
      return await this.createTemp(name, select);
    } catch (error) {
      const [reason = ""] = messageOf(error).split("\n");
      if (!/^INTERNAL|correlated|SET OPERATION/.test(reason)) throw error;
      throw failure(
        "per_unsupported",
        `DuckDB cannot run this SQL for many values at once: ${reason}.`,
        "ROLLUP, and LIMIT inside UNION, EXCEPT or INTERSECT, are known causes. Write it another way, or leave out `per`.",
      );
    } finally {
      // A failed transaction takes no statement. The setting then stays until the next call, which only costs speed.
      await this.duck.runRegardless("reset disabled_optimizers").catch(() => undefined);
    }
  }

  columnsOf(temp: string): Promise<Column[]> {
    return this.duck.describe(temp);
  }

  describe(select: string): Promise<Column[]> {
    return this.duck.describe(`select * from (${select}) q`);
  }

  async putView(view: string, select: string): Promise<void> {
    await this.run(`create or replace view ${view} as select * from (${select}) ${VIEW_ALIAS}`);
  }

  attachmentsOf(table: string): Promise<Attachment[]> {
    return attachmentsInDuckDb(this.duck, this.database, table);
  }

  async catalog(): Promise<Map<string, Column[]>> {
    const rows = await this.rows<Column & { owner: string }>(
      `select lower(schema_name || '.' || table_name) as owner, column_name as name, data_type as type
       from duckdb_columns() where database_name = ${quoteText(this.database)} order by column_index`,
    );
    return new Map(
      [...groupBy(rows, (row) => row.owner)].map(([owner, columns]) => [
        owner,
        columns.map(({ name, type }) => ({ name, type })),
      ]),
    );
  }

  async append(table: string, rows: readonly (readonly PlainValue[])[]): Promise<void> {
    if (rows.length === 0) return;
    await this.duck.append([this.database, LEDGER_SCHEMA, table], (add) => {
      for (const row of rows) add(row);
    });
  }

  async fromFiles(select: string): Promise<Transfer> {
    return {
      insertInto: async (table): Promise<void> => void (await this.run(`insert into ${table} by name ${select}`)),
      relation: async (): Promise<string> => `(${select})`,
    };
  }

  writeFile(select: string, path: string, options: FileOptions): Promise<number> {
    return writeRowsTo(this.duck, select, path, options);
  }

  keyIndex(of: KeyedTable): Promise<KeyIndex | undefined> {
    return this.keyHashes.indexOf(of);
  }

  setZone(zone: string): Promise<void> {
    return this.duck.setZone(zone);
  }

  async transaction<T>(action: () => Promise<T>): Promise<T> {
    if (this.isInTransaction) return action();
    await this.run("begin");
    this.isInTransaction = true;
    try {
      const result = await action();
      // Never interrupted, so that its outcome is always known.
      await this.duck.runRegardless("commit");
      return result;
    } catch (error) {
      await this.duck.runRegardless("rollback").catch(() => undefined);
      await this.keyHashes.forgetAll().catch(() => undefined);
      throw error;
    } finally {
      this.isInTransaction = false;
    }
  }

  async dropLargeTemps(): Promise<void> {
    for (const name of this.temps) await this.duck.runRegardless(`drop table if exists ${name}`);
    this.temps.clear();
  }
}
