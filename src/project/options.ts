import type { Timetable } from "../time/timetable.ts";
import type { DoubtRule } from "./doubts.ts";

/** An ISO 8601 duration, such as "PT30M" or "P7D". Days are calendar days. */
export type IsoDuration = string;

export type VarValue = string | number | boolean | readonly (string | number)[];

export const ALLOWANCES = ["high-water-mark", "whole-table-read", "empty-interval"] as const;
/** A kind of pipeline that is outside the guarantee, and so must be asked for. */
export type Allowance = (typeof ALLOWANCES)[number];

export const WARNING_RULES = [
  "renamed",
  "high-water-mark",
  "inclusive-end",
  "clock",
  "random",
  "unordered-pick",
  "no-interval",
  "constant-location",
  "outside-read",
  "unparsed",
  "unsure-paging",
  "spans-intervals",
  "ds-in-opening",
  "window-on-updates",
  "no-past",
] as const;
/** A warning of `daybook check`. */
export type WarningRule = (typeof WARNING_RULES)[number];

export interface StepOptions<Name extends string = string> {
  /** What the step is for. The page shows it, and it becomes its table's comment. */
  readonly description?: string;
  /** Names by which `--step tag:name` selects it. */
  readonly tags?: readonly string[];
  /**
   * Steps to wait for, besides those that its templates read. It is redone, and an origin is asked again, when their overlapping intervals change.
   */
  readonly dependsOn?: readonly Name[];
  /** How many more attempts follow a failure that may pass. @default 0, but 3 for each request of `http` */
  readonly retries?: number;
  /** The wait before another attempt. `http` doubles it each time. @default "PT1S" */
  readonly retryDelay?: IsoDuration;
  /** Ends an attempt that takes longer. For `http` it bounds each request. @default none, but "PT5M" for `http` */
  readonly timeout?: IsoDuration;
  /** Its own timetable. @default the pipeline's */
  readonly timetable?: Timetable | string;
  /** Its own start. @default the pipeline's */
  readonly start?: string | Date;
  /** Change it to make history `outdated` after an edit that Daybook cannot see, such as to a function. */
  readonly version?: string | number;
  /**
   * With "forward-only", history keeps its own definition after an edit, even with --apply-changes.
   * @default "rebuild", but "forward-only" for `task` and `shell`
   */
  readonly onChange?: "rebuild" | "forward-only";
  /** Its name before a rename. It takes over that step's table, ledger and extracts. */
  readonly was?: string;
  /** Rules of `daybook check`, and rules for suspect input, that do not apply to this step. */
  readonly silence?: readonly (WarningRule | DoubtRule)[];
}

/** For a `task` or a `shell`. */
export interface WholeOptions {
  /**
   * It has no intervals, and runs once whenever what it depends on has changed and is complete.
   * @default false, but required where it depends only on whole tables
   */
  readonly whole?: boolean;
}

export interface Grants {
  /** The roles that may read. */
  readonly select: readonly string[];
}

/** For a step with a table or a view of its own. */
export interface SchemaOptions {
  /** The schema that its table goes in. The next run moves a table that is elsewhere. @default the pipeline's */
  readonly schema?: string;
  /** What its columns are for, by name. Each becomes a comment in the warehouse. */
  readonly descriptions?: Readonly<Record<string, string>>;
  /** Who may read it, on PostgreSQL. @default the pipeline's */
  readonly grants?: Grants;
}

export interface IndexOptions {
  /** The columns of each index that its table has on PostgreSQL. */
  readonly indexes?: readonly (readonly string[])[];
}

export interface CheckSettings {
  /** With "warn", the rows that it returns are reported, and fail nothing. @default "error" */
  readonly severity?: "error" | "warn";
}

export interface Check extends CheckSettings {
  /** A query that must return no rows. */
  readonly sql: string;
  /**
   * What `{{ this }}` is: the new rows before their commit, or the whole table at the end of a command.
   * @default "rows"
   */
  readonly scope?: "rows" | "table";
}

export interface CheckOptions {
  /** Queries that must return no rows, by name. `{{ this }}` stands for the rows that are checked. */
  readonly checks?: Readonly<Record<string, string | Check>>;
}

export type ColumnType =
  "text" | "boolean" | "integer" | "bigint" | "double" | "date" | "timestamp" | "json" | `decimal(${string})`;

