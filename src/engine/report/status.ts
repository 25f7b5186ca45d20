import { describeLosses } from "../../accounts/losses.ts";
import { forgottenAtMs } from "../../plan/own-state.ts";
import type { Cell } from "../../plan/planner.ts";
import { makesRows, type Step } from "../../project/step.ts";
import { describeCopies } from "../../sources/twins.ts";
import { listSome } from "../../text.ts";
import { formatLength, lengthMs } from "../../time/duration.ts";
import { nameOf } from "../../time/format.ts";
import { DAY_MS, type Interval } from "../../time/interval.ts";
import { describeCheck, standingChecks } from "../checks/standing.ts";
import { hasNothingYet } from "../lifecycle/ages.ts";
import { describeDrifts } from "../lifecycle/drift.ts";
import { describeUnagreed } from "../lifecycle/tend.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";
import { describeGoneFiles, warningsOfInputs } from "./gone-files.ts";
import { orphansOf, suspectedRenames } from "./orphans.ts";
import { describeWorkPastEnd } from "./past-end.ts";
import { placeOf, type StatusItem, type StatusReport } from "./reports.ts";

export function statusOf(snapshot: LiveSnapshot, cell: Cell): StatusItem {
  const { step, interval, state, reason } = cell;
  // While a table is being rebuilt, its rows are still the old one's.
  const entry = snapshot.ledger.entry(step.id, interval.startMs);
  const { seal, drift } = entry?.built ?? {};
  const rows = makesRows(step) ? entry?.built?.rows : undefined;
  return {
    ...placeOf(cell),
    state,
    rows: rows ?? null,
    rejected: entry?.built?.rejected ?? 0,
    attempts: entry?.attempts ?? 0,
    reason,
    ...(seal !== undefined && { sealed: { differs: typeof drift === "object" ? drift.rows : 0 } }),
  };
}

/** Owed intervals with no extract that the origin is about to forget: within two days, or a third of its retention. */
function retentionWarning({ nowMs }: LiveSnapshot, step: Step, cells: readonly Cell[]): string[] {
  const retention = step.extracts?.retention;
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
  snapshot: LiveSnapshot,
  range: Interval,
  names: readonly string[] | undefined,
): Promise<StatusReport> {
  const all = [...snapshot.pipeline.steps.values()];
  await snapshot.refresh(all);
  await snapshot.finder.listAll(range);
  const planner = snapshot.planner();
  const shown = all
    .filter((step) => names?.includes(step.name) ?? true)
    .map((step) => ({ step, cells: planner.shownCellsOf(step, range) }));
  const steps = shown.map(({ step }) => step);
  return {
    intervals: shown.flatMap(({ cells }) => cells.map((cell) => statusOf(snapshot, cell))),
    orphans: orphansOf(snapshot.pipeline, snapshot.ledger),
    warnings: [
      ...standingChecks(snapshot.ledger, steps).map(describeCheck),
      ...steps.flatMap((step) => describeDrifts(step, snapshot.ledger.entriesOf(step.id).loose.values())),
      ...describeLosses(snapshot, steps),
      ...generalWarnings(snapshot, shown),
    ],
  };
}

/** What the user should know, and is no problem of one interval or check. */
export function generalWarnings(
  snapshot: LiveSnapshot,
  shown: readonly { step: Step; cells: readonly Cell[] }[],
): string[] {
  const { pipeline, ledger } = snapshot;
  const steps = shown.map(({ step }) => step);
  return [
    ...suspectedRenames(pipeline, ledger).map(({ message }) => message),
    ...describeWorkPastEnd(pipeline, ledger),
    ...shown.flatMap(({ step, cells }) => retentionWarning(snapshot, step, cells)),
    ...steps.flatMap((step) => [...describeGoneFiles(snapshot, step), ...warningsOfInputs(snapshot, step)]),
    ...steps.flatMap((step) => describeCopies(ledger, step)),
    ...describeUnagreed(
      snapshot,
      steps.filter((step) => !step.isBorrowed && !hasNothingYet(snapshot, step)),
    ),
  ];
}
