import type { PlanOptions } from "../../api/options.ts";
import { plan as makePlan } from "../../api/reading.ts";
import type { PlanItem } from "../../engine/report/reports.ts";
import { plural } from "../../text.ts";
import { shortNameOf } from "../../time/format.ts";
import { intervalOf } from "../../time/interval.ts";
import type { Command } from "../context.ts";
import { gist } from "../show/names.ts";
import { printable, STATE_LOOKS } from "../terminal.ts";

export const plan: Command<PlanOptions> = async (context, flags) => {
  const report = await makePlan(await context.open(), flags);
  const { out, names } = context;
  if (flags.json) return { code: 0, json: report };
  if (report.work.length === 0) out.line("Nothing to do: all that is due is done.");
  const years = new Set(report.work.flatMap(({ start }) => start?.slice(0, 4) ?? []));
  const when = (item: PlanItem): string =>
    years.size > 1 || item.start === null ? names.interval(item) : shortNameOf(intervalOf(item), names.zone(item));
  const likeness = (item: PlanItem): string =>
    gist(item.reason.startsWith("it ") ? "follows" : item.state, item.reason);
  let step: string | undefined;
  for (const run of names.runs(report.work, likeness)) {
    const [first] = run;
    if (names.step(first) !== step) out.line(out.paint("bold", names.step(first)));
    step = names.step(first);
    const span =
      run.length === 1
        ? when(first)
        : `${when(first)} to ${when(run.at(-1) as PlanItem)} (${plural(run.length, "interval")})`;
    const rest = run.some(({ reason }) => reason !== first.reason) ? ", and likewise for the rest" : "";
    out.line(
      `  ${out.paint(STATE_LOOKS[first.state].colour, first.state.padEnd(8))}  ${span}: ${printable(first.reason).replace(/^outdated: /, "")}${rest}`,
    );
  }
  for (const warning of report.warnings ?? []) out.warn(warning);
  return { code: 0 };
};
