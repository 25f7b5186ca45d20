import { demandWhole } from "../../api/options.ts";
import { runWorker } from "../../runners/temporal/worker.ts";
import type { Command } from "../context.ts";
import { printable } from "../terminal.ts";

export const worker: Command<{ concurrency?: number }> = async (context, flags) => {
  const { concurrency: slots = 4, temporal: address = true } = flags;
  demandWhole("concurrency", slots, 1, 256);
  const { pipelines, connect } = await context.open(flags.file, { temporal: address });
  context.isService = true;
  await runWorker({
    address,
    pipelines,
    connect,
    slots,
    signal: context.signal,
    log: (message) => context.out.line(printable(message)),
  });
  return { code: 0, json: { ok: true } };
};
