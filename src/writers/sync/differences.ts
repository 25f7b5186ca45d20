// Compares a table with what a sync has sent, in a DuckDB of its own, so that the warehouse is not held while it sends.

import { INTERVAL_FIELD } from "../../drivers/duckdb/codecs.ts";
import { Duck, pathList } from "../../drivers/duckdb/duck.ts";
import { exactBytes } from "../../drivers/duckdb/fingerprint.ts";
import { OWN_PARQUET } from "../../drivers/duckdb/write-file.ts";
import { failure } from "../../errors.ts";
import { amongColumns } from "../../origins/query.ts";
import type { Column } from "../../sql/column.ts";
import { objectsOf, type Row } from "../../sql/results.ts";
import { quoteName, quoteText } from "../../sql/text.ts";
import { inFingerprintOrder } from "../../tables/checksums.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import type { Sending } from "./record.ts";
import { keyChanged } from "./standing.ts";

const [DUE, ROWS] = ["_daybook_sync_due", "_daybook_sync_rows"];

export interface Batch {
  readonly upserts: Row[];
  readonly deletes: Row[];
}

export interface Comparison {
  readonly step: string;
  /** The table, as `copyTable` wrote it. */
  readonly path: string;
  readonly key: readonly string[];
  /** With its files on this machine. */
  readonly last: Sending | undefined;
  /** Every row counts as differing. */
  readonly sendsAll: boolean;
  /** A row that is sent under another of these differs. */
  readonly version: unknown;
}

/** A view's SQL runs in `zone`. */
export async function copyTable(connection: Connection, select: string, path: string, zone: string): Promise<void> {
  await connection.files.write(select, path, { ...OWN_PARQUET, zone });
}

/** With each interval as its text, however deep it lies. */
function unwrapped<T>(rows: T): T {
  return JSON.parse(JSON.stringify(rows), (_, value) => value?.[INTERVAL_FIELD] ?? value);
}

/** A number is given alike whatever its type. */
function formOf(type: string): string {
  return /^(U?[A-Z]*INT|U?INTEGER|DECIMAL\(.*\))$/.test(type) ? "a number" : type;
}

function parquet(path: string): string {
  return `read_parquet(${pathList([path])}, hive_partitioning = false)`;
}

/** A key's columns are k0, k1 and so on, and its row's fingerprint is p1 and p2. Those are 0 where the receiver may have anything. */
export class Differences {
  upserts = 0;
  deletes = 0;
  /** How many keys the receiver may have. */
  known = 0;
  private readonly duck: Duck;
  private readonly given: Comparison;
  private readonly keys: string;
  private key: readonly string[] = [];
  private columns: readonly Column[] = [];
  private last: Sending | undefined;

  private constructor(duck: Duck, given: Comparison) {
    this.duck = duck;
    this.given = given;
    this.keys = given.key.map((_, at) => `k${at}`).join(", ");
  }

  static during<T>(given: Comparison, signal: AbortSignal, use: (found: Differences) => Promise<T>): Promise<T> {
    return Duck.borrow(async (duck) => {
      duck.obey(signal);
      try {
        await duck.setZone("UTC");
        const found = new Differences(duck, given);
        await found.find();
        return await use(found);
      } finally {
        duck.obey(undefined);
        await duck.runRegardless(`drop table if exists ${DUE}; drop table if exists ${ROWS}`);
      }
    });
  }

  writeBase(path: string): Promise<void> {
    return this.write(this.received() ?? `select ${this.keys}, p1, p2 from ${DUE} limit 0`, path);
  }

  writeDue(path: string): Promise<void> {
    return this.write(`select n, ${this.keys}, p1, p2 from ${DUE}`, path);
  }

  /** The deletes come first, since a receiver may take two keys for one. */
  async *batches(size: number): AsyncGenerator<Batch> {
    const { duck, key, columns, deletes: deleteCount } = this;
    const values = columns.map(({ name }) => `t.${quoteName(name)}`);
    const given = columns.some(({ type }) => type.includes(INTERVAL_FIELD)) ? unwrapped : <T>(rows: T): T => rows;
    await duck.run(
      `create or replace temp table ${ROWS} as select d.n, ${values.map((value, at) => `${value} as c${at}`).join(", ")}
       from ${this.numbered()} t join ${DUE} d on d.place = t._daybook_place order by d.n`,
    );
    const rowsOf = async (names: readonly string[], select: string, where: string): Promise<Row[]> =>
      objectsOf({ columns: names, rows: given((await duck.result(`${select} where ${where} order by n`)).rows) });
    const names = columns.map(({ name }) => name);
    const page = size * Math.ceil(10_000 / size);
    for (let from = 0; from < deleteCount + this.upserts; from += page) {
      const inPage = `n > ${from} and n <= ${from + page}`;
      const deletes = await rowsOf(key, `select ${this.keys} from ${DUE}`, `${inPage} and n <= ${deleteCount}`);
      const upserts = await rowsOf(names, `select * exclude (n) from ${ROWS}`, inPage);
      for (let at = 0; at < deletes.length + upserts.length; at += size) {
        const [first, last] = [at, at + size].map((place) => Math.max(0, place - deletes.length));
        yield { upserts: upserts.slice(first, last), deletes: deletes.slice(at, at + size) };
      }
    }
  }

