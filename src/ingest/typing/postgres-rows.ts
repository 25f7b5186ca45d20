import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import copy from "pg-copy-streams";
import { refuseValue } from "../../drivers/duckdb/codecs.ts";
import { pathList } from "../../drivers/duckdb/duck.ts";
import type { Session } from "../../drivers/postgres/session.ts";
import { fromPostgres, hasTwin } from "../../drivers/postgres/types.ts";
import { typeNamed } from "../../project/columns.ts";
import type { ColumnTypes } from "../../project/step.ts";
import type { Column } from "../../sql/column.ts";
import { INSTANT_TYPE } from "../../sql/columns.ts";
import { quoteName } from "../../sql/text.ts";
import { LIMITS } from "../limits.ts";
import { castExactly } from "./convert.ts";
import { instantIn } from "./sql.ts";

/** A SELECT's columns, without running it. */
export async function describeSelect(session: Session, select: string): Promise<Column[]> {
  const { fields } = await session.client.query(`select * from (${select}\n) q limit 0`);
  const names = fields.map((field, at) => `format_type(${field.dataTypeID}, ${field.dataTypeModifier}) as t${at}`);
  const [types = {}] = await session.rows<Record<string, string>>(`select ${names.join(", ")}`);
  return fields.map((field, at) => ({ name: field.name, type: fromPostgres(types[`t${at}`] ?? "") }));
}

/** A `numeric` with no stated precision, or more than DuckDB's 38 digits. */
export function isOpenNumeric(column: Column): boolean {
  return /^numeric(\(.*\))?$/.test(column.type);
}

export interface Typing {
  readonly openScaleOf: (column: Column) => number;
  /** For a mirror: its `columns`. */
  readonly types?: ColumnTypes;
  /** For those: the zone of times that carry none. */
  readonly zone?: string | undefined;
}

/** How a column leaves PostgreSQL as text, and how DuckDB takes it back with nothing lost. */
function passage(column: Column, field: string, { openScaleOf, types, zone }: Typing): [string, string] {
  const { name, type } = column;
  const orFail = (value: string, why: string): string =>
    `case when ${field} is null or ${value} is not null then ${value} else ${refuseValue(name, field, why)} end`;
  const inSql = (cast: string): string =>
    types === undefined
      ? `Cast it in the SQL, to ${cast}.`
      : "Give it another type in `columns`, such as text or double.";
  const asked = typeNamed(types, name);
  if (asked !== undefined) {
    const isAmount = type === "money" && asked !== "text";
    const leaving = isAmount
      ? `${field}::numeric`
      : asked === "json" && type !== "VARCHAR"
        ? `to_jsonb(${field})`
        : field;
    return [
      leaving,
      orFail(`(${castExactly(field, asked, zone)})`, `which does not fit the type ${asked}. ${inSql("")}`),
    ];
  }
  if (type.endsWith("[]")) return [`to_jsonb(${field})`, `${field}::json`];
  if (type === "BLOB") return [`encode(${field}, 'hex')`, `unhex(${field})`];
  if (type === "INTERVAL") {
    // The two engines print and parse intervals differently, so its three parts go as numbers.
    const of = (unit: string): string => `extract(${unit} from ${field})`;
    const parts = [
      `${of("year")} * 12 + ${of("month")}`,
      of("day"),
      `(${of("hour")} * 60 + ${of("minute")}) * 60000000 + ${of("microseconds")}`,
    ];
    const part = (at: number): string => `try_cast(split_part(${field}, ' ', ${at}) as bigint)`;
    return [
      `case when isfinite(${field}) then ${parts.map((each) => `(${each})::text`).join(" || ' ' || ")} else ${field}::text end`,
      orFail(
        `to_months(${part(1)}::integer) + to_days(${part(2)}::integer) + to_microseconds(${part(3)})`,
        `which an interval cannot hold here. ${inSql("text")}`,
      ),
    ];
  }
  if (type === "DATE" || type.startsWith("TIMESTAMP")) {
    // DuckDB passes over a BC at the end.
    const text = String.raw`regexp_replace(${field}, '^(\S+)(.*) BC$', '\1 (BC)\2')`;
    const value = orFail(
      `try_cast(${text} as ${type === "DATE" ? "date" : "timestamp"})`,
      `which is out of range. ${inSql("text")}`,
    );
    return type === INSTANT_TYPE ? [`${field} at time zone 'UTC'`, instantIn("UTC", `(${value})`)] : [field, value];
  }
  if (!isOpenNumeric(column))
    return [
      field,
      hasTwin(type)
        ? orFail(`try_cast(${field} as ${type})`, `which a ${type} cannot hold. ${inSql("double precision or text")}`)
        : field,
    ];
  const openScale = openScaleOf(column);
  const fits = String.raw`regexp_full_match(${field}, '-?\d{1,${38 - openScale}}(\.\d{0,${openScale}}0*)?')`;
  const decimal = `case when ${fits} then ${field}::decimal(38,${openScale}) end`;
  return [
    field,
    orFail(`(${decimal})`, `which decimal(38,${openScale}) would round. ${inSql("numeric(p,s) or text")}`),
  ];
}

/** Streams a SELECT's rows into the file at `path`. */
export async function unload(
  session: Session,
  select: string,
  columns: readonly Column[],
  path: string,
  typing: Typing,
): Promise<TextRows> {
  const fields = columns.map((_, at) => `f${at}`);
  const passages = columns.map((column, at) => passage(column, `f${at}`, typing));
  // The last field keeps a row of one NULL from being a blank line.
  const out = `copy (select ${passages.map(([leaving]) => leaving).join(", ")}, 0 from (${select}\n) q (${fields.join(", ")})) to stdout (format csv, header, force_quote *)`;
  await pipeline(session.client.query(copy.to(out)), createWriteStream(path));
  const from = `read_csv(${pathList([path])}, auto_detect = false, header = true, delim = ',', quote = '"', escape = '"', allow_quoted_nulls = false,
      new_line = '\\n', max_line_size = ${LIMITS.rowBytes}, buffer_size = ${2 * LIMITS.rowBytes}, hive_partitioning = false,
      columns = {${[...fields, "last"].map((field) => `${field}: 'varchar'`).join(", ")}})`;
  return { from, columns: passages.map(([, sql], at) => ({ name: columns[at]?.name ?? "", field: `f${at}`, sql })) };
}

/** Rows in a relation of text fields. */
export interface TextRows {
  readonly from: string;
  /** `sql` gives a column's typed value from its `field`. */
  readonly columns: readonly { readonly name: string; readonly field: string; readonly sql: string }[];
}

export function typedList(columns: TextRows["columns"]): string {
  return columns.map(({ name, sql }) => `${sql} as ${quoteName(name)}`).join(", ");
}

export function selectOf({ from, columns }: TextRows): string {
  return `select ${typedList(columns)} from ${from}`;
}
