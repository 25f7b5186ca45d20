import { onTestFinished } from "vitest";
import { Scheduler } from "../../src/runners/serve/scheduler.ts";
import { until } from "./processes.mjs";
import { servedAt } from "./projects.ts";

export const HOUR = 3_600_000;

/** A scheduler on a clock that the test moves. `settle` runs passes until there is no more to do. */
export async function scheduled(box, spec, clock) {
  const options = { dir: box.dir, warehouse: box.warehouse, now: () => new Date(clock.ms) };
  const scheduler = await Scheduler.open(spec, options, {
    pollMs: 1000,
    keepLogsMs: 240 * HOUR,
    signal: new AbortController().signal,
    onEvent: () => {},
  });
  onTestFinished(() => scheduler.close());
  const settle = async () => {
    while (await scheduler.tick());
  };
  return { scheduler, settle, close: () => scheduler.close() };
}

export async function serving(box, ...flags) {
  const server = box.start(["serve", "--port", "0", "--poll", "PT0.2S", ...flags]);
  const url = await until(() => servedAt(server), "the server's address");
  const api = async (path, body) =>
    (
      await fetch(
        `${url}/api/v1/${path}`,
        body && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) },
      )
    ).json();
  return {
    ...server,
    url,
    api,
    summary: (holds) => until(async () => [await api("pipelines/p")].find(holds), "the pipeline's state"),
  };
}

/** Waits for a job to end, and gives it. */
export const ended = (api, { id }) =>
  until(async () => [await api(`jobs/${id}`)].find((job) => job.ended), "the job's end");
