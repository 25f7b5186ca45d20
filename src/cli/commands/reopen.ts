import { type ReopenOptions, reopen as reopenRange } from "../../api/reopening.ts";
import type { Command } from "../context.ts";
import { showRun } from "../show/run.ts";

export const reopen: Command<ReopenOptions> = async (context, flags) =>
  showRun(context, await reopenRange(await context.open(), { ...flags, signal: context.signal }));
