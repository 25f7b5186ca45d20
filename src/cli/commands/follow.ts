import { conclude } from "../../api/running.ts";
import { cancelWorkflow, followWorkflow } from "../../run/temporal/client.ts";
import type { Command } from "../context.ts";
import { showRun } from "./run.ts";

export const follow: Command = async (context, { file, temporal = true }, id = "") => {
  const { engines, onEvent } = await context.open(file, { temporal });
  return showRun(
    context,
    await conclude(await followWorkflow(temporal, id, engines, { signal: context.signal, onEvent })),
  );
};

export const cancel: Command = async ({ out }, { temporal = true }, id = "") => {
  await cancelWorkflow(temporal, id);
  out.line(`${id} is cancelled. What it committed is kept.`);
  return { code: 0, json: { ok: true } };
};
