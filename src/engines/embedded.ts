// The work that needs an engine and no warehouse. Each engine's code is loaded on first use.

import type { FoundFile } from "../plan/inputs.ts";
import type { StepOptions } from "../project/options.ts";
import type { FileReading } from "../project/step.ts";
import type { Row } from "../sql/results.ts";
import type { Parsed } from "../sql/tree.ts";
import type { ZoneRules } from "../time/zone.ts";
import type { Duck } from "./duckdb/duck.ts";
import type { Mirrored, MirrorRead } from "./mirror-copy.ts";
import type { OriginQuery } from "./postgres/origin.ts";
import type { RowDifference, RowFiles } from "./row-difference.ts";

async function borrow<T>(action: (duck: Duck) => Promise<T>): Promise<T> {
  return (await import("./duckdb/duck.ts")).Duck.borrow(action);
}

/** Has DuckDB start on other threads, while this one goes on. */
export async function warmUp(): Promise<void> {
  (await import("./duckdb/duck.ts")).Duck.prepare();
}

export function parseSql(sql: string): Promise<Parsed> {
  return borrow(async (duck) => (await import("./duckdb/parse.ts")).parse(duck, sql));
}

export function compareRowFiles(files: RowFiles): Promise<RowDifference> {
  return borrow(async (duck) => (await import("./duckdb/compare.ts")).differences(duck, files));
}

/** For a scratch DuckDB warehouse. */
export async function selectInlineRows(rows: readonly Row[], path: string): Promise<string> {
  return (await import("./duckdb/inline-rows.ts")).selectGuessingTypes(rows, path);
}

export async function savePostgresQuery(query: OriginQuery, path: string, signal: AbortSignal): Promise<void> {
  return (await import("./postgres/origin.ts")).saveQuery(query, path, signal);
}

export async function mirrorPostgresTable<T>(
  query: OriginQuery,
  read: MirrorRead,
  signal: AbortSignal,
  use: (found: Mirrored) => Promise<T>,
): Promise<T> {
  return (await import("./postgres/mirror.ts")).mirrorTable(query, read, signal, use);
}

/** Reads files as a step would, and keeps nothing. Gives some of the rows that it sets aside. */
export function tryReading(
  reading: FileReading,
  silence: StepOptions["silence"],
  files: readonly FoundFile[],
): Promise<Record<string, string | null>[]> {
  return borrow(async (duck) => (await import("./duckdb/reader/trial.ts")).rejectsOf(duck, reading, silence, files));
}

export function zoneRules(zone: string): Promise<ZoneRules> {
  return borrow(async (duck) => (await import("./duckdb/zone-rules.ts")).zoneRulesIn(duck, zone));
}
