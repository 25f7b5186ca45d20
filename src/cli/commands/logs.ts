import type { LogsOptions } from "../../api/options.ts";
import { logs as readLogs } from "../../api/reading.ts";
import { formatLength } from "../../time/duration.ts";
import type { Command } from "../context.ts";
import { printable, STATE_LOOKS } from "../terminal.ts";

export const logs: Command<LogsOptions> = async (context, flags) => {
  const report = await readLogs(await context.open(), flags);
  const { out, names } = context;
  if (flags.json) return { code: 0, json: report };
  if (report.attempts.length === 0) out.line("No attempt has been logged.");
  for (const each of report.attempts) {
    const state = out.paint(STATE_LOOKS[each.state].colour, each.state.padEnd(6));
    out.line(
      `${each.at}  ${state}  ${names.step(each).padEnd(names.width)}  ${names.interval(each)}  attempt ${each.attempt}, ${formatLength(each.seconds * 1000)}`,
    );
    const text = [each.output.trimEnd(), each.error === null ? "" : `error: ${each.error}`]
      .filter((part) => part !== "")
      .join("\n");
    if (text !== "") out.line(printable(text).replace(/^/gm, "    "));
  }
  return { code: 0 };
};
