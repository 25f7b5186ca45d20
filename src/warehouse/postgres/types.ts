import { hasTwin, TWINS } from "../../read/postgres/types.ts";

const WIDENED: Record<string, string> = {
  TINYINT: "SMALLINT",
  UTINYINT: "SMALLINT",
  USMALLINT: "INTEGER",
  UINTEGER: "BIGINT",
  UBIGINT: "DECIMAL(20,0)",
  HUGEINT: "DECIMAL(38,0)",
};

export function toPostgres(type: string): string {
  return TWINS.find(([duck]) => duck === type)?.[1] ?? type;
}

/** The type that a column from a file takes in PostgreSQL. Lists and structs become JSON. */
export function storedInPostgres(type: string): string {
  if (hasTwin(type)) return type;
  return WIDENED[type] ?? (/^(STRUCT|MAP|UNION|VARIANT)|\]$/.test(type) ? "JSON" : "VARCHAR");
}
