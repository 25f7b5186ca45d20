import type { RunEvent } from "../engine/report/reports.ts";
import { refusal, within } from "../errors.ts";
import type { Order } from "../plan/request.ts";
import type { ProjectOptions } from "../project/project.ts";
import type { ScenarioName } from "../proof/verify/scenarios.ts";
import { clip, suggest } from "../text.ts";
import { lengthMs } from "../time/duration.ts";
import type { RangeOptions } from "../time/range.ts";

export interface OpenOptions extends ProjectOptions {
  /** A DuckDB path or a `postgres://` URL. @default `DAYBOOK_WAREHOUSE`, or `warehouse.duckdb` beside the pipeline */
  readonly warehouse?: string | undefined;
  /** With PostgreSQL, keep the tables as Apache Iceberg here: `s3://bucket/prefix`, or a folder. The database remembers it. @default `DAYBOOK_LAKE` */
  readonly lake?: string | undefined;
  /** The URL of a Trino cluster that has the lake as a catalog, for steps with `engine: "trino"`. @default `DAYBOOK_TRINO` */
  readonly trino?: string | undefined;
  /** Work in this environment: an overlay with tables of its own for what is new or edited. The warehouse is only read. */
  readonly env?: string | undefined;
  /** How long to wait for another process that holds a DuckDB file, or is running an interval. @default "PT2M" */
  readonly lockTimeout?: string | undefined;
  /**
   * The most memory that DuckDB takes in this process, such as "2GB". Work past it spills to disk.
   * @default `DAYBOOK_MEMORY_LIMIT`, or 60% of the machine's
   */
  readonly memoryLimit?: string | undefined;
  /** Take over the extracts, exports and tasks that another warehouse owns. It also shares a DuckDB file that has other tables and no ledger yet. */
  readonly adopt?: boolean | undefined;
  /** Have workers do the work, through the Temporal server at this `host:port`. `true` takes it from the environment. */
  readonly temporal?: string | boolean | undefined;
  /** Told of progress as commands go. */
  readonly onEvent?: ((event: RunEvent) => void) | undefined;
}

export interface Cancellable {
  /** Stops the command. What was committed stays. */
  readonly signal?: AbortSignal | undefined;
}

export interface StepFilter {
  /** Only these steps: a name, a glob or "tag:name", with "+" before it for its inputs too, and after it for its readers. */
  readonly step?: string | readonly string[] | undefined;
  /** Not these steps, in the same forms. */
  readonly exclude?: string | readonly string[] | undefined;
}

export interface RunOptions extends Cancellable, StepFilter {
  /** Default "oldest". */
  readonly order?: Order | undefined;
  /** Makes a random order repeatable. */
  readonly seed?: number | undefined;
  /** Ask origins again for intervals that have an extract. */
  readonly refetch?: boolean | undefined;
  /** Give up loaded rows whose input is gone or is now empty: in the steps that `step` or `rebuild` names, or in the only one at stake. */
  readonly allowLoss?: boolean | undefined;
  /** Rebuild history whose definition has changed. */
  readonly applyChanges?: boolean | undefined;
  /** Steps whose tables are to be built afresh, as after an edit by hand. */
  readonly rebuild?: string | readonly string[] | undefined;
  /** With `step`, `false` leaves what it makes stale in other steps for the next run. */
  readonly follow?: boolean | undefined;
  /** `false` leaves out exports, tasks and commands. A warehouse that is not the owner keeps what it fetches in a folder of its own. */
  readonly sideEffects?: boolean | undefined;
  /** With Temporal: start the work, and return without following it. */
  readonly detach?: boolean | undefined;
  /** The most intervals in one commit, which steps then do not share. */
  readonly batch?: number | undefined;
  /** How many of a step's fetches, tasks or commands run at once. Default 1, or the step's own. */
  readonly concurrency?: number | undefined;
}

export interface BackfillOptions extends RunOptions {
  readonly from: string | Date;
  readonly to: string | Date;
  /** Run the intervals that are done too. */
  readonly force?: boolean | undefined;
}

export interface PlanOptions extends RunOptions, RangeOptions {
  readonly force?: boolean | undefined;
}

export interface StatusOptions extends RangeOptions, StepFilter {}

export interface AuditOptions extends RangeOptions, Cancellable {
  /** Also asks the origins of `database` and `http` steps again, and counts the rows that the extracts lack. */
  readonly origin?: boolean | undefined;
  /** Also runs each table's SQL whole, and compares the result with its rows. */
  readonly recompute?: boolean | undefined;
}

export interface VerifyOptions extends Cancellable {
  readonly from: string | Date;
  readonly to: string | Date;
  /** For the shuffled scenario. Default 1. */
  readonly seed?: number | undefined;
  /** Only these scenarios. */
  readonly scenario?: readonly ScenarioName[] | undefined;
  /** Run just these intervals, named by their starts, in this order. */
  readonly replay?: readonly (string | Date)[] | undefined;
  /** `false` skips the search for the shortest order that shows each failure. */
  readonly shrink?: boolean | undefined;
}

export interface DiffOptions extends RangeOptions, StepFilter, Cancellable {
  /** Compares each loaded table with the one of the same name in these schemas, in place of previewing an edit. */
  readonly against?: string | readonly string[] | undefined;
}

export interface SkipOptions extends StepFilter {
  readonly from: string | Date;
  readonly to: string | Date;
  readonly step: string | readonly string[];
  /** Why the input will never come. */
  readonly reason: string;
}

export interface LogsOptions extends RangeOptions, StepFilter {
  /** The most attempts to give, newest first. Default 50. */
  readonly limit?: number | undefined;
  /** Only attempts that failed. */
  readonly failed?: boolean | undefined;
}

export function demandWhole(name: string, value: number | undefined, least: number, most: number): void {
  if (value === undefined || (Number.isInteger(value) && value >= least && value <= most)) return;
  throw refusal("bad_option", `--${name} must be a whole number from ${least} to ${most}.`);
}

export function demandOneOf(name: string, value: string | undefined, choices: readonly string[]): void {
  if (value !== undefined && !choices.includes(value))
    throw refusal("bad_option", `--${name} cannot be "${value}".`, suggest(String(value), choices));
}

export function demandGiven(options: object | undefined, names: readonly string[]): void {
  const absent = names.find((name) => ((options as Record<string, unknown> | undefined)?.[name] ?? "") === "");
  if (absent !== undefined) throw refusal("bad_option", `--${absent} is needed.`);
}

/** It goes into the names of schemas, where two underscores end it. */
export function demandEnvironmentName(name: string): void {
  if (/^(?=.{1,30}$)(?!pg(_|$))[a-z][a-z\d]*(_[a-z\d]+)*$/.test(name)) return;
  throw refusal(
    "bad_option",
    `"${clip(String(name), 40)}" cannot name an environment.`,
    'Give up to 30 lower-case letters, digits and single underscores, such as "pr_42". It must begin with a letter, and not with "pg_".',
  );
}

export function durationMs(name: string, value: string): number {
  return within(`--${name}`, () => lengthMs(value));
}
