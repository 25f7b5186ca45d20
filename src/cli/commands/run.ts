import type { RunOptions } from "../../api/options.ts";
import { runAll } from "../../api/running.ts";
import type { Command } from "../context.ts";
import { showRun } from "../show/run.ts";
import { showNextDue } from "../show/windows.ts";

export const run: Command<RunOptions> = async (context, flags) => {
  const workspace = await context.open();
  const report = await runAll(workspace, { ...flags, signal: context.signal });
  const ending = showRun(context, report);
  if (report.ok && report.work.length === 0) showNextDue(context.out, workspace.pipelines, workspace.clock());
  return ending;
};