export interface ColumnOptions {
  /** The type that its values must fit. */
  readonly type: ColumnType;
  /** Further names that files give it, dotted JSON paths such as "geometry.coordinates.2", "Amount#2" for a repeated name, or "$file" for the file's own name. */
  readonly from?: string | readonly string[];
  /**
   * For dates and timestamps: strptime patterns, "epoch_ms", "epoch_s" or "excel_serial", tried in order.
   * @default the common spellings
   */
  readonly formats?: string | readonly string[];
  /** A file may lack it, and its rows then hold NULL. */
  readonly optional?: boolean;
  /** Its own spellings of "no value". @default the step's */
  readonly nulls?: readonly string[];
}

export const FILE_FORMATS = ["csv", "tsv", "json", "jsonl", "parquet"] as const;
export type FileFormat = (typeof FILE_FORMATS)[number];

/** The formats that can be read. Workbooks and archives are not written. */
export const INPUT_FORMATS = [...FILE_FORMATS, "xlsx", "zip"] as const;
export type InputFormat = (typeof INPUT_FORMATS)[number];

export interface ReadOptions {
  /** The columns' names and types. Every format but Parquet needs them. */
  readonly columns?: Readonly<Record<string, ColumnType | ColumnOptions>>;
  /** The format, where the file's name does not tell it. @default by the file's ending */
  readonly format?: InputFormat;
  /** The zone of timestamps that carry none. @default the timetable's, but UTC for Parquet */
  readonly timezone?: string;
  /** The dotted path to the array of rows in a JSON document. */
  readonly rowsPath?: string;
  /** The separator of a CSV file. @default found for each file */
  readonly separator?: string;
  /** The character around a CSV file's quoted fields, or `false` if no field is quoted. @default `"` */
  readonly quote?: string | false;
  /** The character that makes a quote, a separator, a line end or itself plain text. */
  readonly escape?: string;
  /** What a line that is no row begins with, such as "#". */
  readonly comment?: string;
  /** A workbook's sheet: its name, a glob or a template. @default the first visible one */
  readonly sheet?: string;
  /** A glob of the files to take from a zip archive. @default all its data files */
  readonly member?: string;
  /** `false` for CSV files with no header row. Their fields are then `columns`, in that order. @default true */
  readonly header?: boolean;
  /** How the row after a CSV file's data begins, such as "Total". It and the rest are left out; a file without it is cut. */
  readonly footer?: string;
  /** The encoding of text with no byte order mark. @default "utf-8", or an answer's charset */
  readonly encoding?: string;
  /**
   * The decimal mark, for files whose numbers could be read either way, such as 1,234.
   * @default found for each file
   */
  readonly decimal?: "." | ",";
  /** Spellings of "no value" besides an empty field, such as "NA". */
  readonly nulls?: readonly string[];
  /** `false` keeps the spaces around text in CSV files. @default true */
  readonly trim?: boolean;
  /** Whether a row that does not fit fails the interval, or goes to the table `<step>_rejects`. @default "fail" */
  readonly badRows?: "fail" | "reject";
  /** Whether files with the same bytes load once, or each of them. @default they fail */
  readonly copies?: "once" | "all";
}

export interface ExpiryOptions {
  /**
   * Removes the rows and extracts of intervals that ended longer ago, once their readers are sealed. Of a mirror it removes only the
   * versions that ended longer ago. To add or shorten it takes --apply-changes.
   */
  readonly expire?: IsoDuration;
}

export interface RetainedOptions {
  /** It is worked out over the rows that have not expired, and shrinks as they go. */
  readonly overRetained?: boolean;
}

export interface PersonalOptions {
  /** For each kind of identifier that `daybook erase` takes, the SQL that gives a row's. A list is for a row that names several people. */
  readonly personal?: Readonly<Record<string, string | readonly string[]>>;
  /** An erased person's rows stay, with these columns NULL. @default they are removed */
  readonly blank?: readonly string[];
}

export interface SourceStepOptions<Name extends string>
  extends StepOptions<Name>,
    ExpiryOptions,
    PersonalOptions,
    SchemaOptions,
    IndexOptions,
    ReadOptions,
    CheckOptions {
  /** A column whose values must lie inside the interval. */
  readonly time?: string;
}

export interface ExtractOptions<Name extends string> extends SourceStepOptions<Name> {
  /** Where each interval's extract is saved. @default under `.daybook/extracts/` */
  readonly saveAs?: string;
  /** Each run asks the origin again for the intervals that ended within this long. */
  readonly refresh?: IsoDuration;
  /** How long the origin keeps data. An older interval with no extract is beyond reach. */
  readonly retention?: IsoDuration;
  /** How many intervals, or with `forEach` items, are asked for at once, at most. @default as --concurrency says */
  readonly concurrency?: number;
  /** Its fetch neither needs nor affects that of a step outside `dependsOn`, so they may overlap. @default false */
  readonly independent?: boolean;
  /** How far back `daybook serve` looks for changed extracts. @default all the way */
  readonly recheck?: IsoDuration;
}

