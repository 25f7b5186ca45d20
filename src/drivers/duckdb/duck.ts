import {
  type DuckDBConnection,
  DuckDBDateValue,
  DuckDBInstance,
  DuckDBScalarFunction,
  type DuckDBScalarMainFunction,
  DuckDBTimestampValue,
  DuckDBTypeId,
  type DuckDBValue,
  type DuckDBValueConverter,
  type Json,
  JsonDuckDBValueConverter,
  StatementType,
  VARCHAR,
} from "@duckdb/node-api";
import { codeOf, failure, messageOf } from "../../errors.ts";
import type { PlainValue } from "../../ledger/connection.ts";
import { scratchPath } from "../../scratch.ts";
import type { Column } from "../../sql/column.ts";
import { exactNumber, isoTimestamp, notAQuery, parseJsonExactly, type Result, type Row } from "../../sql/results.ts";
import { quoteText } from "../../sql/text.ts";
import { memoryLimitBytes } from "../memory.ts";

/** Where a table is: `[catalog, schema, name]`. */
export type DuckTable = readonly [string, string, string];

const toJson: DuckDBValueConverter<Json> = (value, type, converter) => {
  if (value === null) return null;
  if (typeof value === "bigint" || type.typeId === DuckDBTypeId.DECIMAL) return exactNumber(String(value));
  if (type.typeId === DuckDBTypeId.INTERVAL) return String(value);
  if (value instanceof DuckDBDateValue && !value.isFinite) return value.days > 0 ? "infinity" : "-infinity";
  if (type.typeId === DuckDBTypeId.TIMESTAMP_TZ) {
    // The client would print it in the machine's zone.
    const utc = new DuckDBTimestampValue((value as { micros: bigint }).micros);
    return utc.isFinite ? `${isoTimestamp(String(utc))}Z` : String(utc);
  }
  const json = JsonDuckDBValueConverter(value, type, converter);
  return DuckDBTypeId[type.typeId]?.startsWith("TIMESTAMP") ? isoTimestamp(String(json)) : json;
};

/** DuckDB's own advice on running out of memory names settings that a user cannot reach. */
function explained(error: unknown): unknown {
  if (
    !/^(Out of Memory Error|TransactionContext Error: Failed to commit: (could not allocate|failed to (pin|allocate)))/.test(
      messageOf(error),
    )
  )
    return error;
  const message = `DuckDB ran out of memory, of which it may take ${Math.round(memoryLimitBytes() / 1e6)} MB.`;
  return failure("out_of_memory", message, "Raise --memory-limit (or DAYBOOK_MEMORY_LIMIT).");
}

/** An in-memory DuckDB and one connection to it. It reads files, and a DuckDB warehouse attaches to it. */
export class Duck {
  private readonly instance: DuckDBInstance;
  private readonly connection: DuckDBConnection;
  private signal: AbortSignal | undefined;
  /** It holds until the transaction ends. */
  statementLimitMs: number | undefined;
  private zone = "UTC";
  /** The limit that DuckDB has been told of, and a lower one that some work has asked for. */
  private memory: { told?: number; tight?: number | undefined } = {};
  private functions = new Set<string>();

  private constructor(instance: DuckDBInstance, connection: DuckDBConnection) {
    this.instance = instance;
    this.connection = connection;
  }

  /** Starting one takes about 50 ms, so one that only parsed SQL is kept for whoever needs the next. */
  private static spare: Promise<Duck> | undefined;

  static prepare(): void {
    Duck.spare ??= Duck.start();
    // Whoever takes it hears of a fault.
    Duck.spare.catch(() => undefined);
  }

  static create(): Promise<Duck> {
    const duck = Duck.spare ?? Duck.start();
    Duck.spare = undefined;
    return duck;
  }

  /** For work that leaves nothing behind. */
  static async borrow<T>(action: (duck: Duck) => Promise<T>): Promise<T> {
    const duck = await Duck.create();
    try {
      return await action(duck);
    } finally {
      if (Duck.spare === undefined) Duck.spare = Promise.resolve(duck);
      else duck.close();
    }
  }

  private static async start(): Promise<Duck> {
    const bytes = memoryLimitBytes();
    const instance = await DuckDBInstance.create(":memory:", {
      memory_limit: `${bytes}B`,
      autoinstall_known_extensions: "false",
      temp_directory: scratchPath(".spill"),
    });
    const duck = new Duck(instance, await instance.connect());
    duck.memory.told = bytes;
    // Files are corrected in place, and the cache goes by a time that may not have changed.
    await duck.run("set TimeZone = 'UTC'; set enable_external_file_cache = false");
    return duck;
  }

  /** Until the next call, `signal` ends whichever statement is running. */
  obey(signal: AbortSignal | undefined): void {
    this.signal = signal;
  }

  /**
   * For work that streams, and would otherwise fill all the memory that it may have for little gain. If `bytes` turns out
   * to be too few, it is done again with the process's limit, so a failed `action` must leave nothing behind.
   */
  async spillingPast<T>(bytes: number, action: () => Promise<T>): Promise<T> {
    if (bytes >= memoryLimitBytes()) return action();
    this.memory.tight = bytes;
    try {
      return await action();
    } catch (error) {
      if (codeOf(error) !== "out_of_memory") throw error;
    } finally {
      this.memory.tight = undefined;
    }
    return action();
  }

