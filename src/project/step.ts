import type { DefinitionSource, ViewBody } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import type { Read } from "../reads/read.ts";
import type { Duration } from "../time/duration.ts";
import type { Grid } from "../time/grid.ts";
import { ALL_TIME, type Interval } from "../time/interval.ts";
import type { AnalysedSql } from "./analysis.ts";
import type {
  Allowance,
  ColumnType,
  FileFormat,
  InputFormat,
  IsoDuration,
  PipelineSpec,
  StepOptions,
  VarValue,
  WarningRule,
} from "./options.ts";
import type { Extracts, OriginRules, SourceRules } from "./source.ts";
import type { TemplateContext } from "./template/functions.ts";
import type { MacroLibrary } from "./template/library.ts";
import type { Template } from "./template/template.ts";

export interface DeclaredColumn {
  readonly name: string;
  readonly type: ColumnType;
  readonly from: readonly string[];
  readonly formats: readonly string[];
  readonly optional: boolean;
  readonly nulls?: readonly string[] | undefined;
}

export const FILE_NAME = "$file";

/** Whether a column holds the name of each row's file, and not one of its fields. */
export function holdsFileName(column: DeclaredColumn): boolean {
  return column.from[0] === FILE_NAME;
}

export type ColumnTypes = Readonly<Record<string, ColumnType>>;

/** Everything that decides how a file becomes rows. */
export interface FileReading {
  readonly columns: readonly DeclaredColumn[] | undefined;
  readonly format: InputFormat | undefined;
  readonly timezone: string | undefined;
  readonly rowsPath: string | undefined;
  readonly separator: string | undefined;
  readonly lacksHeader: true | undefined;
  readonly footer: string | undefined;
  readonly encoding: string | undefined;
  readonly decimal: "." | "," | undefined;
  readonly nulls: readonly string[] | undefined;
  readonly keepsSpaces: true | undefined;
  readonly rejects: true | undefined;
  readonly quote: string | false | undefined;
  readonly escape: string | undefined;
  readonly comment: string | undefined;
  readonly sheet: string | undefined;
  readonly member: string | undefined;
  /** For a mirror: the columns that take another type than its copies may have. */
  readonly types?: ColumnTypes | undefined;
}

export interface Keying {
  readonly columns: readonly string[];
  readonly keep: readonly { readonly column: string; readonly highest: boolean }[];
  readonly anyTie: boolean;
  /** SQL that says whether a delivery deletes its key. */
  readonly deletedWhen?: string | undefined;
  /** An interval with any rows has every key that there is. */
  readonly isSnapshot?: true | undefined;
  /** The source gives the key with its rows, and marks those that delete. */
  readonly isFromSource?: true | undefined;
}

/** Whether a key that has been delivered may rightly be absent from the table. */
export function deletesKeys({ keying }: StepTraits): boolean {
  return keying?.deletedWhen !== undefined || keying?.isSnapshot === true;
}

/** `keep` as definitions and the ledger have it. A list of one is its one rule, so that writing it so changes nothing. */
export function storedKeep({ keep }: Keying): unknown {
  return keep.length > 1 ? keep : keep[0];
}

/** What a pipeline's steps have in common. */
export interface PipelineSettings {
  readonly name: string;
  readonly dir: string;
  readonly delay: Duration;
  readonly schema: string | undefined;
  readonly vars: Readonly<Record<string, VarValue>>;
  readonly allow: readonly Allowance[];
  readonly library: MacroLibrary;
  /** Absent for the usual folder. */
  readonly records?: Template | undefined;
  /** The text of the project's own modules, if it was loaded from a file. */
  readonly code: string;
}

export interface CheckDraft {
  readonly name: string;
  readonly template: Template;
  readonly isWarning: boolean;
  readonly scope: "rows" | "table";
}

export interface StepCheck extends CheckDraft, AnalysedSql {
  /** A hash of all that decides what it finds, and what that means. */
  readonly version: string;
  /** Those of a check of the table are no dependencies of the step. */
  readonly reads: readonly Read[];
}

export interface StepTemplates {
  readonly sql?: Template | undefined;
  /** The interval's files: a source's input or extract, or an export. */
  readonly path?: Template | undefined;
  readonly history?: Template | undefined;
  readonly marker?: Template | undefined;
  /** Present if the name of a workbook's sheet has a tag. */
  readonly sheet?: Template | undefined;
  /** The folder of the record that is kept of its input. */
  readonly record?: Template | undefined;
  /** Others that decide its result, such as a URL or a command. */
  readonly defining?: readonly Template[];
  /** Those that only say how to reach an origin, such as headers. */
  readonly access?: readonly Template[];
  /** What is asked of an origin, where only the answers decide the step's rows. */
  readonly request?: Template | undefined;
  /** The SELECT of the rows that an origin is asked about, one by one. */
  readonly items?: Template | undefined;
  /** An origin's address, whose vars need be set only when it is asked. */
  readonly address?: Template | undefined;
  readonly checks?: readonly CheckDraft[];
}

