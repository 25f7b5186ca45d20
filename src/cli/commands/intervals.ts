import { intervals as firstIntervals } from "../../api/reading.ts";
import type { Command } from "../context.ts";
import { showWindows } from "../show/windows.ts";

export const intervals: Command<{ count?: number }> = async (context, flags) => {
  const report = firstIntervals(await context.open(), flags.count);
  if (!flags.json) showWindows(context.out, report.intervals);
  return { code: 0, json: report };
};
