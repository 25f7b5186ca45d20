import { quoteText } from "../../sql/text.ts";
import type { Node, Parsed } from "../../sql/tree.ts";
import type { Duck } from "./duck.ts";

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
