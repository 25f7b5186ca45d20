import { diff as makeDiff } from "../../api/diffing.ts";
import type { DiffOptions } from "../../api/options.ts";
import { StepId } from "../../ledger/step-id.ts";
import { stepWithId } from "../../project/graph.ts";
import { differs } from "../../proof/diff/report.ts";
import { linesOf } from "../../proof/diff/wording.ts";
import { nameOf, strftime } from "../../time/format.ts";
import type { Command } from "../context.ts";
import { printable } from "../terminal.ts";

export const diff: Command<DiffOptions> = async (context, flags) => {
  context.resumeHint = "The warehouse was only read.";
  const workspace = await context.open();
  const report = await makeDiff(workspace, { ...flags, signal: context.signal });
  const { out, names } = context;
  const code = report.ok ? 0 : 1;
  if (flags.json) return { code, json: report };
  for (const step of report.steps) {
    const { grid } = stepWithId(workspace.pipelines[0], StepId.of(step.pipeline, step.step));
    // An edit of the timetable leaves old intervals that the new one does not have.
    const named = (ms: number): string =>
      grid.holding(ms).startMs === ms ? nameOf(grid.holding(ms), grid.zone) : strftime(ms, "%F %H:%M", grid.zone);
    const when = (start: string | null): string => (start === null ? "the opening interval" : named(Date.parse(start)));
    const [headline, ...details] = linesOf(step, when).map(printable);
    const colour = step.error !== null ? "red" : differs(step) ? "yellow" : "green";
    out.line(`${out.paint("bold", names.step(step))}: ${out.paint(colour, headline ?? "")}`);
    // Four spaces make a block of code in Markdown.
    if (details.length > 0) out.line(`\n${details.map((line) => `    ${line}\n`).join("")}`);
  }
  if (report.steps.length === 0 && flags.against === undefined)
    out.line(
      report.notes.length === 0 ? "No edit would change a table." : "No edit that can be judged would change a table.",
    );
  for (const note of report.notes) out.line(note);
  return { code };
};
