import type { Duck } from "../engines/duckdb/duck.ts";
import { quoteText } from "./text.ts";

/** A node of DuckDB's parse tree. Its form changes between versions, so it is read loosely and never stored. */
export type Node = { readonly [field: string]: unknown };

export type Parsed = { readonly tree: Node } | { readonly syntaxError: string; readonly offset: number } | undefined;

/** Absent for SQL that parses, but that DuckDB cannot give as a tree. */
export async function parse(duck: Duck, sql: string): Promise<Parsed> {
  const [row] = await duck.rows<{ tree: string }>(
    `select json_serialize_sql(${quoteText(sql)}, skip_null := true, skip_empty := true) as tree`,
  );
  const tree = JSON.parse(
    row?.tree.replace(/"(?:[^"\\]|\\.)*"|-?(Infinity|NaN)/g, (found, odd) => (odd === undefined ? found : "null")) ??
      "{}",
  ) as Node;
  if (tree.error !== true) return { tree };
  return tree.error_type === "parser"
    ? { syntaxError: String(tree.error_message), offset: Number(tree.position ?? 0) }
    : undefined;
}

export function child(node: Node | undefined, field: string): Node | undefined {
  const value = node?.[field];
  return typeof value === "object" && value !== null ? (value as Node) : undefined;
}

export function children(node: Node | undefined, field: string): Node[] {
  const value = node?.[field];
  return Array.isArray(value) ? (value as Node[]) : [];
}

/** Every node, with the nodes above it, nearest first. */
export function* walk(node: Node, above: readonly Node[] = []): Generator<[Node, readonly Node[]]> {
  if (!Array.isArray(node)) yield [node, above];
  const path = Array.isArray(node) ? above : [node, ...above];
  for (const value of Object.values(node))
    if (typeof value === "object" && value !== null) yield* walk(value as Node, path);
}

/** Where a node begins in the SQL, in bytes. */
export function offsetOf(node: Node): number {
  for (const [inner] of walk(node))
    if (typeof inner.query_location === "number" && inner.query_location < 2 ** 32) return inner.query_location;
  return 0;
}

export function functionName(node: Node): string {
  return typeof node.function_name === "string" ? node.function_name.toLowerCase() : "";
}
