import { isExtract, makesRows, optionOf, type Step } from "../pipeline/model.ts";
import { forgottenAtMs } from "../plan/own-state.ts";
import type { Cell } from "../plan/survey.ts";
import { listSome } from "../text.ts";
import { formatLength, lengthMs } from "../time/duration.ts";
import { nameOf } from "../time/format.ts";
import { DAY_MS, type Interval } from "../time/interval.ts";
import { describeGoneFiles } from "./gone-files.ts";
import { describeLosses } from "./losses.ts";
import type { Outlook } from "./outlook.ts";
import { placeOf, type StatusItem, type StatusReport } from "./reports.ts";

export function statusOf(outlook: Outlook, cell: Cell): StatusItem {
  const { step, interval, state, reason } = cell;
  // While a table is being rebuilt, its rows are still the old one's.
  const entry = outlook.ledger.entry(step.name, interval.startMs);
  const rows = makesRows(step) ? entry?.built?.rows : undefined;
  return {
    ...placeOf(outlook.pipeline.name, cell),
    state,
    rows: rows ?? null,
    rejected: entry?.built?.rejected ?? 0,
    attempts: entry?.attempts ?? 0,
    reason,
  };
}

/** Owed intervals with no saved copy that the origin is about to forget: within two days, or a third of its retention. */
export function retentionWarning({ nowMs }: Outlook, step: Step, cells: readonly Cell[]): string[] {
  const retention = isExtract(step) ? optionOf(step, "retention") : undefined;
  if (retention === undefined) return [];
  const soonMs = Math.min(2 * DAY_MS, lengthMs(retention) / 3);
  const leftMs = (cell: Cell): number => (forgottenAtMs(step, cell.interval) ?? Number.POSITIVE_INFINITY) - nowMs;
  const unsaved = cells.filter(
    (cell) => cell.input?.files.length === 0 && cell.entry?.built === undefined && cell.state !== "skipped",
  );
  const urgent = unsaved.filter((cell) => leftMs(cell) >= 0 && leftMs(cell) <= soonMs);
  if (urgent[0] === undefined) return [];
  const names = listSome(urgent.map((cell) => nameOf(cell.interval, step.grid.zone)));
  return [
    `"${step.name}" has not fetched ${names}, which will start to pass the origin's retention (${retention}) in ${formatLength(leftMs(urgent[0]))}. Run \`daybook run\` before then.`,
  ];
}

export async function status(
  outlook: Outlook,
  range: Interval,
  names: readonly string[] | undefined,
): Promise<StatusReport> {
  const all = [...outlook.pipeline.steps.values()];
  await outlook.refresh(all);
  await outlook.listAll(range);
  const survey = outlook.survey();
  const shown = all
    .filter((step) => names?.includes(step.name) ?? true)
    .map((step) => ({ step, cells: survey.shownCellsOf(step, range) }));
  return {
    intervals: shown.flatMap(({ cells }) => cells.map((cell) => statusOf(outlook, cell))),
    warnings: [
      ...shown.flatMap(({ step, cells }) => retentionWarning(outlook, step, cells)),
      ...shown.flatMap(({ step }) => describeGoneFiles(outlook, step)),
      ...describeLosses(
        outlook,
        shown.map(({ step }) => step),
      ),
    ],
  };
}
