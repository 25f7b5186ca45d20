import { randomInt } from "node:crypto";
import { isBeyondReach } from "../plan/own-state.ts";
import { demandIntervals, type ResolvedRange } from "../plan/ranges.ts";
import { refuseSharedTables } from "../project/project.ts";
import type { Step } from "../project/step.ts";
import { driveLocally } from "../run/local/drive.ts";
import { describeGoneFiles } from "../run/report/gone-files.ts";
import type { RunReport } from "../run/report/reports.ts";
import { Run } from "../run/run.ts";
import { formatCount, listSome, plural } from "../text.ts";
import { type BackfillOptions, demandGiven, type PlanOptions } from "./options.ts";
import { settingsFor, type Workspace } from "./workspace.ts";

export interface BackfillReport extends RunReport {
  readonly ranges: readonly ResolvedRange[];
}

function noteOutdated(run: Run): void {
  const { ledger } = run.snapshot;
  const isEdited = (step: Step): boolean => Object.keys(ledger.records.get(step.id)?.subscriptions ?? {}).length > 1;
  const planner = run.snapshot.planner();
  const counts = run.steps.filter(isEdited).flatMap((step) => {
    const count = planner.cellsOf(step).filter((cell) => cell.state === "outdated").length;
    return count === 0 ? [] : [`"${step.name}" (${plural(count, "interval")})`];
  });
  if (counts.length > 0)
    run.journal.note(
      `Built by an earlier definition: ${listSome(counts)}. \`daybook run --apply-changes\` rebuilds that.`,
    );
}

function noteGoneFiles(run: Run): void {
  for (const note of run.steps.flatMap((step) => describeGoneFiles(run.snapshot, step))) run.journal.note(note);
}

function noteUnreachable(run: Run): void {
  for (const step of run.steps.filter((each) => run.selection.isAskedFor(each))) {
    const cells = run.snapshot.planner().cellsOf(step, run.settings.range);
    const kept = cells.filter(
      ({ interval, wasBuilt }) => wasBuilt && isBeyondReach(step, interval, run.snapshot.nowMs),
    );
    if (kept.length > 0)
      run.journal.note(
        `"${step.name}" keeps its saved copies of ${plural(kept.length, "interval")} that the origin's \`retention\` has passed.`,
      );
  }
}

/** Carries out a run that has begun: here, or on workers. */
export async function drive({ temporal }: Workspace, run: Run): Promise<void> {
  return temporal === undefined
    ? driveLocally(run)
    : (await import("../run/temporal/client.ts")).driveOnTemporal(temporal, run);
}

/** Ends a run with its count of arrived against loaded. */
export async function conclude(run: Run): Promise<RunReport> {
  noteOutdated(run);
  if (!run.settings.isPoll) noteGoneFiles(run);
  if (run.settings.refetch) noteUnreachable(run);
  return (await import("../accounts/tally.ts")).reportOn(run);
}

/** Checks every pipeline before any of them writes, and then runs each. */
export async function runAll(
  workspace: Workspace,
  given: PlanOptions,
  notes: readonly string[] = [],
): Promise<RunReport> {
  refuseSharedTables(workspace.pipelines);
  const isUnseeded = given.order === "random" && given.seed === undefined;
  const options = isUnseeded ? { ...given, seed: randomInt(1_000_000) } : given;
  const opening = [...notes, ...(isUnseeded ? [`The order is random; --seed ${options.seed} repeats it.`] : [])];
  return workspace.writes.take(async () => {
    const runs = workspace.deployments.map(
      (deployment) => new Run(deployment, settingsFor(workspace, deployment.pipeline, options)),
    );
    for (const run of runs) await run.begin();
    for (const message of opening) runs[0]?.journal.note(message);
    const reports: RunReport[] = [];
    for (const run of runs) {
      await drive(workspace, run);
      reports.push(await conclude(run));
    }
    return {
      ok: reports.every(({ ok }) => ok),
      work: reports.flatMap(({ work }) => work),
      audit: { ok: reports.every(({ audit }) => audit.ok), steps: reports.flatMap(({ audit }) => audit.steps) },
      ...(workspace.temporal === undefined ? {} : { workflows: runs.flatMap((run) => run.workflow ?? []) }),
      notes: reports.flatMap((report) => report.notes),
    };
  });
}

export async function backfill(workspace: Workspace, options: BackfillOptions): Promise<BackfillReport> {
  demandGiven(options, ["from", "to"]);
  const ranges = demandIntervals(workspace.pipelines, options, workspace.clock());
  const notes = ranges.map(({ pipeline, start, end, due, notDue }) => {
    const rest =
      notDue === 0 ? "" : `; ${formatCount(notDue)} more ${notDue === 1 ? "is" : "are"} not due yet, and will not run`;
    return `Backfilling "${pipeline}" over [${start}, ${end}): ${plural(due, "interval")}${rest}.`;
  });
  return { ...(await runAll(workspace, options, notes)), ranges };
}
