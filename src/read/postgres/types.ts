/** DuckDB's name for each type, and PostgreSQL's. */
export const TWINS: readonly (readonly [string, string])[] = [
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
