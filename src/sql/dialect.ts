import { formatInstant } from "../time/interval.ts";
import type { Column } from "./column.ts";

/** Where engines differ in SQL. Types go by DuckDB's names everywhere. */
export interface Dialect {
  /** Names the engine and the version of its fingerprint, so that only like digests are compared. */
  readonly digestKind: string;
  /** Whose way of reading a SELECT it has. */
  readonly grammar: "duckdb" | "postgres";
  /** Past this share of a table's rows, it is quicker to build the whole than to redo a part. */
  readonly mostRedone: number;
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
  /** Why a table cannot have a column of this name, if it cannot. */
  faultOfName(name: string): string | undefined;
  /** A stored value in another type that holds it. */
  retyped(value: string, type: string): string;
  /** Whether a table can go to another schema, and stay the same table. */
  readonly movesTables: boolean;
  /** A zone's name as `timezone()` takes it. */
  zoneSql(zone: string): string;
  instant(ms: number): string;
  /** The instant at which a zone's clocks show a date or a timestamp. Absent where `timezone()` gives it. */
  instantAt?(wallTime: string, zone: string): string;
  /** Fails if the engine would not find the same row best for each key as the warehouse did. */
  demandRankable?(key: readonly Column[], order: readonly Column[]): void;
  /** A stored column as a step's SQL is to see it. Absent where that is by its name alone. */
  selected?(column: Column): string;
  /** An instant's milliseconds since 1970, rounded down. */
  epochMs(instant: string): string;
  /** 128 bits for a row, which differ for any two rows that a query could tell apart. Nothing else may say "unchanged". */
  fingerprint(columns: readonly Column[]): string;
  /** The SHA-256 of a text's UTF-8, in lower-case hex. */
  sha256(text: string): string;
  /** A value in a subquery's SELECT list that is to be worked out once a row, however often the outer query names it. */
  once(value: string): string;
  /** An aggregate: the sum of a column of fingerprints, as the digits of a whole number. */
  sumOfFingerprints(fingerprint: string): string;
  /** Whether RETURNING gives the rows as they will stay. Its fingerprints must then be whole numbers. */
  readonly returnsStoredRows: boolean;
  /** An aggregate: the inexact checksum that an older ledger may hold. */
  readonly formerDigest: { readonly kind: string; of(columns: readonly Column[]): string };
  /** Statements that index a table, where the engine gains by that. */
  index(table: string, columns: readonly Column[]): string[];
  /** Whether a lateral join finds each value's rows through an index. If not, its inputs are first narrowed to the values. */
  readonly looksUpByIndex: boolean;
  /** Statements that have `equals` find rows quickly by these columns. They do nothing the second time. */
  lookUpIndex(table: string, columns: readonly Column[]): string[];
  /** Statements that have the planner lean to those indexes, or cease to. They hold until the transaction ends. */
  favourIndexes(isOn: boolean): string[];
  /** The condition that a column of this type has a value. */
  equals(column: string, value: string, type: string): string;
  /** Whether an error is of SQL that no data could make work. A table that is absent may yet be made. */
  isUnbound(error: unknown): boolean;
  /** Statements that let a table's rows be updated and deleted, whatever else is set up in the database. */
  readyForChanges(table: string): string[];
}

/** The same dialect, with its instants written for a person. */
export function withReadableInstants(dialect: Dialect): Dialect {
  return { ...dialect, instant: (ms): string => `timestamptz '${formatInstant(ms)}'` };
}