/** For `http` and `source`. */
export interface ForEachOptions extends RetainedOptions {
  /** A SELECT, as a template. The origin is asked once for each of its rows, which is `item`, and `$item` in a column's `from`. */
  readonly forEach?: string;
  /** Also ask for the opening interval. @default false, but with `forEach` true if that may have rows there */
  readonly history?: boolean;
}

/** What `read` and `run` are given. */
export interface RunContext extends FunctionContext {
  /** The interval's first instant. */
  readonly start: Date;
  /** The first instant after the interval. */
  readonly end: Date;
  /** The interval's date in the timetable's zone. */
  readonly ds: string;
}

/** What they are given besides the interval. */
export interface FunctionContext {
  /** The pipeline's `vars`, with `--var` applied. */
  readonly vars: Readonly<Record<string, VarValue>>;
  /** Aborts on a timeout or a cancellation. */
  readonly signal: AbortSignal;
  /** Adds a line to what `daybook logs` shows. */
  readonly log: (...parts: unknown[]) => void;
  /** Reads the warehouse. `$1`, `$2` take `params`, and templates may name the steps in `dependsOn`. */
  readonly query: (sql: string, params?: readonly unknown[]) => Promise<Record<string, unknown>[]>;
}

export interface SqlOptions {
  /** One SELECT, as a template. */
  readonly sql?: string;
  /** A `.sql` file that holds it, relative to the pipeline's file. */
  readonly file?: string;
}

/** Each kind's options, by its name. A kind's module adds its own. */
// biome-ignore lint/suspicious/noEmptyInterface: it is filled by declaration merging.
// biome-ignore lint/correctness/noUnusedVariables: the merged declarations use it.
export interface KindOptions<Name extends string> {}

/** What a builder such as `files()` or `model()` returns. `Name` is the steps that its options name. */
export type StepSpec<Name extends string = string> = {
  [Kind in keyof KindOptions<Name>]: { readonly kind: Kind; readonly options: KindOptions<Name>[Kind] };
}[keyof KindOptions<Name>];

/** What `daybook serve` tells `notify`. A webhook gets it as JSON, of which Slack shows `text`. */
export interface Alert {
  readonly text: string;
  readonly pipeline: string;
  readonly kind: "trouble" | "recovery";
  /** How many intervals it is about. */
  readonly count: number;
  /** The first 20 of them. */
  readonly intervals: readonly {
    readonly step: string;
    readonly start: string | null;
    readonly end: string | null;
    readonly trouble: "failed" | "missing" | "lost" | "check" | "slow";
    readonly reason: string;
  }[];
}

export interface PipelineOptions<Name extends string = string> {
  /** Names it in the ledger, so it must not change. */
  readonly name: string;
  /** How time is cut into intervals. A string is a cron expression, in UTC. */
  readonly timetable: Timetable | string;
  /** A date in the timetable's zone, or an instant. Every interval from here on must be loaded. */
  readonly start: string | Date;
  /** The steps by name. A step's name is its table's name. */
  readonly steps: { readonly [Step in Name]: StepSpec<NoInfer<Name>> };
  /** The last day, included. */
  readonly end?: string | Date;
  /** How long after its end an interval falls due. */
  readonly delay?: IsoDuration;
  /** The schema that its tables go in. @default `main` on DuckDB, `public` on PostgreSQL */
  readonly schema?: string;
  /** Who may read its tables and views, on PostgreSQL. */
  readonly grants?: Grants;
  /** Globs of files whose Jinja macros every template can call, such as "macros/*.sql". */
  readonly macros?: string | readonly string[];
  /** Values for `var()`, which `--var` overrides. */
  readonly vars?: Readonly<Record<string, VarValue>>;
  /** Where `daybook serve` sends alerts: a webhook's URL, as a template, or a function. */
  readonly notify?: string | ((alert: Alert) => unknown);
  /** The folder, as a template, that records what is sealed, expired and erased. Every machine must reach it. @default `.daybook/extracts` */
  readonly records?: string;
  /** Permits designs whose result depends on the order of runs. The pipeline then runs one interval at a time. */
  readonly allow?: readonly Allowance[];
}

/** What `pipeline()` returns. */
export interface PipelineSpec extends PipelineOptions {
  /** The folder of the file that made it, which its paths are relative to. */
  readonly dir?: string;
}