/** A warning of `daybook check` that a step's options alone call for. */
export interface StepWarning {
  readonly rule: WarningRule;
  readonly place: string;
  readonly message: string;
}

/** What a step is like. Its kind works this out from its options, and the rest of Daybook goes by nothing else. */
export interface StepTraits {
  /** Whether it is built an interval at a time, for each value of `per`, or all at once. */
  readonly grain: "interval" | "value" | "whole";
  readonly per?: readonly string[] | undefined;
  /** It is a table that is redone only where its inputs have changed, as far as that can be proved. */
  readonly isIncremental?: boolean | undefined;
  /** It has intervals only as nothing says otherwise. */
  readonly mayBeWhole?: boolean;
  /** A "receiver" is a system outside that is sent rows. */
  readonly output: "table" | "view" | "file" | "receiver" | "none";
  /** What does its work. `writers/writer.ts` has its type. */
  readonly writer: object;
  readonly templates: StepTemplates;
  /** Options that decide its result, besides those that other traits show. */
  readonly identity?: Readonly<Record<string, unknown>>;
  /** Present when its rows come from files. */
  readonly reading?: FileReading | undefined;
  /** Present when its rows come from outside Daybook. */
  readonly source?: SourceRules;
  readonly origin?: OriginRules;
  readonly extracts?: Extracts;
  /** It waits for every interval beneath it, however far. */
  readonly needsAll?: boolean | undefined;
  /** It has an input for the time before `start`. */
  readonly hasHistory?: boolean | undefined;
  /** It has no rows for that time, whatever it reads. */
  readonly lacksOpening?: true | undefined;
  readonly time?: string | undefined;
  readonly keying?: Keying | undefined;
  readonly accountsFor?: { readonly step: string; readonly keySql: readonly string[] } | undefined;
  readonly readsOwnPast?: boolean | undefined;
  /** Whether files with the same bytes load once or each. */
  readonly copies?: "once" | "all" | undefined;
  readonly concurrency?: number | undefined;
  /** The format of the file that it writes, where its options give one. */
  readonly outputFormat?: FileFormat | undefined;
  /** Present if its SQL is another engine's than the warehouse's, and runs there. */
  readonly engine?: "trino" | undefined;
  /** The file that holds its SQL, if one does. */
  readonly sqlFile?: string | undefined;
  /** It runs a user's function, which may use any var and query whatever the step waits for. */
  readonly runsFunction?: boolean;
  /** Its fetch may overlap those of others. Only the user can tell: even a GET may ready what another host then serves. */
  readonly isIndependent?: boolean | undefined;
  /** Whether it is read with an earlier step, which it must then not overtake. */
  sharesSnapshot?(step: Step, earlier: Step): boolean;
  /** It applies `retries` and `timeout` itself, to each request. */
  readonly retriesItself?: boolean;
  readonly warnings?: readonly StepWarning[];
}

/** What becomes of a step's rows once they are loaded. It is no part of its definition, since the records decide. */
export interface Lifecycle {
  readonly freeze?: IsoDuration | undefined;
  readonly expire?: IsoDuration | undefined;
  readonly overRetained?: boolean | undefined;
  readonly personal?: Personal | undefined;
}

/** How to tell whose a row is, and what erasure does to it. */
export interface Personal {
  readonly identifiers: readonly { readonly kind: string; readonly sql: string }[];
  /** Empty if the row is removed. */
  readonly blank: readonly string[];
}

/** A step as the engine uses it: validated, with its timetable laid and its dependencies found. */
export interface Step extends StepTraits, Lifecycle {
  readonly id: StepId;
  readonly name: string;
  readonly pipeline: PipelineSettings;
  /** For showing, and for compiling it again. */
  readonly kind: string;
  /** All its options. Only its kind knows more of them than those of every step. */
  readonly options: StepOptions;
  readonly grid: Grid;
  /** That of its table. Absent for the warehouse's default. */
  readonly schema: string | undefined;
  /** In an environment: its rows are the base's, so it is never run there, nor its input looked for. */
  readonly isBorrowed?: true;
  /** In an environment: the edited steps for which it has a table of its own. */
  readonly editsBeneath?: readonly StepId[];
  readonly sql: AnalysedSql | undefined;
  readonly body?: ViewBody | undefined;
  /** Its `forEach`. */
  readonly items?: AnalysedSql | undefined;
  /** Its `deletedWhen`, as a SELECT. */
  readonly condition: AnalysedSql | undefined;
  readonly checks: readonly StepCheck[];
  readonly reads: readonly Read[];
  /** It reads its own table unbounded, so it only merges and never goes stale. */
  readonly isHighWaterMark: boolean;
  /** The vars that any of its templates name. */
  readonly varsUsed: readonly string[];
  /** A slow hash of the environment's values in the SQL that it runs on the warehouse, if that has any. */
  readonly environment: string | undefined;
  /** A hash of all that decides its rows. */
  readonly definition: string;
  /** The hashes that the same definition had: first in each older format of the ledger, then while the steps that it reads had their earlier names. */
  readonly formerDefinitions: () => readonly string[];
  readonly definitionSource: DefinitionSource | undefined;
  /** Where `sheet` is a template: the glob that it gives for an interval. */
  readonly sheetAt?: ((interval: Interval) => string) | undefined;
  /** It is an earlier definition of the step, compiled from the ledger. */
  readonly isEarlier?: boolean;
}

