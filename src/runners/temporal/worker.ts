import { builtFile } from "../../assets.ts";
import { cached } from "../../collections.ts";
import { shareMemory } from "../../drivers/memory.ts";
import { DaybookError, failure, messageOf, refusal, TransientError } from "../../errors.ts";
import type { Pipeline } from "../../project/step.ts";
import { redact } from "../../secrets.ts";
import { type Deployment, deploy } from "../../tables/deployment.ts";
import type { Warehouse } from "../../warehouses/warehouse.ts";
import { type Assignment, carryOut, nextRound } from "./activities.ts";
import { type Activities, REFUSAL, taskQueueOf, type WorkOrder } from "./protocol.ts";
import { configFor, fingerprintOf, unreachable, WAREHOUSE_ID, withTemporal } from "./shared.ts";

const HEARTBEAT_MS = 1000;
/** Refused work goes back to the queue this often, for a worker that fits, before the run fails. */
const MOST_REFUSALS = 40;
/** With up to three seconds between attempts, a warehouse may be down or full for about ten minutes. */
const MOST_OUTAGE_ATTEMPTS = 200;
const OUTAGES = ["warehouse_unreachable", "disk_full"];
/** How often work may pass to another worker because its own fell silent. Each time may repeat a task. */
const MOST_TAKEOVERS = 2;

/** What a heartbeat carries to the next attempt. If it is still `isBusy`, the last attempt never ended. */
interface Pulse {
  readonly takeovers: number;
  readonly isBusy: boolean;
}

function refuseAnotherTakeover({ takeovers }: Pulse): void {
  if (takeovers <= MOST_TAKEOVERS) return;
  throw failure(
    "workers_lost",
    `${takeovers} workers in a row fell silent during the same work, which may have run on each of them.`,
    "A function that blocks for 8 seconds, as execSync does, stops its worker's heartbeat: make it async, or use shell(). Otherwise see why the workers ended.",
  );
}

export interface WorkerSettings {
  readonly address: string | true;
  readonly pipelines: readonly Pipeline[];
  /** Each piece of work that runs at once has a connection of its own. */
  readonly connect: () => Promise<Warehouse>;
  readonly slots: number;
  readonly signal: AbortSignal;
  readonly log: (message: string) => void;
}

async function demandFit(deployment: Deployment, order: WorkOrder): Promise<void> {
  if (fingerprintOf(deployment.pipeline) !== order.fingerprint) {
    const message = `A worker has another version of "${order.pipeline}", and refuses its work.`;
    throw refusal(
      "worker_mismatch",
      message,
      "Give every machine the same pipeline, vars and Daybook, and restart the workers.",
    );
  }
  const ledger = await deployment.warehouse.use({ write: false }, (connection) => deployment.store.refresh(connection));
  if (ledger.note(WAREHOUSE_ID) === order.warehouseId) return;
  throw refusal(
    "worker_mismatch",
    `A worker uses another warehouse (${deployment.warehouse.label}), and refuses the work.`,
    "Give every machine the same --warehouse.",
  );
}

/** Takes work from Temporal until `signal` aborts. Work in hand is then rolled back, and goes to another worker. */
export async function runWorker({ address, pipelines, connect, slots, signal, log }: WorkerSettings): Promise<void> {
  const [sdk, { Context, ApplicationFailure }] = await withTemporal(() =>
    Promise.all([import("@temporalio/worker"), import("@temporalio/activity")]),
  );
  const { connectionOptions, namespace } = await configFor(address);
  const logger = new sdk.DefaultLogger("ERROR", ({ message }) => log(redact(message)));
  sdk.Runtime.install({
    logger,
    shutdownSignals: [],
    telemetryOptions: { logging: { filter: { core: "ERROR", other: "ERROR" }, forward: {} } },
  });
  const connection = await sdk.NativeConnection.connect(connectionOptions).catch((error: unknown) => {
    throw unreachable(connectionOptions.address, error);
  });
  shareMemory(slots);
  const idle = new Map<Pipeline, Deployment[]>();

  const faultFor = (error: unknown, attempt: number): unknown => {
    const message = redact(messageOf(error));
    const known = error instanceof DaybookError ? error : undefined;
    if (known?.code !== "worker_mismatch" || attempt % 10 === 1) log(message);
    if (known?.code === "worker_mismatch" && attempt < MOST_REFUSALS)
      return ApplicationFailure.create({ message, nextRetryDelay: "250 milliseconds" });
    const mayPass = known === undefined || error instanceof TransientError;
    const isPassing = OUTAGES.includes(known?.code ?? "")
      ? attempt < MOST_OUTAGE_ATTEMPTS
      : mayPass && attempt < MOST_REFUSALS;
    if (isPassing) return ApplicationFailure.create({ message });
    return ApplicationFailure.nonRetryable(
      message,
      REFUSAL,
      known?.code ?? "unexpected",
      known?.hint ?? null,
      known?.exitCode ?? 1,
    );
  };

  const assigned = async <T>(
    pipeline: Pipeline,
    order: WorkOrder,
    action: (assignment: Assignment) => Promise<T>,
  ): Promise<T> => {
    const context = Context.current();
    const last = (context.info.heartbeatDetails ?? { takeovers: 0, isBusy: false }) as Pulse;
    const pulse: Pulse = { takeovers: last.takeovers + Number(last.isBusy), isBusy: true };
    context.heartbeat(pulse);
    const timer = setInterval(() => context.heartbeat(pulse), HEARTBEAT_MS);
    const pool = cached(idle, pipeline, () => []);
    const deployment = pool.pop() ?? deploy(pipeline, await connect(), Date.now);
    try {
      refuseAnotherTakeover(pulse);
      await demandFit(deployment, order);
      return await action({ deployment, order, signal: context.cancellationSignal, isRetry: context.info.attempt > 1 });
    } catch (error) {
      context.heartbeat({ ...pulse, isBusy: false } satisfies Pulse);
      throw context.cancellationSignal.aborted
        ? context.cancellationSignal.reason
        : faultFor(error, context.info.attempt);
    } finally {
      clearInterval(timer);
      pool.push(deployment);
    }
  };

  const start = (pipeline: Pipeline): ReturnType<typeof sdk.Worker.create> => {
    const activities: Activities = {
      nextRound: (order, stage) => assigned(pipeline, order, (assignment) => nextRound(assignment, stage)),
      carryOut: (order, step, indexes) =>
        assigned(pipeline, order, (assignment) => carryOut(assignment, step, indexes)),
    };
    return sdk.Worker.create({
      connection,
      namespace,
      taskQueue: taskQueueOf(pipeline.name),
      workflowBundle: { codePath: builtFile("workflow-bundle.cjs") },
      activities,
      maxConcurrentActivityTaskExecutions: slots,
      // A paused worker's open polls still take tasks, which then stall until their heartbeat is missed.
      maxConcurrentActivityTaskPolls: 1,
      maxConcurrentWorkflowTaskPolls: 2,
      stickyQueueScheduleToStartTimeout: "2 seconds",
      maxHeartbeatThrottleInterval: HEARTBEAT_MS,
    });
  };

  const workers = await Promise.all(pipelines.map(start));
  log(
    `Taking work for ${pipelines.map(({ name }) => `"${name}"`).join(", ")} from ${connectionOptions.address}, up to ${slots} at once.`,
  );
  const stopped = new Promise((resolve) =>
    signal.aborted ? resolve(undefined) : signal.addEventListener("abort", resolve),
  );
  await Promise.all(workers.map((worker) => worker.runUntil(stopped)));
  for (const deployment of [...idle.values()].flat()) await deployment.warehouse.close();
  await connection.close();
}
