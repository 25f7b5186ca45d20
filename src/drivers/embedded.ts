// The work that needs an engine and no warehouse. Each engine's code is loaded on first use.

import type { Row } from "../sql/results.ts";
import { quoteName, quoteText } from "../sql/text.ts";
import type { Parsed } from "../sql/tree.ts";
import type { ZoneRules } from "../time/zone.ts";
import type { Duck } from "./duckdb/duck.ts";
import type { RowDifference, RowFiles } from "./row-difference.ts";

async function borrow<T>(action: (duck: Duck) => Promise<T>): Promise<T> {
  return (await import("./duckdb/duck.ts")).Duck.borrow(action);
}

/** Has DuckDB start on other threads, while this one goes on. */
export async function warmUp(): Promise<void> {
  (await import("./duckdb/duck.ts")).Duck.prepare();
}

let waiting: { readonly statements: string[]; readonly parsed: Promise<Parsed[]> } | undefined;

/** A query costs more than a parse does, so the statements that are asked for at once go in one. */
export async function parseSql(sql: string): Promise<Parsed> {
  const statements: string[] = [];
  waiting ??= {
    statements,
    parsed: borrow(async (duck) => {
      const { parse } = await import("./duckdb/parse.ts");
      waiting = undefined;
      return parse(duck, statements);
    }).finally(() => {
      if (waiting?.statements === statements) waiting = undefined;
    }),
  };
  const at = waiting.statements.push(sql) - 1;
  return (await waiting.parsed)[at];
}

export function compareRowFiles(files: RowFiles): Promise<RowDifference> {
  return borrow(async (duck) => (await import("./duckdb/compare.ts")).differences(duck, files));
}

/** For the DuckDB that types files. */
export async function selectInlineRows(rows: readonly Row[], path: string): Promise<string> {
  return (await import("./duckdb/inline-rows.ts")).selectGuessingTypes(rows, path);
}

export function zoneRules(zone: string): Promise<ZoneRules> {
  return borrow(async (duck) => (await import("./duckdb/zone-rules.ts")).zoneRulesIn(duck, zone));
}

/** A local Parquet file, as a relation of that DuckDB. */
export async function parquetAt(path: string): Promise<string> {
  return `read_parquet(${(await import("./duckdb/duck.ts")).pathList([path])}, hive_partitioning = false)`;
}

/** A SELECT of the lines of a local file of plain words, as the column `line`. */
export async function selectLines(path: string): Promise<string> {
  const paths = (await import("./duckdb/duck.ts")).pathList([path]);
  return `select line from read_csv(${paths}, auto_detect = false, header = false, hive_partitioning = false, columns = {line: 'varchar'})`;
}

/** Writes a Parquet file's values as CSV. */
export function parquetAsText(path: string, to: string): Promise<unknown> {
  return borrow(async (duck) => {
    const from = await parquetAt(path);
    const list = (await duck.describe(`from ${from}`)).map(({ name, type }) =>
      type === "BLOB" ? `try(decode(${quoteName(name)}))` : quoteName(name),
    );
    return duck.run(
      `copy (select ${list.join(", ")} from ${from}) to ${quoteText(to)} (format csv, header false, use_tmp_file false)`,
    );
  });
}
