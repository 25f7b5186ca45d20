import { refusal } from "../errors.ts";

export function quoteName(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

export function quoteText(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}

/** The column that records which interval wrote a row. */
export const INTERVAL_COLUMN: string = "_interval_start";

/** The alias by which the views of `view` steps are told from those that users made. */
export const VIEW_ALIAS: string = "_daybook_view";

export interface SqlToken {
  readonly kind: "comment" | "escaped" | "string" | "name" | "dollar" | "space" | "other";
  readonly text: string;
}

const TOKEN =
  /(?<comment>--[^\n\r]*|\/\*)|(?<escaped>[eE]'(?:[^'\\]|\\[\s\S]|'')*'?)|(?<string>'[^']*(?:''[^']*)*'?)|(?<name>"[^"]*(?:""[^"]*)*"?)|(?<dollar>\$(?<tag>[A-Za-z_]\w*|)\$[\s\S]*?(?:\$\k<tag>\$|$))|(?<space>\s+)|[\w\u0080-\uffff][\w$\u0080-\uffff]*|[\s\S]/y;
const KINDS = ["comment", "escaped", "string", "name", "dollar", "space"] as const;

/** Block comments nest. */
function commentEnd(sql: string, from: number): number {
  let depth = 0;
  for (const mark of sql.slice(from).matchAll(/\/\*|\*\//g)) {
    depth += mark[0] === "/*" ? 1 : -1;
    if (depth === 0) return from + mark.index + 2;
  }
  return sql.length;
}

/** Cuts SQL into tokens that join back into the same text. */
export function tokenize(sql: string): SqlToken[] {
  const tokens: SqlToken[] = [];
  for (let at = 0; at < sql.length; ) {
    TOKEN.lastIndex = at;
    const match = TOKEN.exec(sql) as RegExpExecArray;
    const text = match[0] === "/*" ? sql.slice(at, commentEnd(sql, at)) : match[0];
    tokens.push({ kind: KINDS.find((kind) => match.groups?.[kind] !== undefined) ?? "other", text });
    at += text.length;
  }
  return tokens;
}

/** A name as the warehouse takes it, with or without its quotes. */
export function plainName({ kind, text }: SqlToken): string {
  return kind === "name" ? text.slice(1, -1).replaceAll('""', '"') : text.toLowerCase();
}

export function isSignificant(token: SqlToken): boolean {
  return token.kind !== "comment" && token.kind !== "space";
}

/** The SQL without its closing semicolon, safe to put in parentheses. */
export function soleStatement(sql: string): string {
  const tokens = tokenize(sql);
  const body = tokens.slice(0, tokens.findLastIndex((token) => isSignificant(token) && token.text !== ";") + 1);
  if (body.length === 0) throw refusal("bad_sql", "The SQL is empty.", "Write one SELECT.");
  if (body.some((token) => token.text === ";"))
    throw refusal("bad_sql", "The SQL holds more than one statement.", "Write one SELECT.");
  return body.map((token) => token.text).join("");
}