  /** Gives the number of rows changed. */
  async run(sql: string): Promise<number> {
    return (await this.interruptible(() => this.connection.run(sql))).rowsChanged;
  }

  /** For clean-up, which must run even after a cancellation. */
  async runRegardless(sql: string): Promise<void> {
    await this.connection.run(sql).catch((error: unknown) => Promise.reject(explained(error)));
  }

  /** For Daybook's own queries, whose integers are all safe as numbers. */
  async rows<T = Row>(sql: string): Promise<T[]> {
    const rows = (await this.interruptible(() => this.connection.runAndReadAll(sql))).getRowObjectsJS();
    for (const row of rows) {
      for (const name in row) if (typeof row[name] === "bigint") row[name] = Number(row[name]);
    }
    return rows as T[];
  }

  async result(sql: string, params: readonly unknown[] = []): Promise<Result> {
    const values = params.map((value) => (value instanceof Date ? value.toISOString() : value)) as DuckDBValue[];
    const reader = await this.interruptible(() =>
      this.connection.runAndReadAll(sql, values.length > 0 ? values : undefined),
    );
    const isJson = reader.columnTypes().map(({ alias }) => alias === "JSON");
    const rows = reader
      .convertRows(toJson)
      .map((row) => row.map((value, at) => (isJson[at] && value !== null ? parseJsonExactly(String(value)) : value)));
    return { columns: reader.columnNames(), rows };
  }

  /** Refuses all but a query: a read-only transaction would still let COPY write a file, or SET change the session. */
  async demandQuery(sql: string): Promise<void> {
    const statement = await this.connection.prepare(sql);
    const { statementType } = statement;
    statement.destroySync();
    if (statementType !== StatementType.SELECT && statementType !== StatementType.EXPLAIN) throw notAQuery();
  }

  async describe(select: string): Promise<Column[]> {
    const rows = await this.rows<{ column_name: string; column_type: string }>(`describe ${select}`);
    return rows.map((row) => ({ name: row.column_name, type: row.column_type }));
  }

  async setZone(zone: string): Promise<void> {
    if (zone !== this.zone) await this.run(`set TimeZone = ${quoteText(zone)}`);
    this.zone = zone;
  }

  /** Appends to a table of VARCHAR and BIGINT columns. */
  async append(
    [catalog, schema, table]: DuckTable,
    fill: (add: (row: readonly PlainValue[]) => void) => void | Promise<void>,
  ): Promise<void> {
    const appender = await this.connection.createAppender(table, schema, catalog);
    try {
      await fill((row) => {
        for (const value of row) {
          if (value === null) appender.appendNull();
          else if (typeof value === "string") appender.appendVarchar(value);
          else appender.appendBigInt(BigInt(value));
        }
        appender.endRow();
      });
    } finally {
      appender.closeSync();
    }
  }

  /** Makes a function from text to text known to SQL. */
  defineFunction(name: string, convert: (text: string) => string): void {
    if (this.functions.has(name)) return;
    this.functions.add(name);
    const mainFunction: DuckDBScalarMainFunction = (_, input, output) => {
      const texts = input.getColumnVector(0);
      for (let row = 0; row < input.rowCount; row++) {
        const text = texts.getItem(row);
        output.setItem(row, text === null ? null : convert(String(text)));
      }
      output.flush();
    };
    this.connection.registerScalarFunction(
      DuckDBScalarFunction.create({ name, mainFunction, parameterTypes: [VARCHAR], returnType: VARCHAR }),
    );
  }

  /** Runs `action` in a transaction. The functions that it defines are rolled back with it. */
  async transaction<T>(action: () => Promise<T>): Promise<T> {
    const before = [...this.functions];
    await this.run("begin");
    try {
      const result = await action();
      // Never interrupted, so that its outcome is always known.
      await this.runRegardless("commit");
      return result;
    } catch (error) {
      await this.runRegardless("rollback").catch(() => undefined);
      this.functions = new Set(before);
      throw error;
    } finally {
      this.statementLimitMs = undefined;
    }
  }

  close(): void {
    this.connection.closeSync();
    this.instance.closeSync();
  }

  private async interruptible<T>(action: () => Promise<T>): Promise<T> {
    const { signal, memory } = this;
    const bytes = memory.tight ?? memoryLimitBytes();
    if (bytes !== memory.told) await this.connection.run(`set memory_limit = '${bytes}B'`);
    memory.told = bytes;
    signal?.throwIfAborted();
    let timer: NodeJS.Timeout | undefined;
    // An interrupt that arrives before the statement has begun is lost, so it is repeated.
    const interrupt = (): void => {
      timer ??= setInterval(() => this.connection.interrupt(), 10);
    };
    const limit = this.statementLimitMs && setTimeout(interrupt, this.statementLimitMs);
    signal?.addEventListener("abort", interrupt, { once: true });
    try {
      return await action();
    } catch (error) {
      throw signal?.aborted ? signal.reason : explained(error);
    } finally {
      signal?.removeEventListener("abort", interrupt);
      clearTimeout(limit);
      clearInterval(timer);
    }
  }
}

/** A list of paths for DuckDB's readers, which would otherwise take `[` and `*` in a name for a glob. */
export function pathList(paths: readonly string[]): string {
  return `[${paths.map((path) => quoteText(path.replace(/[*?[]/g, "[$&]"))).join(", ")}]`;
}
