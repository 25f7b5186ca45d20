import type { RunContext } from "../pipeline/options.ts";
import { soleStatement } from "../pipeline/sql-text.ts";
import { timeNamed } from "../pipeline/template/functions.ts";
import { Template } from "../pipeline/template/template.ts";
import { objectsOf, type Row } from "../read/values.ts";
import type { Interval } from "../time/interval.ts";
import type { Job } from "./job.ts";
import { Relations } from "./relations.ts";

/** What a user's `read` or `run` is given. */
export function contextOf(job: Job, interval: Interval): RunContext {
  const { pipeline, step, signal } = job;
  const { zone } = step.grid;
  const query = (sql: string, params?: readonly unknown[]): Promise<Row[]> =>
    job.warehouse.use({ write: false, signal }, async (connection) => {
      const relations = new Relations(connection, await job.store.refresh(connection), job);
      await connection.setZone(zone.name);
      return objectsOf(
        await connection.read(
          /\{[{%]/.test(sql) ? relations.render(new Template(sql), interval) : soleStatement(sql),
          params,
        ),
      );
    });
  return {
    start: new Date(interval.startMs),
    end: new Date(interval.endMs),
    // Worked out on use, since the opening interval has none.
    get ds(): string {
      return timeNamed("ds", { interval, zone, vars: pipeline.vars });
    },
    vars: pipeline.vars,
    signal,
    log: job.output.log,
    query,
  };
}

/** Keeps the place in the user's code where it failed, for `daybook logs`. */
export function logStack(job: Job, error: unknown): never {
  const frames =
    error instanceof Error && !job.signal.aborted
      ? error.stack?.split("\n").filter((line) => /^\s+at /.test(line))
      : undefined;
  if (frames !== undefined) job.output.log(frames.slice(0, 3).join("\n"));
  throw error;
}
