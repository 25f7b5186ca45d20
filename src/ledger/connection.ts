import type { Dialect } from "../sql/dialect.ts";
import type { Row } from "../sql/results.ts";

export type PlainValue = string | number | null;

/** What the ledger needs of a warehouse. */
export interface LedgerConnection {
  readonly dialect: Dialect;
  /** `_daybook`, but for an environment that shares a database with its base. */
  readonly ledgerSchema: string;
  /** Whether the ledger exists. Until the first write it does not. */
  readonly hasLedger: boolean;
  /** Gives the number of rows changed. */
  run(sql: string): Promise<number>;
  /** For Daybook's own queries. */
  rows<T = Row>(sql: string): Promise<T[]>;
  /** Appends to a table of the ledger. */
  append(table: string, rows: readonly (readonly PlainValue[])[]): Promise<void>;
  /**
   * Commits if `action` returns, and rolls back if it throws. No error may be caught inside it. A call inside another
   * joins that one.
   */
  transaction<T>(action: () => Promise<T>): Promise<T>;
}
