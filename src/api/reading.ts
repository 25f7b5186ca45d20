import { foreseeingRenames } from "../engine/prepare/renames.ts";
import { suspectedRenames } from "../engine/report/orphans.ts";
import type { Place, PlanReport, StatusReport } from "../engine/report/reports.ts";
import { status as statusOf } from "../engine/report/status.ts";
import { LiveSnapshot } from "../engine/snapshot/snapshot.ts";
import { readBase } from "../environments/borrow.ts";
import { refiledAmong } from "../environments/inputs.ts";
import { queryOfEnvironment } from "../environments/queries.ts";
import { FatalError, refusal } from "../errors.ts";
import { describeFault } from "../faults.ts";
import { rangeFor } from "../plan/ranges.ts";
import type { Pipeline } from "../project/step.ts";
import { forecast } from "../proof/forecast/forecast.ts";
import { redact } from "../secrets.ts";
import type { Result } from "../sql/results.ts";
import { soleStatement } from "../sql/text.ts";
import { type Bounds, boundsOf, formatInstant } from "../time/interval.ts";
import { demandEnvironment, describeEnvironment, entered, ownStepsOver } from "./environments.ts";
import { demandWhole, type LogsOptions, type PlanOptions, type StatusOptions } from "./options.ts";
import { selectIn } from "./selection.ts";
import { forEachDeployment, settingsFor, type Workspace } from "./workspace.ts";

export interface IntervalsReport {
  readonly intervals: readonly (Bounds & { readonly pipeline: string })[];
}

export interface LoggedAttempt extends Place {
  readonly attempt: number;
  readonly state: "done" | "failed";
  /** When it ended. */
  readonly at: string;
  /** For a grouped commit, the time of the whole group. */
  readonly seconds: number;
  readonly error: string | null;
  readonly output: string;
}

export interface LogsReport {
  readonly attempts: readonly LoggedAttempt[];
}

export async function plan(opened: Workspace, options: PlanOptions): Promise<PlanReport> {
  const workspace = await entered(opened, { write: false, signal: options.signal });
  const reports = await forEachDeployment(workspace, options, async (given) => {
    const deployment = await foreseeingRenames(given);
    const { pipeline, store } = deployment;
    const { work, warnings = [] } = await forecast(
      deployment,
      settingsFor(workspace, pipeline, options),
      // What is only foreseen is not in the ledger that a rehearsal would write to.
      deployment === given && workspace === opened,
    );
    return { work, warnings: [...warnings, ...suspectedRenames(pipeline, store.ledger).map(({ message }) => message)] };
  });
  const errors = workspace.findings.filter(({ severity }) => severity === "error");
  const warnings = [
    ...errors.map(({ step, message }) => `A run would be refused, for "${step}": ${message}`),
    ...reports.flatMap((report) => report.warnings),
  ];
  return { work: reports.flatMap((report) => report.work), ...(warnings.length > 0 ? { warnings } : {}) };
}

export async function status(opened: Workspace, options: StatusOptions): Promise<StatusReport> {
  const workspace = await entered(opened, { write: false });
  const reports = await forEachDeployment(workspace, options, async (deployment) =>
    statusOf(
      new LiveSnapshot(await foreseeingRenames(deployment)),
      rangeFor(deployment.pipeline, options),
      selectIn(workspace.pipelines, deployment.pipeline, options).steps,
    ),
  );
  return {
    intervals: reports.flatMap((report) => report.intervals),
    orphans: reports.flatMap((report) => report.orphans),
    warnings: [...describeEnvironment(workspace), ...reports.flatMap((report) => report.warnings)],
  };
}

export function intervals({ pipelines }: Pick<Workspace, "pipelines">, count: number = 10): IntervalsReport {
  demandWhole("count", count, 1, 100_000);
  return {
    intervals: pipelines.flatMap(({ name, grid }) => {
      const found: IntervalsReport["intervals"][number][] = [];
      while (found.length < count && grid.at(found.length).startMs < grid.limitMs)
        found.push({ pipeline: name, ...boundsOf(grid.at(found.length)) });
      return found;
    }),
  };
}

/** Runs in the first pipeline's zone, as its steps' SQL does. */
export async function query(
  {
    warehouse,
    environment,
    pipelines,
  }: Pick<Workspace, "warehouse" | "environment"> & { pipelines: readonly Pipeline[] },
  sql: string,
  params: readonly unknown[] = [],
  signal?: AbortSignal,
): Promise<Result> {
  const statement = soleStatement(sql);
  if (environment !== undefined) await demandEnvironment(environment.base, environment.name);
  const edited =
    environment &&
    pipelines[0] &&
    (await ownStepsOver(await readBase(pipelines[0], environment.base, Date.now, signal)));
  const refiled = pipelines[0] && edited && (await refiledAmong(pipelines[0], edited, warehouse, signal));
  return warehouse.use({ write: false, signal }, async (connection) => {
    await connection.setZone(pipelines[0]?.grid.zone.name ?? "UTC");
    const text =
      environment === undefined
        ? statement
        : await queryOfEnvironment(connection, statement, edited, pipelines[0]?.graph, refiled);
    return connection.read(text, params).catch((error: unknown) => {
      if (error instanceof FatalError || signal?.aborted) throw error;
      throw refusal(
        "bad_query",
        describeFault(error),
        connection.hasLedger
          ? undefined
          : `Nothing has been loaded into ${warehouse.label} yet: run \`daybook run\` first.`,
      );
    });
  });
}

export async function logs(workspace: Workspace, options: LogsOptions): Promise<LogsReport> {
  const { limit = 50, failed = false } = options;
  demandWhole("limit", limit, 1, 100_000);
  if (workspace.environment) await demandEnvironment(workspace.environment.base, workspace.environment.name);
  const found = await forEachDeployment(workspace, {}, async ({ pipeline, store, warehouse }) => {
    const filter = {
      steps: selectIn(workspace.pipelines, pipeline, options).steps ?? [...pipeline.steps.keys()],
      range: rangeFor(pipeline, options),
      states: failed ? (["failed"] as const) : (["done", "failed"] as const),
      most: limit,
    };
    const attempts = await warehouse.use({ write: false }, (connection) => store.own.attempts(connection, filter));
    return attempts.map((attempt) => ({ pipeline: pipeline.name, attempt }));
  });
  const newest = found
    .flat()
    .sort((a, b) => b.attempt.atMs - a.attempt.atMs)
    .slice(0, limit);
  return {
    attempts: newest.reverse().map(({ pipeline, attempt: each }) => ({
      pipeline,
      step: each.step,
      ...boundsOf(each),
      attempt: each.attempt,
      state: each.state === "failed" ? "failed" : "done",
      at: formatInstant(each.atMs),
      seconds: each.tookMs / 1000,
      error: each.error ?? null,
      output: redact(each.output ?? ""),
    })),
  };
}
