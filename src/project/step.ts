import type { StepId } from "../ledger/step-id.ts";
import type { Read } from "../reads/read.ts";
import type { Duration } from "../time/duration.ts";
import type { Grid } from "../time/grid.ts";
import { ALL_TIME, type Interval } from "../time/interval.ts";
import type { Allowance, ColumnType, FileFormat, PipelineSpec, StepSpec, VarValue } from "./options.ts";
import type { TemplateContext } from "./template/functions.ts";
import type { Template } from "./template/template.ts";

export interface DeclaredColumn {
  readonly name: string;
  readonly type: ColumnType;
  readonly from: readonly string[];
  readonly formats: readonly string[];
  readonly optional: boolean;
}

/** Everything that decides how a file becomes rows. */
export interface FileReading {
  readonly columns: readonly DeclaredColumn[] | undefined;
  readonly format: FileFormat | undefined;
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
}

export interface Keying {
  readonly columns: readonly string[];
  readonly keep: { readonly column: string; readonly highest: boolean } | undefined;
  readonly anyTie: boolean;
}

export interface StepTemplates {
  readonly sql?: Template;
  /** The interval's files: a source's input or saved copy, or an export. */
  readonly path?: Template;
  readonly history?: Template;
  readonly marker?: Template;
  readonly url?: Template;
  readonly command?: Template;
  /** The strings inside `headers`, `body` and `env`. */
  readonly inner: readonly Template[];
  readonly checks: ReadonlyMap<string, Template>;
}

/** What a pipeline's steps have in common. */
export interface PipelineSettings {
  readonly name: string;
  readonly dir: string;
  readonly delay: Duration;
  readonly schema: string | undefined;
  readonly vars: Readonly<Record<string, VarValue>>;
  readonly allow: readonly Allowance[];
}

/** A step as the engine uses it: validated, with its timetable laid and its dependencies found. */
export interface Step {
  readonly id: StepId;
  readonly name: string;
  readonly pipeline: PipelineSettings;
  readonly spec: StepSpec;
  readonly grid: Grid;
  readonly templates: StepTemplates;
  readonly reads: readonly Read[];
  /** Present when its rows come from files. */
  readonly reading: FileReading | undefined;
  readonly keying: Keying | undefined;
  readonly time: string | undefined;
  readonly accountsFor: { readonly step: string; readonly keySql: readonly string[] } | undefined;
  /** It reads its own table unbounded, so it only merges and never goes stale. */
  readonly isHighWaterMark: boolean;
  /** The vars that any of its templates name. */
  readonly varsUsed: readonly string[];
  /** A hash of all that decides its rows. */
  readonly definition: string;
}

export interface Pipeline extends PipelineSettings {
  readonly spec: PipelineSpec;
  readonly grid: Grid;
  /** Each step comes after those that it reads. */
  readonly steps: ReadonlyMap<string, Step>;
}

export function isWhole(step: Pick<Step, "spec">): boolean {
  return step.spec.kind === "table";
}

export function intervalAt(step: Step, index: number): Interval {
  return isWhole(step) ? ALL_TIME : step.grid.at(index);
}

export function intervalHolding(step: Step, instantMs: number): Interval {
  return isWhole(step) ? ALL_TIME : step.grid.holding(instantMs);
}

/** A pipeline with `allow` depends on order, so it runs one interval at a time through all its steps. */
export function isStrict(pipeline: Pipeline): boolean {
  return pipeline.allow.length > 0;
}

/** Whether its intervals have a number of rows to report. */
export function makesRows(step: Step): boolean {
  return hasTable(step) || step.spec.kind === "exportFile";
}

export function hasTable(step: Pick<Step, "spec">): boolean {
  return !["exportFile", "task", "shell"].includes(step.spec.kind);
}

/** Whether it saves a copy of each interval from an origin, and loads that. */
export function isExtract(step: Pick<Step, "spec">): boolean {
  return ["http", "database", "source"].includes(step.spec.kind);
}

export function hasHistory({ spec }: Step): boolean {
  return "history" in spec.options && Boolean(spec.options.history);
}

export function dependsOnPast(step: Step): boolean {
  return step.reads.some((read) => read.isOwnPast);
}

/** The reads whose rows decide whether a model has anything in an interval. */
export function rowReads(step: Step): Read[] {
  return step.reads.filter((read) => read.isIndirect !== true && read.extent === "window");
}

type Options = StepSpec["options"];
type KeyOfAny<T> = T extends unknown ? keyof T : never;
type ValueOfAny<T, K> = T extends unknown ? (K extends keyof T ? T[K] : undefined) : never;

/** An option that only some kinds of step have. */
export function optionOf<K extends KeyOfAny<Options>>(step: Pick<Step, "spec">, name: K): ValueOfAny<Options, K> {
  return (step.spec.options as Record<string, unknown>)[name] as ValueOfAny<Options, K>;
}

export function templateContext(step: Pick<Step, "spec" | "grid" | "pipeline">, interval: Interval): TemplateContext {
  return { interval: isWhole(step) ? undefined : interval, zone: step.grid.zone, vars: step.pipeline.vars };
}
