import { parseSql, warmUp, zoneRules } from "../drivers/embedded.ts";
import { limitMemory } from "../drivers/memory.ts";
import type { PlanReport, RunReport, StatusReport } from "../engine/report/reports.ts";
import { KINDS } from "../kinds/kind.ts";
import type { PipelineSource, Project } from "../project/project.ts";
import type { AuditReport } from "../proof/audit/report.ts";
import type { DiffReport } from "../proof/diff/report.ts";
import type { VerifyReport } from "../proof/verify/verify.ts";
import * as authoring from "./authoring.ts";
import type { CheckReport } from "./checking.ts";
import type { DropOptions, DropReport } from "./dropping.ts";
import type { EnvOptions, EnvReport } from "./environments.ts";
import type { EraseReport } from "./erasing/erase.ts";
import type { EraseOptions } from "./erasing/identifiers.ts";
import type {
  AuditOptions,
  BackfillOptions,
  DiffOptions,
  LogsOptions,
  OpenOptions,
  PlanOptions,
  RunOptions,
  SkipOptions,
  StatusOptions,
  VerifyOptions,
} from "./options.ts";
import type { IntervalsReport, LogsReport } from "./reading.ts";
import type { ReopenOptions, ReopenReport } from "./reopening.ts";
import type { BackfillReport } from "./running.ts";
import type { SkipReport } from "./skipping.ts";
import type { WhyOptions, WhyReport } from "./why.ts";
import type { Workspace } from "./workspace.ts";

/** The commands, for a program. Each gives what `--json` prints. A wrong call throws a `DaybookError`. */
export interface Daybook {
  /** Catches up everything that is due. */
  run(options?: RunOptions): Promise<RunReport>;
  /** Catches up a range. */
  backfill(options: BackfillOptions): Promise<BackfillReport>;
  /** What `run` or `backfill` would do, and why. It changes nothing. */
  plan(options?: PlanOptions): Promise<PlanReport>;
  /** The state of each step's intervals. */
  status(options?: StatusOptions): Promise<StatusReport>;
  /** Reads the inputs afresh, and counts what arrived against what loaded. */
  audit(options?: AuditOptions): Promise<AuditReport>;
  /** Replays a range in scratch warehouses under hostile orders, and compares the results. */
  verify(options: VerifyOptions): Promise<VerifyReport>;
  /** What `applyChanges` would do to each table. With `env` it compares what that has built. It only reads the warehouse. */
  diff(options?: DiffOptions): Promise<DiffReport>;
  /** Removes the tables and the ledger of a step that is no longer in the pipeline. */
  drop(options: DropOptions): Promise<DropReport>;
  /** Lists the warehouse's environments, or removes one. */
  env(options?: EnvOptions): Promise<EnvReport>;
  /** Lints the pipelines, and binds their SQL. */
  check(): Promise<CheckReport>;
  /** Each pipeline's first windows. */
  intervals(options?: { readonly count?: number }): Promise<IntervalsReport>;
  /** Reads the warehouse. `$1`, `$2` take `params`. What a JSON number cannot hold exactly is a string. */
  query(sql: string, params?: readonly unknown[]): Promise<Record<string, unknown>[]>;
  /** Records that an input will never come, which lets its readers go on. */
  skip(options: SkipOptions): Promise<SkipReport>;
  /** Takes the seals off a range, redoes it, and seals it again. */
  reopen(options: ReopenOptions): Promise<ReopenReport>;
  /** Says what erasing some people would do, and with `yes` does it. */
  erase(options: EraseOptions): Promise<EraseReport>;
  /** The latest attempts, oldest first, with their output and errors. */
  logs(options?: LogsOptions): Promise<LogsReport>;
  /** An interval's writes, newest first, each traced back to the files, extracts or edits that caused it. */
  why(options: WhyOptions): Promise<WhyReport>;
  /** Lets the warehouse go. */
  close(): Promise<void>;
}

/** A pipeline's file gets this very library when it imports "daybook", wherever the file is. */
export async function projectFrom(
  source: PipelineSource,
  options: OpenOptions,
  only?: readonly string[],
): Promise<Project> {
  await warmUp();
  const host = { kinds: KINDS, parser: parseSql, zoneRules, modules: { daybook: { ...authoring, open } } };
  const project = await (await import("../project/project.ts")).loadProject(source, options, host, only);
  // After the load, which reads the .env file.
  limitMemory(options.memoryLimit ?? (process.env.DAYBOOK_MEMORY_LIMIT || undefined));
  return project;
}

export async function openWorkspace(source: PipelineSource, options: OpenOptions): Promise<Workspace> {
  const project = await projectFrom(source, options);
  return (await import("./workspace.ts")).workspaceOf(project, options);
}

export async function check(source: PipelineSource, options: OpenOptions): Promise<CheckReport> {
  return (await import("./checking.ts")).checkProject(() => projectFrom(source, options), options);
}

/** Validates a pipeline, some pipelines or a pipeline's file. Nothing is written until a command has work. */
export async function open(source: PipelineSource, options: OpenOptions = {}): Promise<Daybook> {
  const workspace = await openWorkspace(source, options);
  // Each command's code is loaded on use, which keeps start-up short.
  return {
    run: async (given = {}) =>
      (await import("./running.ts")).runAll(workspace, { ...given, from: undefined, to: undefined, force: undefined }),
    backfill: async (given) => (await import("./running.ts")).backfill(workspace, given),
    plan: async (given = {}) => (await import("./reading.ts")).plan(workspace, given),
    status: async (given = {}) => (await import("./reading.ts")).status(workspace, given),
    audit: async (given = {}) => (await import("./proving.ts")).audit(workspace, given),
    verify: async (given) => (await import("./proving.ts")).verify(workspace, given),
    diff: async (given = {}) => (await import("./diffing.ts")).diff(workspace, given),
    drop: async (given) => workspace.writes.run(async () => (await import("./dropping.ts")).drop(workspace, given)),
    env: async (given = {}) =>
      workspace.writes.run(async () => (await import("./environments.ts")).env(workspace, given)),
    check: () => check(source, options),
    intervals: async (given = {}) => (await import("./reading.ts")).intervals(workspace, given.count),
    query: async (sql, params) =>
      (await import("../sql/results.ts")).objectsOf(await (await import("./reading.ts")).query(workspace, sql, params)),
    skip: async (given) => (await import("./skipping.ts")).skip(workspace, given),
    reopen: async (given) => (await import("./reopening.ts")).reopen(workspace, given),
    erase: async (given) =>
      workspace.writes.run(async () => (await import("./erasing/erase.ts")).erase(workspace, given)),
    logs: async (given = {}) => (await import("./reading.ts")).logs(workspace, given),
    why: async (given) => (await import("./why.ts")).why(workspace, given),
    close: () => workspace.writes.run(() => workspace.warehouse.close()),
  };
}
