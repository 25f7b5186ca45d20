import { formatInstant } from "../time/interval.ts";
import type { Column } from "./columns.ts";

/** Where engines differ in SQL. Types go by DuckDB's names everywhere. */
export interface Dialect {
  /** Names the engine and the version of its hash, so that only like digests are compared. */
  readonly digestKind: string;
  /** Joins the SELECTs of a grouped commit. */
  readonly unionAll: string;
  /** Whether a subquery in FROM may go without an alias. */
  readonly allowsBareSubquery: boolean;
  /** Text with any collation of its own taken off, so that it compares as it will once stored. */
  plainText(value: string): string;
  /** A type as DDL gives it. */
  typeSql(type: string): string;
  /** The type that a column read from a file has once stored. */
  storedType(type: string): string;
  instant(ms: number): string;
  /** An instant's milliseconds since 1970, rounded down. */
  epochMs(instant: string): string;
  /** An aggregate: a checksum of rows, as text, which neither their order nor NULLs need change. Compare counts too. */
  digest(columns: readonly Column[]): string;
  /** Statements that index a new table. */
  indexes(table: string, columnLists: readonly (readonly string[])[]): string[];
}

/** The same dialect, with its instants written for a person. */
export function withReadableInstants(dialect: Dialect): Dialect {
  return { ...dialect, instant: (ms): string => `timestamptz '${formatInstant(ms)}'` };
}
