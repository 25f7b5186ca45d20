import type { Duck } from "../../drivers/duckdb/duck.ts";
import { planOf } from "../../drivers/duckdb/plan.ts";
import { namesAfterFrom } from "../../sql/facts.ts";
import { quoteName, quoteText } from "../../sql/text.ts";
import { child, children, walk } from "../../sql/tree.ts";
import type { Reach } from "../warehouse.ts";

/** Table functions that make rows of their arguments, or tell of the database itself. Any other reads something outside it. */
const SELF_CONTAINED =
  /^(range|generate_series|unnest|repeat(_row)?|json_(each|tree)|(duckdb|pragma|pg|icu)_\w+|summary)$/;

const FILE_AS_TABLE =
  /\b(from|join|pivot|query_table)\s*[(\s]\s*['"][^'"]*\.(csv|tsv|json|parquet|xlsx)l?(\.\w+)?['"]/gi;

/** With the names that the file, and an environment's base, are attached under now. */
export interface Attached {
  readonly duck: Duck;
  readonly database: string;
  readonly baseDatabase: string;
}

interface Table {
  readonly catalog: unknown;
  readonly schema: unknown;
  readonly table: unknown;
}

function reachAmong({ database, baseDatabase }: Attached, found: readonly Table[], fileReaders: string[]): Reach {
  const namesIn = (...catalogs: unknown[]): string[] =>
    found
      .filter(({ catalog }) => catalogs.includes(catalog))
      .map(({ schema, table }) => `${quoteName(String(schema))}.${quoteName(String(table))}`);
  const tables = namesIn(database, baseDatabase);
  return { tables, watchable: tables, inBase: namesIn(baseDatabase), fileReaders };
}

export async function reachInDuckDb(attached: Attached, select: string, bodies: readonly string[]): Promise<Reach> {
  // Before the optimizer, which would drop what a false filter makes needless.
  const tree = await planOf(attached.duck, select, false);
  if (tree.error === true) return reachByWords(attached, [select, ...bodies]);
  const scans = [...walk(tree)].flatMap(([node]) => (node.type === "LOGICAL_GET" ? [node] : []));
  const tables = scans
    .map((scan) => child(scan, "function_data"))
    .map((data) => ({ catalog: data?.catalog, schema: data?.schema, table: data?.table }));
  const fileReaders = scans
    .map((scan) => String(children(child(scan, "qname"), "path").at(-1)))
    .filter((name) => name !== "seq_scan" && !SELF_CONTAINED.test(name));
  return reachAmong(attached, tables, fileReaders);
}

/** DuckDB gives no plan of a PIVOT that takes its columns from the rows, nor of most readers of files. */
async function reachByWords(attached: Attached, texts: readonly string[]): Promise<Reach> {
  const named = texts.flatMap((text) =>
    namesAfterFrom(text.replace(FILE_AS_TABLE, "from read_$2").replace(/\bquery_table(?=\s*\()/gi, "")),
  );
  const all = await attached.duck.rows<Record<keyof Table, string>>(
    `select database_name as catalog, schema_name as schema, table_name as "table" from duckdb_tables() where not temporary
     qualify rank() over (partition by schema_name, table_name order by database_name <> ${quoteText(attached.database)}) = 1`,
  );
  const tables = all.filter(({ schema, table }) =>
    named.some((each) => each.name === table.toLowerCase() && (each.schema ?? "main") === schema.toLowerCase()),
  );
  const fileReaders = named.flatMap(({ name }) => (/^(read_\w+|\w+_scan|glob)$/.test(name) ? name : []));
  return reachAmong(attached, tables, fileReaders);
}
