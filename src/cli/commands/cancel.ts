import { cancelWorkflow } from "../../runners/temporal/client.ts";
import type { Command } from "../context.ts";

export const cancel: Command = async ({ out }, { temporal = true }, id = "") => {
  await cancelWorkflow(temporal, id);
  out.line(`${id} is cancelled. What it committed is kept.`);
  return { code: 0, json: { ok: true } };
};
