import type { AuditOptions } from "../../api/options.ts";
import { audit as runAudit } from "../../api/proving.ts";
import type { AuditReport } from "../../proof/audit/report.ts";
import { formatCount, plural } from "../../text.ts";
import { formatLength } from "../../time/duration.ts";
import type { Command, Context } from "../context.ts";
import { showBalance, showLosses } from "../show/counts.ts";
import { printable } from "../terminal.ts";

const FIGURES = [
  "arrived",
  "loaded",
  "rejected",
  "lost",
  "duplicated",
  "unverifiable",
  "unexpected",
  "deleted",
  "erased",
  "unsaved",
] as const;

function showAudit({ out, names }: Context, report: AuditReport): void {
  const { steps } = report;
  const figures = FIGURES.filter((figure) => steps.some((step) => step[figure] !== undefined));
  const rows = steps.map((step) => [
    names.step(step),
    step.counts,
    ...figures.map((figure) => formatCount(step[figure] ?? 0)),
  ]);
  out.table(
    [["step", "counts", ...figures], ...rows],
    (column) => column > 1,
    (row, column) => (column === 5 && steps[row]?.lost !== 0 ? "red" : undefined),
  );
  out.line();
  showLosses(out, names, steps);
  for (const step of steps) {
    const name = names.step(step);
    for (const { key, file } of step.lostSample) out.line(printable(`  ${name} lacks the key ${key}, from ${file}`));
    if (step.later > 0)
      out.line(`${name}: ${plural(step.later, "unexpected row")} arrived after the range, which is no fault.`);
    if (step.unverifiable > 0)
      out.line(
        `${name}: ${plural(step.unverifiable, "row")} came from files that are gone or cannot be read. They stay, unchecked.`,
      );
  }
  for (const run of names.runs(report.missing, () => ""))
    out.line(`${out.paint("red", "missing:")} ${names.step(run[0])} has no input for ${names.span(run)}.`);
  for (const problem of report.problems)
    out.line(`${out.paint("red", `${names.step(problem)}:`)} ${printable(problem.message)}`);
  for (const late of report.lateness) {
    const [median, p99, worst] = [late.median, late.p99, late.worst].map((seconds) => formatLength(seconds * 1000));
    out.line(
      `${names.step(late)}.${late.column} arrives late by: median ${median}, 99th percentile ${p99}, worst ${worst} (to ${late.arrival ?? "the start of the interval that brought it"}).`,
    );
  }
  for (const note of report.notes) out.line(printable(note));
  if (steps.some((step) => step.lost + step.duplicated + step.unexpected - step.later > 0)) {
    out.line(
      "If `daybook plan` shows work, `daybook run` should close the gap. If not, load a source's files again with `daybook run --rebuild <step>`. In a model, look for a filter or a join that drops rows, or have `daybook verify` look.",
    );
  }
  showBalance(out, names, steps);
}

export const audit: Command<AuditOptions> = async (context, flags) => {
  const report = await runAudit(await context.open(), { ...flags, signal: context.signal });
  if (!flags.json) showAudit(context, report);
  return { code: report.ok ? 0 : 1, json: report };
};
