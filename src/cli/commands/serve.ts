import type { RunEvent } from "../../engine/report/reports.ts";
import { type ServeOptions, startServing } from "../../server/serve.ts";
import type { Command } from "../context.ts";
import { Names } from "../show/names.ts";

export const serve: Command<ServeOptions> = async (context, flags) => {
  const { progress, out, signal } = context;
  // Each pass finds the same intervals missing, which the page and the alerts already say.
  const onEvent = (event: RunEvent): void => {
    if (event.type === "work")
      progress.onEvent({ ...event, items: event.items.filter(({ state }) => state === "done" || state === "failed") });
    if (event.type === "note") progress.onEvent(event);
  };
  const { url, scheduler, run } = await startServing(flags.file, { ...context.options, ...flags, onEvent }, signal);
  context.isService = true;
  const afterRound = (): void => {
    progress.flush();
    progress.reset(new Names(scheduler.workspace.pipelines));
  };
  afterRound();
  out.line(
    `Serving ${scheduler.workspace.pipelines.map(({ name }) => `"${name}"`).join(", ")} at ${out.paint("bold", url)}`,
  );
  await run(afterRound);
  out.line("Stopped. What was committed is kept.");
  return { code: 0, json: { ok: true } };
};
