import type { SkipOptions } from "../../api/options.ts";
import { skip as skipRange } from "../../api/skipping.ts";
import type { Command } from "../context.ts";

export const skip: Command<SkipOptions> = async (context, flags) => {
  const report = await skipRange(await context.open(), flags);
  const { out, names } = context;
  for (const run of names.runs(report.skipped, () => ""))
    out.line(`skipped  ${names.step(run[0])}  ${names.span(run)}`);
  out.line(
    "The next run goes on without that input. It still loads a file that lands, and counts a mirror's read as part of its next.",
  );
  return { code: 0, json: report };
};
