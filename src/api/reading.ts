import { foreseeingRenames } from "../engine/prepare/renames.ts";
import { suspectedRenames } from "../engine/report/orphans.ts";
import type { Place, PlanReport, StatusReport } from "../engine/report/reports.ts";
import { status as statusOf } from "../engine/report/status.ts";
import { LiveSnapshot } from "../engine/snapshot/snapshot.ts";
import { FatalError, refusal } from "../errors.ts";
import { describeFault } from "../faults.ts";
import { rangeFor } from "../plan/ranges.ts";
import type { Pipeline } from "../project/step.ts";
import { forecast } from "../proof/forecast/forecast.ts";
import { redact } from "../secrets.ts";
import type { Result } from "../sql/results.ts";
import { soleStatement } from "../sql/text.ts";
import { type Bounds, boundsOf, formatInstant } from "../time/interval.ts";
import type { Warehouse } from "../warehouses/warehouse.ts";
import { demandWhole, type LogsOptions, type PlanOptions, type StatusOptions } from "./options.ts";
import { forEachDeployment, settingsFor, stepsNamed, type Workspace } from "./workspace.ts";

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

export async function plan(workspace: Workspace, options: PlanOptions): Promise<PlanReport> {
  const reports = await forEachDeployment(workspace, options, async (given) => {
    const deployment = await foreseeingRenames(given);
    const { pipeline, store } = deployment;
    const { work, warnings = [] } = await forecast(
      deployment,
      settingsFor(workspace, pipeline, options),
      deployment === given,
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

export async function status(workspace: Workspace, options: StatusOptions): Promise<StatusReport> {
  const steps = stepsNamed(workspace, options);
  const reports = await forEachDeployment(workspace, options, async (deployment) =>
    statusOf(new LiveSnapshot(await foreseeingRenames(deployment)), rangeFor(deployment.pipeline, options), steps),
  );
  return {
    intervals: reports.flatMap((report) => report.intervals),
    orphans: reports.flatMap((report) => report.orphans),
    warnings: reports.flatMap((report) => report.warnings),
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
export function query(
  { warehouse, pipelines }: { warehouse: Warehouse; pipelines: readonly Pipeline[] },
  sql: string,
  params: readonly unknown[] = [],
  signal?: AbortSignal,
): Promise<Result> {
  const statement = soleStatement(sql);
  return warehouse.use({ write: false, signal }, async (connection) => {
    await connection.setZone(pipelines[0]?.grid.zone.name ?? "UTC");
    return connection.read(statement, params).catch((error: unknown) => {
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
  const named = stepsNamed(workspace, options);
  const found = await forEachDeployment(workspace, {}, async ({ pipeline, store, warehouse }) => {
    const filter = {
      steps: named ?? [...pipeline.steps.keys()],
      range: rangeFor(pipeline, options),
      onlyFailed: failed,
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
      state: each.state,
      at: formatInstant(each.atMs),
      seconds: each.tookMs / 1000,
      error: each.error ?? null,
      output: redact(each.output ?? ""),
    })),
  };
}
