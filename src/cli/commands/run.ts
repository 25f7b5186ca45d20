import type { RunOptions } from "../../api/options.ts";
import { runAll } from "../../api/running.ts";
import type { Command } from "../context.ts";
import { showRun } from "../show/run.ts";

export const run: Command<RunOptions> = async (context, flags) =>
  showRun(context, await runAll(await context.open(), { ...flags, signal: context.signal }));
