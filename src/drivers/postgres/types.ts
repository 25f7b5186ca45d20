/** DuckDB's name for each type, and PostgreSQL's. */
const TWINS: readonly (readonly [string, string])[] = [
  ["VARCHAR", "text"],
  ["BOOLEAN", "boolean"],
  ["SMALLINT", "smallint"],
  ["INTEGER", "integer"],
  ["BIGINT", "bigint"],
  ["FLOAT", "real"],
  ["DOUBLE", "double precision"],
  ["DATE", "date"],
  ["TIME", "time without time zone"],
  ["TIMESTAMP", "timestamp without time zone"],
  ["TIMESTAMP WITH TIME ZONE", "timestamp with time zone"],
  ["INTERVAL", "interval"],
  ["UUID", "uuid"],
  ["BLOB", "bytea"],
  ["JSON", "jsonb"],
];

/** A PostgreSQL type under DuckDB's name. One with no twin keeps its own, in lower case. */
export function fromPostgres(type: string): string {
  const decimal = /^numeric\((\d+),(\d+)\)$/.exec(type);
  if (decimal !== null && Number(decimal[1]) <= 38 && Number(decimal[2]) <= Number(decimal[1]))
    return `DECIMAL(${decimal[1]},${decimal[2]})`;
  if (/^character varying(\(\d+\))?$/.test(type)) return "VARCHAR";
  const plain = type === "json" ? "jsonb" : type.replace(/^(time\w*)\(\d\)/, "$1");
  return TWINS.find(([, postgres]) => postgres === plain)?.[0] ?? type;
}

export function hasTwin(type: string): boolean {
  return /^DECIMAL\(\d+,\d+\)$/.test(type) || TWINS.some(([duck]) => duck === type);
}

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
