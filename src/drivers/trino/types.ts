// Trino's types and DuckDB's. A result is cast before it is stored, since Trino would otherwise refuse it or round it.

import { failure } from "../../errors.ts";
import { quoteName } from "../../sql/text.ts";
import { shapeOfType } from "../../sql/types.ts";
import type { TrinoResult, TypeSignature } from "./client.ts";

interface Twin {
  readonly duck: string;
  /** The type in which an Iceberg table holds all its values. */
  readonly trino: string;
}

const TWINS: Readonly<Record<string, Twin>> = {
  boolean: { duck: "BOOLEAN", trino: "boolean" },
  integer: { duck: "INTEGER", trino: "integer" },
  tinyint: { duck: "TINYINT", trino: "integer" },
  smallint: { duck: "SMALLINT", trino: "integer" },
  bigint: { duck: "BIGINT", trino: "bigint" },
  real: { duck: "FLOAT", trino: "real" },
  double: { duck: "DOUBLE", trino: "double" },
  varchar: { duck: "VARCHAR", trino: "varchar" },
  char: { duck: "VARCHAR", trino: "varchar" },
  varbinary: { duck: "BLOB", trino: "varbinary" },
  uuid: { duck: "UUID", trino: "uuid" },
  date: { duck: "DATE", trino: "date" },
  time: { duck: "TIME", trino: "time(6)" },
  timestamp: { duck: "TIMESTAMP", trino: "timestamp(6)" },
  "timestamp with time zone": { duck: "TIMESTAMP WITH TIME ZONE", trino: "timestamp(6) with time zone" },
};

/** Trino's name for a type that Iceberg has, from DuckDB's. */
export function trinoTypeOf(type: string): string {
  const shape = shapeOfType(type);
  if (shape.is === "list") return `array(${trinoTypeOf(shape.of)})`;
  if (shape.is === "map") return `map(${trinoTypeOf(shape.key)}, ${trinoTypeOf(shape.value)})`;
  if (shape.is === "struct")
    return `row(${shape.fields.map((field) => `${quoteName(field.name)} ${trinoTypeOf(field.type)}`).join(", ")})`;
  return Object.values(TWINS).find(({ duck }) => duck === type)?.trino ?? type;
}

function duckTypeOf({ rawType, arguments: given }: TypeSignature): string | undefined {
  const values = given.map(({ value }) => value);
  if (rawType === "decimal") return `DECIMAL(${values})`;
  if (rawType.startsWith("time") && Number(values[0]) > 6) return undefined;
  if (!["array", "map", "row"].includes(rawType)) return TWINS[rawType]?.duck;
  const parts = (values as (TypeSignature & { fieldName?: { name: string }; typeSignature?: TypeSignature })[]).map(
    (part) => {
      const type = duckTypeOf(part.typeSignature ?? part);
      return rawType === "row" ? type && part.fieldName && `${quoteName(part.fieldName.name)} ${type}` : type;
    },
  );
  if (parts.includes(undefined)) return undefined;
  return rawType === "array" ? `${parts[0]}[]` : `${rawType === "map" ? "MAP" : "STRUCT"}(${parts.join(", ")})`;
}

/** A result's column as DuckDB is to have it, with Trino's SQL for `value` in a form that a table holds exactly. */
export function resultColumn(
  { name, type, typeSignature }: TrinoResult["columns"][number],
  value: string,
): { name: string; type: string; stored: string } {
  if (type === "json") return { name, type: "JSON", stored: `json_format(${value})` };
  const own = duckTypeOf(typeSignature);
  if (own !== undefined) return { name, type: own, stored: `cast(${value} as ${trinoTypeOf(own)})` };
  if (type === "unknown") throw failure("bad_type", `The column "${name}" is a NULL of no type.`, "Cast it to one.");
  throw failure(
    "bad_type",
    `The column "${name}" is Trino's ${type}, which a lake cannot store.`,
    "Cast it to varchar, or a time to 6 digits, and name a row's fields.",
  );
}
