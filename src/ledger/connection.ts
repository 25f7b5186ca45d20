import type { Dialect } from "../sql/dialect.ts";
import type { Row } from "../sql/results.ts";

export type PlainValue = string | number | null;

/** An engine that runs Daybook's own SQL. */
export interface SqlRunner {
  readonly dialect: Dialect;
  /** Gives the number of rows changed. */
  run(sql: string): Promise<number>;
  rows<T = Row>(sql: string): Promise<T[]>;
}

export interface LedgerSql extends SqlRunner {
  /** Appends to a table of the ledger. */
  append(table: string, rows: readonly (readonly PlainValue[])[]): Promise<void>;
}

/** One piece of work, for a warehouse that computes with no lock. */
export interface UnlockedWork<T> {
  /** Reads the ledger, at the moment that the tables are then read at. */
  look(): Promise<unknown>;
  /** Does the work on that ledger, and stores nothing in it. */
  compute(): Promise<unknown>;
  /** Does it again in a transaction, under the lock. The warehouse answers from what it computed, if that still holds. */
  commit(): Promise<T>;
}

/** What the ledger needs of a warehouse. */
export interface LedgerConnection {
  /** The engine that holds the ledger, which need not be the one that runs steps' SQL. */
  readonly ledger: LedgerSql;
  /** `_daybook`, but for an environment that shares a database with its base. */
  readonly ledgerSchema: string;
  /** Whether the ledger exists. Until the first write it does not. */
  readonly hasLedger: boolean;
  /**
   * Commits if `action` returns, and rolls back if it throws. No error may be caught inside it. A call inside another
   * joins that one.
   */
  transaction<T>(action: () => Promise<T>): Promise<T>;
  /** Absent where all work is done under the lock. */
  unlocked?<T>(work: UnlockedWork<T>): Promise<T>;
}
