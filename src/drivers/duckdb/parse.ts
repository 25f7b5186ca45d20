import { quoteText } from "../../sql/text.ts";
import type { Node, Parsed } from "../../sql/tree.ts";
import type { Duck } from "./duck.ts";

/** Absent for SQL that parses, but that DuckDB cannot give as a tree. */
function parsedOf(json: string): Parsed {
  const tree = JSON.parse(
    json.replace(/"(?:[^"\\]|\\.)*"|-?(Infinity|NaN)/g, (found, odd) => (odd === undefined ? found : "null")),
  ) as Node;
  if (tree.error !== true) return { tree };
  return tree.error_type === "parser"
    ? { syntaxError: String(tree.error_message), offset: Number(tree.position ?? 0) }
    : undefined;
}

export async function parse(duck: Duck, statements: readonly string[]): Promise<Parsed[]> {
  const rows = await duck.rows<{ tree: string }>(
    `select json_serialize_sql(sql, skip_null := true, skip_empty := true) as tree
     from (select unnest([${statements.map(quoteText).join(", ")}]) as sql)`,
  );
  return rows.map(({ tree }) => parsedOf(tree));
}
