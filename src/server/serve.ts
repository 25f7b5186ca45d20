import { once } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import { createAdaptorServer } from "@hono/node-server";
import { demandWhole, durationMs, type OpenOptions } from "../api/options.ts";
import type { RunEvent } from "../engine/report/reports.ts";
import { messageOf, refusal } from "../errors.ts";
import type { PipelineSource } from "../project/project.ts";
import { Scheduler } from "../runners/serve/scheduler.ts";
import { keepSecret } from "../secrets.ts";
import { isLoopback } from "./api/guard.ts";
import { appOf } from "./api/routes.ts";
import { Jobs } from "./jobs/jobs.ts";
import { Metrics } from "./metrics.ts";

const LEAST_TOKEN_LENGTH = 16;

export interface ServeOptions {
  readonly port?: number | undefined;
  readonly host?: string | undefined;
  readonly token?: string | undefined;
  readonly poll?: string | undefined;
  readonly keepLogs?: string | undefined;
  readonly publish?: string | undefined;
  readonly concurrency?: number | undefined;
}

export interface Serving {
  readonly url: string;
  readonly scheduler: Scheduler;
  /** Runs the scheduler until the signal aborts, and then closes everything. */
  run(onIdle: () => void): Promise<void>;
}

function tokenFor(host: string, given: string | undefined): string | undefined {
  const token = given ?? (process.env.DAYBOOK_TOKEN || undefined);
  if (token === undefined && !isLoopback(host)) {
    throw refusal(
      "needs_token",
      `Others can reach ${host}, so serving there needs a token.`,
      "Set DAYBOOK_TOKEN, for example to the output of `openssl rand -hex 24`.",
    );
  }
  if (token !== undefined && token.length < LEAST_TOKEN_LENGTH)
    throw refusal("needs_token", `The token must have at least ${LEAST_TOKEN_LENGTH} characters.`);
  if (token !== undefined) keepSecret(token);
  return token;
}

/** Loads the pipelines and starts listening. */
export async function startServing(
  source: PipelineSource,
  options: OpenOptions & ServeOptions,
  signal: AbortSignal,
): Promise<Serving> {
  const { port = 8787, host = "127.0.0.1", poll = "PT30S", keepLogs = "P30D", concurrency } = options;
  demandWhole("port", port, 0, 65_535);
  demandWhole("concurrency", concurrency, 1, 256);
  const [pollMs, keepLogsMs] = [durationMs("poll", poll), durationMs("keep-logs", keepLogs)];
  if (pollMs < 100) throw refusal("bad_option", "--poll must be at least PT0.1S.");
  const metrics = new Metrics();
  const onEvent = (event: RunEvent): void => {
    metrics.hear(event);
    options.onEvent?.(event);
  };
  const scheduler = await Scheduler.open(
    source,
    { ...options, onEvent },
    { pollMs, keepLogsMs, concurrency, publish: options.publish, signal, onEvent },
  );
  const jobs = new Jobs(scheduler, signal, onEvent);
  let server: Server;
  try {
    // After the load, which reads the .env file.
    const app = appOf(scheduler, jobs, metrics, tokenFor(host, options.token));
    server = createAdaptorServer({ fetch: app.fetch, overrideGlobalObjects: false }) as Server;
    await once(server.listen(port, host), "listening").catch((error: unknown) => {
      throw refusal("no_port", `Cannot listen on ${host}:${port}: ${messageOf(error)}.`, "Choose another with --port.");
    });
  } catch (error) {
    await scheduler.close();
    throw error;
  }
  return {
    url: `http://${host.includes(":") ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    scheduler,
    run: (onIdle) =>
      scheduler
        .run(onIdle)
        .finally(() => jobs.ended())
        .finally(() => server.close().closeAllConnections()),
  };
}
