import type { Duck } from "../../drivers/duckdb/duck.ts";
import { namesAfterFrom } from "../../sql/facts.ts";
import { quoteName, quoteText } from "../../sql/text.ts";
import type { Node } from "../../sql/tree.ts";
import { child, children, walk } from "../../sql/tree.ts";
import type { Reach } from "../warehouse.ts";

/** Table functions that make rows of their arguments, or tell of the database itself. Any other reads something outside it. */
const SELF_CONTAINED =
  /^(range|generate_series|unnest|repeat(_row)?|json_(each|tree)|(duckdb|pragma|pg|icu)_\w+|summary)$/;

const FILE_AS_TABLE = /\b(from|join)\s+['"][^'"]*\.(csv|tsv|json|parquet|xlsx)l?(\.\w+)?['"]/gi;

export async function reachInDuckDb(
  duck: Duck,
  database: string,
  select: string,
  bodies: readonly string[],
): Promise<Reach> {
  // Before the optimizer, which would drop what a false filter makes needless.
  const [{ plan = "{}" } = {}] = await duck.rows<{ plan?: string }>(
    `select json_serialize_plan(${quoteText(select)}, optimize := false, skip_null := true, skip_empty := true) as plan`,
  );
  const tree = JSON.parse(
    plan.replace(/"(?:[^"\\]|\\.)*"|-?(Infinity|NaN)/g, (found, odd) => (odd === undefined ? found : "null")),
  ) as Node;
  if (tree.error === true) return reachByWords(duck, database, [select, ...bodies]);
  const scans = [...walk(tree)].flatMap(([node]) => (node.type === "LOGICAL_GET" ? [node] : []));
  const tables = scans
    .map((scan) => child(scan, "function_data"))
    .flatMap((data) =>
      data?.catalog === database ? `${quoteName(String(data.schema))}.${quoteName(String(data.table))}` : [],
    );
  const fileReaders = scans
    .map((scan) => String(children(child(scan, "qname"), "path").at(-1)))
    .filter((name) => name !== "seq_scan" && !SELF_CONTAINED.test(name));
  return { tables, watchable: tables, fileReaders };
}

/** DuckDB gives no plan of a PIVOT that takes its columns from the rows, nor of most readers of files. */
async function reachByWords(duck: Duck, database: string, texts: readonly string[]): Promise<Reach> {
  const named = texts.flatMap((text) =>
    namesAfterFrom(text.replace(FILE_AS_TABLE, "$1 read_$2").replace(/\bquery_table(?=\s*\()/gi, "")),
  );
  const all = await duck.rows<{ owner: string; name: string }>(
    `select schema_name as owner, table_name as name from duckdb_tables() where database_name = ${quoteText(database)}`,
  );
  const tables = all
    .filter(({ owner, name }) =>
      named.some((each) => each.name === name.toLowerCase() && (each.schema ?? "main") === owner.toLowerCase()),
    )
    .map(({ owner, name }) => `${quoteName(owner)}.${quoteName(name)}`);
  const fileReaders = named.flatMap(({ name }) => (/^(read_\w+|\w+_scan|glob)$/.test(name) ? name : []));
  return { tables, watchable: tables, fileReaders };
}
