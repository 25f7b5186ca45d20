// What a query's text says of its columns of time. The session is in UTC, so a TIMESTAMP shows as UTC's wall time.

import type { MysqlSession } from "../../drivers/mysql/session.ts";
import { backticked, namedIn } from "./sql.ts";

const NAME = String.raw`(?:\x60[^\x60]+\x60|[\p{L}_$][\p{L}\p{N}_$]*)`;
/** A column, which may be qualified. */
export const COLUMN: string = `(?:${NAME}\\.)*${NAME}`;

export interface TimeColumn {
  /** Both as SQL. */
  readonly table: string;
  readonly name: string;
  readonly type: string;
}

/** Gives nothing for a name that is no column of time, or that may be either of two kinds. */
export type TimeColumns = (written: string) => TimeColumn | undefined;

type Row = (string | null)[];
const TYPES = { instants: "timestamp", "wall times": "datetime", both: "either" };

/** MySQL calls a time that a view works out a DATETIME, whatever it is made of. The view's text shows only to a role with SHOW VIEW. */
async function withKindsInViews(
  session: MysqlSession,
  rows: readonly Row[],
  within: readonly string[],
): Promise<Row[]> {
  const inViews = new Map<string, TimeColumns>();
  const found: Row[] = [];
  for (const row of rows) {
    const [, , column, type, view] = row;
    if (view === null || view === undefined || type !== "datetime") found.push(row);
    else if (view === "") found.push(row.with(3, TYPES.both));
    else {
      const columns = inViews.get(view) ?? (await timeColumnsOf(session, view, [...within, String(row[1])]));
      inViews.set(view, columns);
      found.push(row.with(3, TYPES[madeOf(view, String(column), columns)]));
    }
  }
  return found;
}

/** `within` has the views whose text this is. A word there may be spelt as one of them. */
export async function timeColumnsOf(
  session: MysqlSession,
  select: string,
  within: readonly string[] = [],
): Promise<TimeColumns> {
  const found = await session.rows(
    `select table_schema, table_name, column_name, data_type, view_definition
     from information_schema.columns left join information_schema.views using (table_schema, table_name)
     where ${namedIn(select)} and data_type in ('timestamp', 'datetime', 'date')`,
  );
  const rows = await withKindsInViews(
    session,
    found.filter(([, table]) => !within.includes(String(table))),
    within,
  );
  const words =
    select
      .toLowerCase()
      .replaceAll("`", "")
      .match(/[\p{L}\p{N}_$]+|\S/gu)
      ?.filter((word) => word !== "as") ?? [];
  return (written) => {
    const [name = "", qualifier] = written.replaceAll("`", "").toLowerCase().split(".").reverse();
    const isMeant = (table: string): boolean =>
      table === qualifier || words.some((word, at) => word === table && words[at + 1] === qualifier);
    const named = rows.filter(([, , column]) => column?.toLowerCase() === name);
    const meant = named.filter(([, table]) => isMeant(String(table).toLowerCase()));
    const [first, ...others] = meant.length > 0 ? meant : named;
    if (first === undefined || others.some((other) => other[3] !== first[3])) return undefined;
    const [schema, table, column, type] = first.map(String) as [string, string, string, string];
    return { table: `${backticked(schema)}.${backticked(table)}`, name: backticked(column), type };
  };
}

/** Stands for a string that names UTC, where other strings are emptied. */
const IN_UTC = "'0'";

/** The expression that a SELECT names `name` with `as`, or else the name itself. */
function expressionOf(select: string, name: string): string {
  const blanked = (found: string): string =>
    /^'(\+00:00|UTC)'$/i.test(found) ? IN_UTC : found.startsWith("'") ? "''" : " ";
  const text = select
    .replace(/(?<=[\w)`]\s*)(['"])([\p{L}\p{N}_$ ]+)\1(?=\s*(,|from\b))/giu, (all, _, alias) =>
      alias === name ? ` ${alias}` : all,
    )
    .replace(/'(?:[^'\\]|\\.)*'|(--\s|#).*|\/\*[\s\S]*?\*\//g, blanked)
    .replaceAll("`", "");
  const alias = name.replace(/[^\p{L}\p{N}_ ]/gu, (sign) => (/[$()*+./?[\\\]^{|}]/.test(sign) ? `\\${sign}` : sign));
  const aliases = text.matchAll(new RegExp(String.raw`(?:\s+as\s+|\s|(?<=\)))${alias}\s*(?=,|from\b|$)`, "giu"));
  for (const { index } of aliases) {
    let [at, depth] = [index, 0];
    for (; at > 0 && !(depth === 0 && /[,(]$|\bselect$/i.test(text.slice(Math.max(0, at - 7), at))); at--)
      depth += Number(text[at - 1] === ")") - Number(text[at - 1] === "(");
    if (text.slice(at, index).trim() !== "") return text.slice(at, index);
  }
  return backticked(name);
}

function typesIn(sql: string, columns: TimeColumns): (string | undefined)[] {
  return (sql.match(new RegExp(COLUMN, "gu")) ?? []).map((word) =>
    /^(from_unixtime|unix_timestamp|now|utc_timestamp|current_timestamp)$/i.test(word)
      ? "timestamp"
      : columns(word)?.type,
  );
}

export function usesInstants(sql: string, columns: TimeColumns): boolean {
  return typesIn(sql, columns).includes("timestamp");
}

/** Whether a result's column is worked out from instants, from wall times, or perhaps from both. MySQL calls each a DATETIME. */
export function madeOf(select: string, name: string, columns: TimeColumns): "instants" | "wall times" | "both" {
  const expression = expressionOf(select, name);
  if (/\bconvert_tz\b/i.test(expression))
    return expression.replace(/\s/g, "").endsWith(`${IN_UTC})`) ? "instants" : "wall times";
  const types = typesIn(expression, columns);
  const hasWallTime =
    types.includes("datetime") || types.includes("date") || /\b(timestamp|str_to_date)\s*\(/i.test(expression);
  if (types.includes("either") || (types.includes("timestamp") && hasWallTime)) return "both";
  // Its text does not show where it comes from.
  const isRenamed = (word: string): boolean =>
    word !== name &&
    columns(word) !== undefined &&
    expressionOf(select, word).replaceAll("`", "").trim().split(".").at(-1) !== word;
  const isHidden =
    /\bunion\b|\)\s*as\s*\(|\)\s*(as\s+)?(?!(and|or|in|on|over|using|where|from|join)\b)\w+\s*\(/i.test(select) ||
    (expression.match(/[\p{L}\p{N}_$]+/gu) ?? []).some(isRenamed) ||
    types.every((type) => type === undefined);
  if (isHidden && usesInstants(select, columns)) return "both";
  return types.includes("timestamp") ? "instants" : "wall times";
}
