import type { StatusOptions } from "../../api/options.ts";
import { status as readStatus } from "../../api/reading.ts";
import { groupBy, sum } from "../../collections.ts";
import type { StatusItem } from "../../engine/report/reports.ts";
import { formatCount, plural } from "../../text.ts";
import type { Command, Context } from "../context.ts";
import { showCalendar } from "../show/calendar.ts";
import { gist } from "../show/names.ts";
import { printable, STATE_LOOKS } from "../terminal.ts";

const MOST_LINES = 8;

function rowsIn(items: readonly StatusItem[]): string[] {
  const rejected = sum(items, (item) => item.rejected);
  const rows = items.some((item) => item.rows !== null)
    ? [
        plural(
          sum(items, (item) => item.rows ?? 0),
          "row",
        ),
      ]
    : [];
  return [...rows, ...(rejected > 0 ? [`${formatCount(rejected)} rejected`] : [])];
}

function lineFor({ out, names }: Context, run: [StatusItem, ...StatusItem[]]): [string, string] {
  const [{ state, reason, sealed }] = run;
  const facts = [...(run.length > 1 ? [plural(run.length, "interval")] : []), ...rowsIn(run)];
  const why =
    state === "done" && sealed === undefined
      ? ""
      : `: ${
          printable(reason)
            .replace(/^outdated: /, "")
            .split("\n")[0]
        }`;
  return [
    out.paint(STATE_LOOKS[state].colour, state.padEnd(8)),
    `${names.span(run)}${facts.length > 0 ? ` (${facts.join(", ")})` : ""}${why}`,
  ];
}

function showStep(context: Context, items: [StatusItem, ...StatusItem[]]): void {
  const { out, names } = context;
  const counts = [...groupBy(items, (item) => item.state)].map(([state, some]) =>
    out.paint(STATE_LOOKS[state].colour, `${STATE_LOOKS[state].mark} ${formatCount(some.length)} ${state}`),
  );
  out.line([out.paint("bold", names.step(items[0])), ...counts, ...rowsIn(items)].join("  "));
  showCalendar(out, items, names.zone(items[0]));
  const notable = names.runs(
    items.filter(
      (item) => item.start === null || item.sealed !== undefined || (item.state !== "done" && item.state !== "pending"),
    ),
    (item) => gist(item.state, item.reason),
  );
  for (const run of notable.slice(0, MOST_LINES)) out.line(`  ${lineFor(context, run).join("  ")}`);
  if (notable.length > MOST_LINES)
    out.line(`  and ${formatCount(notable.length - MOST_LINES)} more; \`daybook plan\` lists them`);
  out.line();
}

export const status: Command<StatusOptions> = async (context, flags) => {
  const report = await readStatus(await context.open(), flags);
  const { out, names } = context;
  if (flags.json) return { code: 0, json: report };
  if (report.intervals.length === 0) out.line("No interval is due yet.");
  if (out.isInteractive) {
    for (const items of groupBy(report.intervals, (item) => names.step(item)).values())
      showStep(context, items as [StatusItem]);
  } else {
    for (const run of names.runs(report.intervals, (item) => gist(item.state, item.reason))) {
      out.line(lineFor(context, run).join(`  ${names.step(run[0]).padEnd(names.width)}  `));
    }
  }
  for (const { step, table, rows } of report.orphans)
    out.line(
      `orphan    ${table} (${plural(rows, "row")}): its step is no longer in the file. \`daybook drop ${step}\` removes it.`,
    );
  for (const warning of report.warnings) out.warn(warning);
  return { code: 0 };
};
