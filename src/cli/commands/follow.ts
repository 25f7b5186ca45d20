import { conclude } from "../../engine/report/conclude.ts";
import { followWorkflow } from "../../runners/temporal/client.ts";
import type { Command } from "../context.ts";
import { showRun } from "../show/run.ts";

export const follow: Command = async (context, { file, temporal = true }, id = "") => {
  const { deployments, onEvent } = await context.open(file, { temporal });
  return showRun(
    context,
    await conclude(await followWorkflow(temporal, id, deployments, { signal: context.signal, onEvent })),
  );
};