/** `where` says what gave the name, for the message if there is no such step. */
export type StepLookUp = (
  name: string,
  where: string,
) => StepTraits & Pick<Step, "id" | "pipeline" | "kind" | "grid" | "options">;

export interface Pipeline extends PipelineSettings {
  readonly spec: PipelineSpec;
  readonly grid: Grid;
  /** Each step comes after those that it reads. */
  readonly steps: ReadonlyMap<string, Step>;
  /** Its steps and those of the pipelines that it is linked to, in the same order. */
  readonly graph: ReadonlyMap<StepId, Step>;
  /** Finds a step by a name that its templates give. */
  readonly lookUp: StepLookUp;
  /** A step as an earlier definition had it. */
  recompile(step: Step, definition: string, source: DefinitionSource): Promise<Step>;
}

/** Whether it has no intervals. The ledger then has one entry for all of it. */
export function isWhole(step: Pick<StepTraits, "grain">): boolean {
  return step.grain !== "interval";
}

/** Whether it leaves something in the warehouse that SQL can read: a table, or a view. */
export function hasTable(step: Pick<StepTraits, "output">): boolean {
  return step.output === "table" || isView(step);
}

/** Whether that table or view is Daybook's to write. */
export function ownsTable(step: Pick<StepTraits, "output" | "source">): boolean {
  return hasTable(step) && step.source?.table === undefined;
}

/** Whether its work waits on the outside: a fetch, an export, a task or a command. */
export function waitsOnOutside(step: StepTraits): boolean {
  return step.origin !== undefined || !hasTable(step);
}

/** Whether it runs the user's own code for its effect outside, as a task, a command or a sync does. */
export function actsOutside({ output }: Pick<StepTraits, "output">): boolean {
  return output === "none" || output === "receiver";
}

/** Whether it may write a file, or a table that is no step's, which a later step reads. */
export function hasEffects(step: StepTraits): boolean {
  return (
    !hasTable(step) ||
    step.runsFunction === true ||
    (step.origin !== undefined && (step.templates.path !== undefined || step.origin.isSequential === true))
  );
}

export function isView(step: Pick<StepTraits, "output">): boolean {
  return step.output === "view";
}

/** Whether its intervals have a number of rows to report. */
export function makesRows(step: StepTraits): boolean {
  return step.output !== "none" && !isView(step);
}

/** Whether it has an input outside Daybook, which must be looked at to tell its state. */
export function hasInput(step: StepTraits & Pick<Step, "isBorrowed">): boolean {
  return step.source !== undefined && !step.isBorrowed;
}

/** Whether rows enter the pipeline here, an interval at a time. */
export function isSource(step: StepTraits): boolean {
  return step.reading !== undefined && !isWhole(step);
}

/** Whether others deliver its intervals' files, as against Daybook saving them from an origin. */
export function awaitsFiles(step: StepTraits): boolean {
  return isSource(step) && step.origin === undefined;
}

/** Whether a column holds each row's file name, so that renaming a file changes rows. */
export function namesFiles(step: StepTraits): boolean {
  return step.reading?.columns?.some(holdsFileName) === true;
}

/** Whether each interval's rows are worked out from other tables. */
export function isDerived(step: StepTraits): boolean {
  return hasTable(step) && !isWhole(step) && step.reading === undefined;
}

export function intervalAt(step: Step, index: number): Interval {
  return isWhole(step) ? ALL_TIME : step.grid.at(index);
}

export function intervalHolding(step: Step, instantMs: number): Interval {
  return isWhole(step) ? ALL_TIME : step.grid.holding(instantMs);
}

export function checksOfScope(step: Pick<Step, "checks">, scope: CheckDraft["scope"]): StepCheck[] {
  return step.checks.filter((check) => check.scope === scope);
}

/** A step as one of its checks reads other tables. A check of the whole table has no interval. */
export function readerFor<T extends StepTraits>(step: T, { scope }: CheckDraft): T {
  return scope === "table" ? { ...step, grain: "whole", per: undefined } : step;
}

/** The reads whose rows decide whether a model has anything in an interval. */
export function rowReads(step: Step): Read[] {
  return step.reads.filter((read) => read.isIndirect !== true && read.extent === "window");
}

export function templateContext(step: Pick<Step, "grain" | "grid" | "pipeline">, interval: Interval): TemplateContext {
  return {
    interval: isWhole(step) ? undefined : interval,
    zone: step.grid.zone,
    vars: step.pipeline.vars,
    library: step.pipeline.library,
  };
}

/** As much of a step as decides how its files are read. */
export interface ReadingStep
  extends Pick<Step, "name" | "options" | "reading" | "time" | "copies" | "sheetAt" | "source"> {
  readonly grid: Pick<Grid, "zone">;
}
