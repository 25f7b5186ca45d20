import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import copy from "pg-copy-streams";
import { LIMITS } from "../../files/limits.ts";
import type { Column } from "../../sql/column.ts";
import { INSTANT_TYPE } from "../../sql/columns.ts";
import { quoteName, quoteText } from "../../sql/text.ts";
import { pathList } from "../duckdb/duck.ts";
import type { Session } from "./session.ts";
import { fromPostgres, hasTwin } from "./types.ts";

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

/** How a column leaves PostgreSQL as text, and how DuckDB takes it back with nothing lost. */
function passage(column: Column, field: string, openScale: number): [string, string] {
  const { name, type } = column;
  if (type.endsWith("[]")) return [`to_jsonb(${field})`, `${field}::json`];
  if (type === "BLOB") return [`encode(${field}, 'hex')`, `unhex(${field})`];
  if (type === INSTANT_TYPE) return [`${field} at time zone 'UTC'`, `timezone('UTC', ${field}::timestamp)`];
  if (!isOpenNumeric(column)) return [field, hasTwin(type) ? `${field}::${type}` : field];
  const complaint = quoteText(
    `The numeric column "${name}" holds a value that decimal(38,${openScale}) would round. Cast it in the SQL, to numeric(p,s) or text: `,
  );
  const fits = String.raw`regexp_full_match(${field}, '-?\d{1,${38 - openScale}}(\.\d{0,${openScale}}0*)?')`;
  return [
    field,
    `case when ${field} is null or ${fits} then ${field}::decimal(38,${openScale}) else error(${complaint} || ${field}) end`,
  ];
}

/** Streams a SELECT's rows into the file at `path`, and gives the DuckDB SELECT that reads them with their types. */
export async function unload(
  session: Session,
  select: string,
  columns: readonly Column[],
  path: string,
  openScaleOf: (column: Column) => number,
): Promise<string> {
  const fields = columns.map((_, at) => `f${at}`);
  const passages = columns.map((column, at) => passage(column, `f${at}`, openScaleOf(column)));
  // The last field keeps a row of one NULL from being a blank line.
  const out = `copy (select ${passages.map(([leaving]) => leaving).join(", ")}, 0 from (${select}\n) q (${fields.join(", ")})) to stdout (format csv, header, force_quote *)`;
  await pipeline(session.client.query(copy.to(out)), createWriteStream(path));
  return `select ${passages.map(([, arriving], at) => `${arriving} as ${quoteName(columns[at]?.name ?? "")}`).join(", ")}
    from read_csv(${pathList([path])}, auto_detect = false, header = true, delim = ',', quote = '"', escape = '"', allow_quoted_nulls = false,
      new_line = '\\n', max_line_size = ${LIMITS.rowBytes}, buffer_size = ${2 * LIMITS.rowBytes}, hive_partitioning = false,
      columns = {${[...fields, "last"].map((field) => `${field}: 'varchar'`).join(", ")}})`;
}
