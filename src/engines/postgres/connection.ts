import { createReadStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import type pg from "pg";
import copy from "pg-copy-streams";
import { groupBy } from "../../collections.ts";
import type { Scratch } from "../../files/scratch.ts";
import type { PlainValue } from "../../ledger/connection.ts";
import type { Step } from "../../project/step.ts";
import { nameList } from "../../sql/clauses.ts";
import type { Column } from "../../sql/column.ts";
import { INSTANT_TYPE } from "../../sql/columns.ts";
import type { Dialect } from "../../sql/dialect.ts";
import { notAQuery, type Result, type Row } from "../../sql/results.ts";
import { isSignificant, quoteName, quoteText, tokenize } from "../../sql/text.ts";
import { forJson } from "../duckdb/codecs.ts";
import { selectOf } from "../duckdb/differences.ts";
import type { Duck } from "../duckdb/duck.ts";
import { rewriteScalars } from "../duckdb/nested.ts";
import { writeRowsTo } from "../duckdb/write-file.ts";
import type { IntervalFiles, StagedFiles } from "../staged-files.ts";
import type { Attachment, Connection, FileOptions, Transfer } from "../warehouse.ts";
import { attachmentsInPostgres } from "./attachments.ts";
import { POSTGRES } from "./dialect.ts";
import type { Session } from "./session.ts";
import { fromPostgres, storedInPostgres, toPostgres } from "./types.ts";
import { describeSelect, isOpenNumeric, unload } from "./unload.ts";
import { RESULT_TYPES } from "./values.ts";
import { putView } from "./views.ts";

/** Temporary tables get no statistics by themselves, and a large one is planned badly without. */
const ANALYZE_FROM_ROWS = 500;

export interface Schemas {
  readonly defaultSchema: string;
  readonly ledgerSchema: string;
}

/** A DuckDB value as text that COPY takes, whatever the session's zone. */
function forCopy({ name, type }: Column): string {
  const value = quoteName(name);
  if (type === INSTANT_TYPE)
    return `if(isfinite(${value}), make_timestamp(epoch_us(${value}))::varchar || 'Z', ${value}::varchar)`;
  if (type === "BLOB") return `'\\x' || hex(${value})`;
  return type !== "JSON" && storedInPostgres(type) === "JSON"
    ? `to_json(${rewriteScalars(value, type, forJson(name)) ?? value})`
    : value;
}

/** A session, for the length of one use. Its files go when the use ends. */
export class PostgresConnection implements Connection {
  readonly dialect: Dialect = POSTGRES;
  readonly defaultSchema: string;
  readonly ledgerSchema: string;
  private readonly files: () => Promise<Duck>;
  hasLedger = false;
  private isInTransaction = false;
  private readonly session: Session;
  private readonly scratch: Scratch;

  constructor(session: Session, schemas: Schemas, files: () => Promise<Duck>, scratch: Scratch) {
    this.session = session;
    this.defaultSchema = schemas.defaultSchema;
    this.ledgerSchema = schemas.ledgerSchema;
    this.files = files;
    this.scratch = scratch;
  }

  run(sql: string): Promise<number> {
    return this.session.run(sql);
  }

  rows<T = Row>(sql: string): Promise<T[]> {
    return this.session.rows<T>(sql);
  }

  async read(sql: string, params: readonly unknown[] = []): Promise<Result> {
    // A read-only transaction would still let COPY write a file.
    if (!/^(select|with|values|table|show|explain|\()$/i.test(tokenize(sql).find(isSignificant)?.text ?? ""))
      throw notAQuery();
    await this.run("begin read only");
    try {
      const query = { text: sql, values: [...params], rowMode: "array", queryMode: "extended", types: RESULT_TYPES };
      const { fields, rows } = await this.session.client.query(query as pg.QueryArrayConfig);
      return { columns: fields.map(({ name }) => name), rows };
    } finally {
      await this.session.rollBack();
    }
  }

  async createTemp(name: string, select: string): Promise<number> {
    const count = await this.run(`drop table if exists pg_temp.${name}; create temp table ${name} as ${select}`);
    if (count >= ANALYZE_FROM_ROWS) await this.run(`analyze ${name}`);
    return count;
  }

  createLateralTemp(name: string, select: string): Promise<number> {
    return this.createTemp(name, select);
  }

  columnsOf(temp: string): Promise<Column[]> {
    return describeSelect(this.session, `select * from ${temp}`);
  }

  describe(select: string): Promise<Column[]> {
    return describeSelect(this.session, select);
  }

  putView(view: string, select: string): Promise<void> {
    return putView(this.session, view, select, () => this.attachmentsOf(view));
  }

  attachmentsOf(table: string): Promise<Attachment[]> {
    return attachmentsInPostgres(this.session, table);
  }

  async catalog(): Promise<Map<string, Column[]>> {
    const rows = await this.rows<Column & { owner: string }>(
      `select lower(nspname || '.' || relname) as owner, attname as name, format_type(atttypid, atttypmod) as type
       from pg_attribute join pg_class c on c.oid = attrelid join pg_namespace n on n.oid = relnamespace
       where relkind in ('r', 'p', 'v', 'm', 'f') and attnum > 0 and not attisdropped and nspname !~ '^(pg_|information_schema$)' order by attnum`,
    );
    const owners = [...groupBy(rows, (row) => row.owner)];
    return new Map(
      owners.map(([owner, columns]) => [owner, columns.map(({ name, type }) => ({ name, type: fromPostgres(type) }))]),
    );
  }

  async append(table: string, rows: readonly (readonly PlainValue[])[]): Promise<void> {
    if (rows.length === 0) return;
    const literal = (value: PlainValue): string => (typeof value === "string" ? quoteText(value) : String(value));
    await this.run(
      `insert into ${this.ledgerSchema}.${table} values ${rows.map((row) => `(${row.map(literal).join(", ")})`).join(", ")}`,
    );
  }

  async stageFiles<T>(
    step: Step,
    inputs: readonly IntervalFiles[],
    signal: AbortSignal | undefined,
    use: (staged: StagedFiles) => Promise<T>,
  ): Promise<T> {
    return (await import("../duckdb/reader/stage.ts")).withStagedFiles(
      await this.files(),
      { ...step, refusesNul: true },
      inputs,
      signal,
      use,
    );
  }

  async fromFiles(select: string, as: string): Promise<Transfer> {
    const duck = await this.files();
    const columns = await duck.describe(select);
    const path = this.scratch.path(".csv");
    const count = await duck.run(
      `copy (select ${columns.map(forCopy).join(", ")} from (${select})) to ${quoteText(path)} (format csv, header false)`,
    );
    const insertInto = async (table: string): Promise<void> => {
      const target = this.session.client.query(
        copy.from(`copy ${table} (${nameList(columns)}) from stdin (format csv)`),
      );
      await pipeline(createReadStream(path, { highWaterMark: 1 << 20 }), target);
    };
    const relation = async (): Promise<string> => {
      const list = columns.map(({ name, type }) => `${quoteName(name)} ${toPostgres(storedInPostgres(type))}`);
      await this.run(`drop table if exists pg_temp.${as}; create temp table ${as} (${list.join(", ")})`);
      await insertInto(as);
      if (count >= ANALYZE_FROM_ROWS) await this.run(`analyze ${as}`);
      return as;
    };
    return { insertInto, relation };
  }

  async writeFile(select: string, path: string, options: FileOptions): Promise<number> {
    const columns = await describeSelect(this.session, select);
    const open = columns.filter(isOpenNumeric);
    // A sum or an average has no stated scale, so it is written with as many digits as it has.
    const widest = open.map(
      ({ name }) => `least(coalesce(max(scale(${quoteName(name)})), 0), 24) as ${quoteName(name)}`,
    );
    const [scales = {}] =
      open.length === 0
        ? []
        : await this.rows<Record<string, number>>(`select ${widest.join(", ")} from (${select}\n) q`);
    const rows = await unload(this.session, select, columns, this.scratch.path(".csv"), {
      openScaleOf: ({ name }) => scales[name] ?? 0,
    });
    return writeRowsTo(await this.files(), selectOf(rows), path, options);
  }

  async keyIndex(): Promise<undefined> {
    return undefined;
  }

  setZone(zone: string): Promise<void> {
    return this.session.setZone(zone);
  }

  async transaction<T>(action: () => Promise<T>): Promise<T> {
    if (this.isInTransaction) return action();
    await this.run("begin isolation level read committed");
    this.isInTransaction = true;
    try {
      const result = await action();
      await this.run("commit");
      return result;
    } catch (error) {
      await this.session.rollBack();
      throw error;
    } finally {
      this.isInTransaction = false;
    }
  }
}
