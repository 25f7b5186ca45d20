// Trino's SQL for a lake's rows, such that a step sees there what it would on DuckDB.

import { DUCKDB } from "../../drivers/duckdb/dialect.ts";
import { trinoTypeOf } from "../../drivers/trino/types.ts";
import { failure } from "../../errors.ts";
import type { Column } from "../../sql/column.ts";
import { INSTANT_TYPE } from "../../sql/columns.ts";
import type { Dialect } from "../../sql/dialect.ts";
import { quoteName, quoteText } from "../../sql/text.ts";
import { shapeOfType } from "../../sql/types.ts";
import { currentSnapshotOf } from "./iceberg/metadata.ts";
import { duckTypeOf, type IcebergType, icebergTypeOf, sortsOtherwiseAsText } from "./iceberg/types.ts";
import type { LakeTable, TableName } from "./table.ts";

/** The types that sort alike in both engines. */
const SORTS_ALIKE =
  /^(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL\(\d+,\d+\)|BOOLEAN|VARCHAR|DATE|TIME|TIMESTAMP(_M?S| WITH TIME ZONE)?)$/;

function typeSql(type: string): string {
  return trinoTypeOf(duckTypeOf(icebergTypeOf({ name: "", type }, () => 0)));
}

/** Trino's instants carry a zone, by which it takes their dates, and Iceberg's come in UTC. Absent for a type that has none. */
function inSessionZone(value: string, type: string, depth: number = 0): string | undefined {
  const [shape, key, item] = [shapeOfType(type), `_daybook_key_${depth}`, `_daybook_item_${depth}`];
  const inner = (part: string, of: string): string => inSessionZone(part, of, depth + 1) ?? part;
  if (!type.includes(INSTANT_TYPE)) return undefined;
  if (shape.is === "scalar") return type === INSTANT_TYPE ? `at_timezone(${value}, current_timezone())` : undefined;
  if (shape.is === "list") return `transform(${value}, ${item} -> ${inner(item, shape.of)})`;
  if (shape.is === "map")
    return `transform_values(transform_keys(${value}, (${key}, ${item}) -> ${inner(key, shape.key)}), (${key}, ${item}) -> ${inner(item, shape.value)})`;
  const fields = shape.fields.map((field, at) => inner(`${value}[${at + 1}]`, field.type));
  return `if(${value} is not null, cast(row(${fields.join(", ")}) as ${typeSql(type)}))`;
}

/** As much of a dialect as it takes to select a step's rows. */
const TRINO: Dialect = {
  ...DUCKDB,
  typeSql,
  instant: (ms) => `timestamp '${new Date(ms).toISOString().replace("T", " ").replace("Z", " UTC")}'`,
  // Of a time that the clocks show twice, Trino takes the first and DuckDB the second.
  instantAt(value, zone): string {
    const wall = `cast(${value} as timestamp(6))`;
    const later = `with_timezone(${wall} + interval '24' hour, ${quoteText(zone)}) - interval '24' hour`;
    return `if(cast(${later} as timestamp(6)) = ${wall}, ${later}, with_timezone(${wall}, ${quoteText(zone)}))`;
  },
  demandRankable(key, order): void {
    const odd = [...key.filter(({ type }) => !/^(UUID|BLOB|ENUM\(.*\))$/s.test(type)), ...order].find(
      ({ type }) => !SORTS_ALIKE.test(type),
    );
    if (odd !== undefined)
      throw failure(
        "trino_sql",
        `rows_as_of() would have Trino compare "${odd.name}", whose ${odd.type} it does not order as DuckDB does.`,
        "Select those rows in a model on DuckDB, and read that.",
      );
  },
  fingerprint(): never {
    throw failure("trino_sql", "A step on Trino cannot read versions().", "Put those in a table(), and read that.");
  },
};

export function trinoDialectFor(mayUse: (column: Column) => boolean): Dialect {
  return {
    ...TRINO,
    selected({ name, type }): string {
      const column = quoteName(name);
      if (sortsOtherwiseAsText(type) && mayUse({ name, type }))
        throw failure(
          "trino_sql",
          `It reads "${name}", whose ${type} Trino sees as text, and so would compare in another way.`,
          "Cast that column to text, a number or a timestamp in the step that makes it, or name the columns that you need.",
        );
      return `${inSessionZone(column, type) ?? column} as ${column}`;
    },
  };
}

/** A value of a field's earlier type in its present one. Trino would cast a struct's fields by their places, and they go by id. */
function evolved(value: string, from: IcebergType | undefined, to: IcebergType, depth: number = 0): string {
  const [key, item, type] = [`_daybook_key_${depth}`, `_daybook_item_${depth}`, trinoTypeOf(duckTypeOf(to))];
  if (JSON.stringify(from) === JSON.stringify(to)) return value;
  if (typeof from !== "object" || typeof to !== "object")
    return `cast(${from === undefined ? "null" : value} as ${type})`;
  if (from.type === "list" && to.type === "list")
    return `transform(${value}, ${item} -> ${evolved(item, from.element, to.element, depth + 1)})`;
  if (from.type === "map" && to.type === "map")
    return `cast(transform_values(${value}, (${key}, ${item}) -> ${evolved(item, from.value, to.value, depth + 1)}) as ${type})`;
  const [old = [], fields = []] = [from, to].map((each) => (each.type === "struct" ? each.fields : []));
  const parts = fields.map((field) => {
    const at = old.findIndex(({ id }) => id === field.id);
    return evolved(`${value}[${at + 1}]`, old[at]?.type, field.type, depth + 1);
  });
  return `if(${value} is not null, cast(row(${parts.join(", ")}) as ${type}))`;
}

/** A table's rows as they are in the draft, or with `isEmpty` only its columns. A snapshot has the columns of its own day. */
export function relationOf(name: TableName, table: LakeTable, isEmpty: boolean): string {
  const metadata = table.stored?.metadata;
  const snapshot = isEmpty || metadata === undefined ? undefined : currentSnapshotOf(metadata);
  const then = metadata?.schemas.find((schema) => schema["schema-id"] === snapshot?.["schema-id"]);
  const list = table.layout.columns.map((column) => {
    const field = then?.fields.find(({ id }) => id === column.id);
    return `${evolved(quoteName(field?.name ?? ""), field?.type, column.stored)} as ${quoteName(column.name)}`;
  });
  if (snapshot !== undefined && then === undefined)
    throw failure(
      "bad_lake",
      `The snapshot of ${name} does not say which columns it has.`,
      "Copy the table in a step on DuckDB.",
    );
  return `(select ${list.join(", ")} ${snapshot ? `from ${name} for version as of ${snapshot["snapshot-id"]}` : "where false"})`;
}
