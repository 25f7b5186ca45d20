// The work that needs an engine and no warehouse. Each engine's code is loaded on first use.

import type { Row } from "../sql/results.ts";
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
