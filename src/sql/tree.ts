/** A node of DuckDB's parse tree. Its form changes between versions, so it is read loosely and never stored. */
export type Node = { readonly [field: string]: unknown };

export type Parsed = { readonly tree: Node } | { readonly syntaxError: string; readonly offset: number } | undefined;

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

/** The functions whose result goes by the order of their rows. */
export const ORDERED_AGGREGATES: RegExp =
  /^(first|last|any_value|arbitrary|list|array_agg|string_agg|group_concat|listagg|json_group_(array|object)|jsonb?_(object_)?agg|xmlagg)$/;
const ORDERED_WINDOWS: RegExp = /^(row_number|first_value|last_value|nth_value|first|last|lag|lead|ntile)$/;

/** Whether it is a window whose value goes by a row's place, which ties leave open. */
export function goesByPlace(node: Node): boolean {
  const name = functionName(node);
  const hasRowFrame = /_ROWS$/m.test(`${node.start}\n${node.end}`);
  return node.class === "WINDOW" && (ORDERED_WINDOWS.test(name) || ORDERED_AGGREGATES.test(name) || hasRowFrame);
}
