import { why as trace, type WhyOptions } from "../../api/why.ts";
import { strftime } from "../../time/format.ts";
import type { Command } from "../context.ts";
import { printable } from "../terminal.ts";

export const why: Command<Omit<WhyOptions, "step">> = async (context, flags, step = "") => {
  const report = await trace(await context.open(), { ...flags, step });
  if (flags.json) return { code: 0, json: report };
  const { out, names } = context;
  out.line(out.paint("bold", `${names.step(report)}, ${names.interval(report)}`));
  for (const { at, text } of report.writes)
    out.line(`${strftime(Date.parse(at), "%-d %b %H:%M", names.zone(report))}: ${printable(text)}`);
  if (report.writes.length === 0) out.line("No write to it is logged. It has not run, or its logs are no longer kept.");
  return { code: 0 };
};