  private numbered(): string {
    return `(select *, row_number() over () as _daybook_place from ${parquet(this.given.path)})`;
  }

  /** What the receiver has. The batch after the last that was recorded may or may not have arrived. */
  private received(): string | undefined {
    const { keys, last } = this;
    const { sendsAll } = this.given;
    if (last === undefined) return undefined;
    const touched = `(from ${parquet(last.due)} where n <= ${last.sent + last.batch})`;
    const print = (name: string): string => `if(n > ${last.sent}, 0, ${name})::ubigint as ${name}`;
    const known = `select ${keys}, p1, p2 from ${parquet(last.base)} anti join ${touched} using (${keys})
      union all select ${keys}, ${print("p1")}, ${print("p2")} from ${touched} where p1 is not null or n > ${last.sent}`;
    return sendsAll ? `select ${keys}, 0::ubigint as p1, 0::ubigint as p2 from (${known})` : known;
  }

  private async find(): Promise<void> {
    const { duck, keys } = this;
    const { path, version } = this.given;
    this.columns = await duck.describe(`select * from ${parquet(path)}`);
    this.key = amongColumns(
      this.columns.map(({ name }) => name),
      this.given.key,
      "`key`",
    );
    this.last = await this.comparable();
    const columns = inFingerprintOrder(this.columns);
    const print = `xor(md5_number(${exactBytes(columns)}), md5_number(${quoteText(JSON.stringify([columns, version]))}))`;
    const own = `select ${this.key.map((name, at) => `${quoteName(name)} as k${at}`).join(", ")}, ${print} as print, _daybook_place as place from ${this.numbered()}`;
    const now = `select ${keys}, (print >> 64)::ubigint as p1, (print & 18446744073709551615)::ubigint as p2, place from (${own})`;
    const received = this.received();
    const both = received === undefined ? now : `${now} union all select *, null from (${received})`;
    const isNow = "filter (place is not null)";
    await duck.run(
      `create or replace temp table ${DUE} as select row_number() over (order by place is not null, ${keys}) as n, * from (
         select ${keys}, min(p1) ${isNow} as p1, min(p2) ${isNow} as p2, min(place) as place, count(place) as times
         from (${both}) b group by ${keys}
         having count(*) <> 2 or count(place) <> 1 or min(b.p1) <> max(b.p1) or min(b.p2) <> max(b.p2))`,
    );
    await this.refuseBadKeys();
    const [counts] = await duck.rows<Pick<Differences, "upserts" | "deletes" | "known">>(
      `select count(place) as upserts, count(*) - count(place) as deletes, ${received === undefined ? 0 : `(select count(*) from (${received}))`} as known from ${DUE}`,
    );
    Object.assign(this, counts);
  }

  /** The last sending, unless its keys were of other types. The receiver would take the same key in two forms for two. */
  private async comparable(): Promise<Sending | undefined> {
    const { last, sendsAll, step } = this.given;
    if (last === undefined) return undefined;
    const shown = (columns: readonly (Column | undefined)[]): string =>
      columns.map((column, at) => `${this.key[at]} as ${formOf(column?.type ?? "")}`).join(", ");
    const was = shown(await this.duck.describe(`select ${this.keys} from ${parquet(last.due)}`));
    const is = shown(this.key.map((name) => this.columns.find((column) => column.name === name)));
    if (was !== is && !sendsAll) throw keyChanged(step, is, was);
    return was === is ? last : undefined;
  }

  private async refuseBadKeys(): Promise<void> {
    const shown = this.key.map((name, at) => `${quoteText(`${name}=`)} || coalesce(left(k${at}::varchar, 60), 'NULL')`);
    const hasNull = this.key.map((_, at) => `k${at} is null`).join(" or ");
    const [bad] = await this.duck.rows<{ value: string; times: number }>(
      `select ${shown.join(" || ', ' || ")} as value, times from ${DUE} where times > 1 or ${hasNull} limit 1`,
    );
    if (bad === undefined) return;
    throw failure(
      "bad_key",
      `The key (${bad.value}) ${bad.times > 1 ? `is in ${bad.times} rows` : "has a NULL"}, so nothing was sent.`,
      "Give a `key` that identifies each row.",
    );
  }

  private async write(select: string, path: string): Promise<void> {
    await this.duck.run(`copy (${select}) to ${quoteText(path)} (format parquet, use_tmp_file false)`);
  }
}
