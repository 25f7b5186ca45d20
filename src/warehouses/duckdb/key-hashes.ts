import { sum } from "../../collections.ts";
import type { Duck } from "../../drivers/duckdb/duck.ts";
import { nameList } from "../../sql/clauses.ts";
import type { Column } from "../../sql/column.ts";
import { INTERVAL_COLUMN } from "../../sql/text.ts";
import type { KeyedTable, KeyIndex } from "../warehouse.ts";

/** Hashing a table costs about two scans of its keys, so it waits until a command's third merge. */
const MERGES_BEFORE = 2;
/** For all tables together, at 16 bytes a row. */
const MOST_ROWS = 16_000_000;

interface Known {
  readonly tableVersion: object;
  readonly temp: string;
  merges: number;
  /** Absent while there is no table of hashes. */
  rows?: number;
}

/** A column of numbers is as quick to scan as its hashes would be. */
function isSlowToScan(key: readonly Column[]): boolean {
  return key.length > 1 || key.some(({ type }) => type === "VARCHAR" || type === "BLOB");
}

/**
 * Temporary tables of each key's hash and interval, which a long backfill searches in place of the keys themselves.
 * They only ever gain rows, so they can name too many intervals but never too few. Nothing of them is stored.
 */
export class KeyHashes {
  private readonly duck: Duck;
  private readonly tables = new Map<string, Known>();
  private count = 0;

  constructor(duck: Duck) {
    this.duck = duck;
  }

  async indexOf({ table, key, tableVersion }: KeyedTable): Promise<KeyIndex | undefined> {
    if (!isSlowToScan(key)) return undefined;
    if (this.tables.get(table)?.tableVersion !== tableVersion || this.rows > MOST_ROWS) await this.forget(table);
    const known = this.tables.get(table) ?? { tableVersion, temp: `_daybook_hashes_${++this.count}`, merges: 0 };
    this.tables.set(table, known);
    const hash = `hash(${nameList(key)})`;
    const hashesOf = (rows: string): string => `select ${hash} as hash, ${INTERVAL_COLUMN} from ${rows}`;
    if (known.merges++ === MERGES_BEFORE) {
      const [{ n = 0 } = {}] = await this.duck.rows<{ n?: number }>(`select count(*) as n from ${table}`);
      if (this.rows + n > MOST_ROWS) return undefined;
      await this.duck.run(`create temp table ${known.temp} as ${hashesOf(table)}`);
      known.rows = n;
    }
    if (known.rows === undefined) return undefined;
    return {
      holders: async (rows): Promise<string> => `${known.temp} where hash in (select ${hash} from (${rows}))`,
      add: async (rows): Promise<void> => {
        known.rows = (known.rows ?? 0) + (await this.duck.run(`insert into ${known.temp} ${hashesOf(`(${rows})`)}`));
      },
    };
  }

  /** For when the tables may change unseen: the file is let go, or a transaction is rolled back. */
  async forgetAll(): Promise<void> {
    for (const table of [...this.tables.keys()]) await this.forget(table);
  }

  private get rows(): number {
    return sum(this.tables.values(), ({ rows = 0 }) => rows);
  }

  private async forget(table: string): Promise<void> {
    const known = this.tables.get(table);
    this.tables.delete(table);
    if (known?.rows !== undefined) await this.duck.runRegardless(`drop table if exists ${known.temp}`);
  }
}
