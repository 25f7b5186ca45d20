// DuckDB's types as Iceberg's. One that Iceberg lacks is stored in a wider type or as text, and cast back when it is read.

import { rewriteScalars } from "../../../drivers/duckdb/nested.ts";
import { failure } from "../../../errors.ts";
import type { Column } from "../../../sql/column.ts";
import { quoteName, quoteText } from "../../../sql/text.ts";
import { shapeOfType } from "../../../sql/types.ts";

export interface Field {
  readonly id: number;
  readonly name: string;
  readonly required: boolean;
  readonly type: IcebergType;
  readonly doc?: string | undefined;
}

export type IcebergType =
  | string
  | { readonly type: "struct"; readonly fields: readonly Field[] }
  | { readonly type: "list"; "element-id": number; element: IcebergType; "element-required": boolean }
  | {
      readonly type: "map";
      "key-id": number;
      key: IcebergType;
      "value-id": number;
      value: IcebergType;
      "value-required": boolean;
    };

const NATIVE: Readonly<Record<string, string>> = {
  boolean: "BOOLEAN",
  int: "INTEGER",
  long: "BIGINT",
  float: "FLOAT",
  double: "DOUBLE",
  date: "DATE",
  time: "TIME",
  timestamp: "TIMESTAMP",
  timestamptz: "TIMESTAMP WITH TIME ZONE",
  string: "VARCHAR",
  uuid: "UUID",
  binary: "BLOB",
};

const AS_TEXT = /^(INTERVAL|TIME WITH TIME ZONE|TIME_NS|TIMESTAMP(TZ)?_NS|BIT|BIGNUM)$/;

const STAND_INS: readonly (readonly [RegExp, string])[] = [
  [/^U?(TINY|SMALL)INT$/, "int"],
  [/^UINTEGER$/, "long"],
  [/^UBIGINT$/, "decimal(20, 0)"],
  [/^U?HUGEINT$/, "decimal(38, 0)"],
  [/^TIMESTAMP_M?S$/, "timestamp"],
  [/^(JSON$|ENUM\(|"NULL"$)/, "string"],
  [AS_TEXT, "string"],
];

function scalarFor(type: string): string | undefined {
  const digits = /^DECIMAL\((\d+),(\d+)\)$/.exec(type);
  if (digits !== null) return `decimal(${digits[1]}, ${digits[2]})`;
  return (
    Object.keys(NATIVE).find((name) => NATIVE[name] === type) ?? STAND_INS.find(([pattern]) => pattern.test(type))?.[1]
  );
}

/** `nextId` numbers the parts of a nested type. */
export function icebergTypeOf({ name, type }: Column, nextId: () => number): IcebergType {
  const shape = shapeOfType(type);
  const inner = (of: string): IcebergType => icebergTypeOf({ name, type: of }, nextId);
  if (shape.is === "list")
    return { type: "list", "element-id": nextId(), element: inner(shape.of), "element-required": false };
  if (shape.is === "map")
    return {
      type: "map",
      "key-id": nextId(),
      key: inner(shape.key),
      "value-id": nextId(),
      value: inner(shape.value),
      "value-required": false,
    };
  if (shape.is === "struct")
    return {
      type: "struct",
      fields: shape.fields.map((each) => ({ id: nextId(), name: each.name, required: false, type: inner(each.type) })),
    };
  const scalar = scalarFor(type);
  if (scalar !== undefined) return scalar;
  throw failure(
    "bad_type",
    `The column "${name}" has a ${type}, which a lake cannot store.`,
    "Cast it to JSON or text.",
  );
}

/** The DuckDB type that holds just what an Iceberg type does. */
export function duckTypeOf(type: IcebergType): string {
  if (typeof type === "string")
    return NATIVE[type] ?? (/^fixed/.test(type) ? "BLOB" : type.toUpperCase().replaceAll(" ", ""));
  if (type.type === "list") return `${duckTypeOf(type.element)}[]`;
  if (type.type === "map") return `MAP(${duckTypeOf(type.key)}, ${duckTypeOf(type.value)})`;
  return `STRUCT(${type.fields.map((field) => `${quoteName(field.name)} ${duckTypeOf(field.type)}`).join(", ")})`;
}

/** Whether it has a part that is stored as text, and has another order than that. */
export function sortsOtherwiseAsText(type: string): boolean {
  return (
    rewriteScalars("", type, (_, of) => (AS_TEXT.test(of) || of.startsWith("ENUM(") ? of : undefined)) !== undefined
  );
}

/** The condition that a value would not come back from the lake as it is, or that other engines could not read it. */
function isUnstorable(value: string, type: string): string | undefined {
  if (/^(DATE|TIMESTAMP(_M?S| WITH TIME ZONE)?)$/.test(type)) return `not isfinite(${value})`;
  if (type === "TIME") return `${value} = time '24:00:00'`;
  if (/^U?HUGEINT$/.test(type)) return `${value} is not null and try_cast(${value} as decimal(38, 0)) is null`;
  const text = `cast(${value} as varchar)`;
  return AS_TEXT.test(type) ? `cast(try_cast(${text} as ${type}) as varchar) is distinct from ${text}` : undefined;
}

/** SQL for the same value, which fails on one that cannot be stored. Absent for a type that has none such. */
export function vettedValue(value: string, { name, type }: Column): string | undefined {
  return rewriteScalars(value, type, (part, of) => {
    const fault = isUnstorable(part, of);
    const message = `concat(${quoteText(`The column "${name}" has the ${of} `)}, ${part}, ', which Iceberg cannot hold. Replace it, or cast it to text, in the SQL that selects it.')`;
    return fault && `case when ${fault} then error(${message}) else ${part} end`;
  });
}

/** SQL for a column's value as its files hold it. */
export function storedValue(value: string, column: Column, stored: IcebergType): string {
  const typed = `cast(${value} as ${column.type})`;
  return `cast(${vettedValue(typed, column) ?? typed} as ${duckTypeOf(stored)})`;
}

type Part = Pick<Field, "id" | "name" | "type">;

function partsOfType(type: IcebergType): readonly Part[] {
  if (typeof type === "string") return [];
  if (type.type === "struct") return type.fields;
  if (type.type === "list") return [{ id: type["element-id"], name: "element", type: type.element }];
  return [
    { id: type["key-id"], name: "key", type: type.key },
    { id: type["value-id"], name: "value", type: type.value },
  ];
}

/** For COPY's FIELD_IDS. */
export function fieldIdsOf(fields: readonly Part[], own?: number): string {
  const parts = fields.map(
    ({ id, name, type }) => `${quoteText(name)}: ${typeof type === "string" ? id : fieldIdsOf(partsOfType(type), id)}`,
  );
  return `{${[...(own === undefined ? [] : [`__duckdb_field_id: ${own}`]), ...parts].join(", ")}}`;
}

/** For `read_parquet`'s `schema`. Other writers escape the names in their files, those of nested fields too. */
export function readSchemaOf(fields: readonly Part[]): string {
  const parts = fields.map(({ id, name, type }) => {
    const children = typeof type === "string" ? "null" : readSchemaOf(partsOfType(type));
    return `${id}: {name: ${quoteText(name)}, type: ${quoteText(duckTypeOf(type))}, default_value: null, children: ${children}}`;
  });
  return `map {${parts.join(", ")}}`;
}
