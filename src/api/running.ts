import { randomInt } from "node:crypto";
import { tendLifecycle } from "../engine/lifecycle/tend.ts";
import { beginRun } from "../engine/prepare/begin.ts";
import { demandOwnership } from "../engine/prepare/owners.ts";
import { applyRenames } from "../engine/prepare/renames.ts";
import { conclude } from "../engine/report/conclude.ts";
import { suspectedRenames } from "../engine/report/orphans.ts";
import { isTrouble, type RunReport } from "../engine/report/reports.ts";
import type { Run } from "../engine/run.ts";
import type { Driven, RunPolicy, RunSettings } from "../engine/settings.ts";
import { LiveSnapshot } from "../engine/snapshot/snapshot.ts";
import { present } from "../errors.ts";
import { demandIntervals, type ResolvedRange } from "../plan/ranges.ts";
import type { Reopened } from "../plan/selection.ts";
import { driveLocally } from "../runners/local/drive.ts";
import { type Segment, segmentsOf } from "../runners/local/segments.ts";
import { formatCount, plural } from "../text.ts";
import { ALL_TIME } from "../time/interval.ts";
import { refuseUnbound } from "./binding.ts";
import { demandOwn, describeEnvironment, entered, ownStepsOf } from "./environments.ts";
import { finishErasure } from "./erasing/clear.ts";
import { type Overrides, runLosingOne } from "./losing.ts";
import { type BackfillOptions, demandGiven, type PlanOptions } from "./options.ts";
import { namedIn } from "./selection.ts";
import { refuseUnfitToRun, settingsFor, type Workspace } from "./workspace.ts";

export interface BackfillReport extends RunReport {
  readonly ranges: readonly ResolvedRange[];
}

/** Carries out runs that have begun, or some of their steps: here, or on workers. Says what became of each segment. */
export async function drive({ temporal }: Workspace, segments: readonly Segment[]): Promise<[Run, Driven][]> {
  if (temporal === undefined) {
    const driven = await driveLocally(segments);
    return segments.map(({ run }) => [run, driven]);
  }
  const { driveOnTemporal } = await import("../runners/temporal/client.ts");
  const driven: [Run, Driven][] = [];
  // One id for all its workflows, so that each finds what the earlier ones made stale.
  for (const { run, steps } of segments)
    driven.push([run, await driveOnTemporal(temporal, run, steps, driven[0]?.[1].workflow)]);
  return driven;
}

/** Checks every pipeline before any of them writes, and then runs each. */
export function runAll(workspace: Workspace, options: PlanOptions, notes: readonly string[] = []): Promise<RunReport> {
  if (workspace.environment && !workspace.environment.isEntered) return runInEnvironment(workspace, options, notes);
  const isUnnamed =
    options.allowLoss &&
    workspace.pipelines.every((pipeline) => namedIn(pipeline, options.step, options.rebuild).length === 0);
  return isUnnamed
    ? runLosingOne(workspace, options, (...given) => runOnce(...given, notes))
    : runOnce(workspace, options, {}, notes);
}

/** How often a run goes round, to catch up with a base that moves while it is read. */
const ENVIRONMENT_ROUNDS = 3;

async function runInEnvironment(opened: Workspace, options: PlanOptions, notes: readonly string[]): Promise<RunReport> {
  refuseUnfitToRun(opened);
  const rebuilt = opened.pipelines.flatMap((pipeline) => settingsFor(opened, pipeline, options).rebuild ?? []);
  const enter = (): ReturnType<typeof entered> =>
    opened.writes.run(() => entered(opened, { write: true, signal: options.signal }));
  let workspace = await enter();
  const hasOwn = rebuilt.some((name) => ownStepsOf(workspace).includes(name));
  demandOwn(
    workspace,
    hasOwn ? workspace.pipelines.flatMap((pipeline) => namedIn(pipeline, options.rebuild)) : rebuilt,
  );
  let report = await runAll(workspace, options, [...describeEnvironment(workspace), ...notes]);
  for (let round = 1; report.ok; round++) {
    workspace = await enter();
    if (!workspace.hasMarked) break;
    if (round === ENVIRONMENT_ROUNDS) {
      const message = "The warehouse beneath kept changing, so some of the environment's tables are stale already.";
      opened.onEvent?.({ type: "note", message });
      return { ...report, notes: [...report.notes, message] };
    }
    const next = await runAll(workspace, { ...options, force: false, refetch: false, rebuild: [] });
    report = { ...next, work: [...report.work, ...next.work], notes: [...new Set([...report.notes, ...next.notes])] };
  }
  return report;
}

async function runOnce(
  workspace: Workspace,
  given: PlanOptions,
  overrides: Overrides,
  notes: readonly string[],
): Promise<RunReport> {
  refuseUnfitToRun(workspace);
  const isUnseeded = given.order === "random" && given.seed === undefined;
  const options = isUnseeded ? { ...given, seed: randomInt(1_000_000) } : given;
  const opening = [
    ...workspace.warnings,
    ...notes,
    ...(isUnseeded ? [`The order is random; --seed ${options.seed} repeats it.`] : []),
  ];
  return workspace.writes.run(async () => {
    const settings = workspace.deployments.map(({ pipeline }) => {
      const own = settingsFor(workspace, pipeline, options);
      const [chosen, losing] = [overrides.steps, overrides.allowLoss].map((ids) =>
        ids?.filter((id) => id.pipeline === pipeline.name).map(({ name }) => name),
      );
      const steps = chosen?.filter((name) => own.steps?.includes(name) !== false) ?? own.steps;
      return { ...own, ...overrides, steps, allowLoss: losing ?? own.allowLoss };
    });
    if (options.applyChanges)
      await refuseUnbound(workspace, settings[0]?.steps && settings.flatMap(({ steps = [] }) => steps));
    if (workspace.adoption.isDue && options.sideEffects !== false) {
      for (const deployment of workspace.deployments) opening.push(...(await demandOwnership(deployment, true)));
      workspace.adoption.isDue = false;
    }
    for (const [at, deployment] of workspace.deployments.entries())
      opening.push(...(await applyRenames(deployment, settings[at]?.allowLoss, options.signal)));
    const first = await carryOut(workspace, settings, { nowMs: workspace.clock(), opening });
    return options.detach && workspace.temporal !== undefined ? first.report : afterWork(workspace, first);
  });
}

interface Round {
  readonly runs: readonly Run[];
  readonly report: RunReport;
}

function merged(reports: readonly RunReport[]): RunReport {
  return {
    ok: reports.every(({ ok }) => ok),
    work: reports.flatMap(({ work }) => work),
    audit: { ok: reports.every(({ audit }) => audit.ok), steps: reports.flatMap(({ audit }) => audit.steps) },
    ...(reports.some(({ workflows }) => workflows) && {
      workflows: reports.flatMap(({ workflows = [] }) => workflows),
    }),
    notes: reports.flatMap((report) => report.notes),
  };
}

/** One run of each pipeline, with `settings` in their order. `opening` has notes to begin with. */
export async function carryOut(
  workspace: Workspace,
  settings: readonly RunSettings[],
  { nowMs, opening = [], policy: given }: { nowMs: number; opening?: readonly string[]; policy?: RunPolicy },
): Promise<Round> {
  const seen = { signal: settings[0]?.signal, nowMs, catalog: {} };
  const policy = { reopened: new Map(), waitMs: workspace.lockTimeoutMs, ...given };
  const runs: Run[] = [];
  for (const [at, deployment] of workspace.deployments.entries())
    runs.push(await beginRun(new LiveSnapshot(deployment, seen), settings[at] as RunSettings, policy));
  for (const message of opening) runs[0]?.journal.note(message);
  for (const { journal, snapshot } of policy.reportsOnlyNews ? [] : runs) {
    for (const { message } of suspectedRenames(snapshot.pipeline, snapshot.ledger)) journal.note(message);
  }
  const driven = await drive(workspace, segmentsOf(runs));
  const workflows = driven.flatMap(([, { workflow }]) => workflow ?? []);
  const ended = driven.filter(([run], at) => driven.findLastIndex(([other]) => other === run) === at);
  // A check of a whole table may read a pipeline that ran after its own.
  const reports: RunReport[] = [];
  for (const [run, outcome] of ended) reports.push(await conclude(run, outcome));
  return { runs, report: { ...merged(reports), ...(workspace.temporal !== undefined && { workflows }) } };
}

/** Seals and removes what has come of age, runs what that makes stale, and finishes any erasure. */
async function afterWork(workspace: Workspace, { runs, report }: Round): Promise<RunReport> {
  const reports = [report];
  const reopened: Reopened = new Map();
  for (const run of runs.toReversed()) {
    const { work, notes } = run.journal;
    const [worked, noted] = [work.length, notes.length];
    for (const [id, starts] of await tendLifecycle(run, workspace.deployments))
      reopened.set(id, new Set([...(reopened.get(id) ?? []), ...starts]));
    const own = work.slice(worked);
    reports.push({
      ok: !own.some(({ state }) => isTrouble(state)),
      work: own,
      audit: { ok: true, steps: [] },
      notes: notes.slice(noted),
    });
  }
  if (reopened.size > 0) {
    const settings = runs.map(({ settings: { signal, onEvent, sideEffects, excluded, concurrency } }) => ({
      ...{ signal, onEvent, sideEffects, excluded, concurrency },
      range: ALL_TIME,
      steps: [],
      leavesConsent: true,
    }));
    // Workers know only of what their own commits have made stale.
    const here = { ...workspace, temporal: undefined };
    const second = await carryOut(here, settings, {
      nowMs: present(runs[0], "a run").snapshot.nowMs,
      policy: { reopened, reportsOnlyNews: true },
    });
    for (const run of second.runs) await tendLifecycle(run, workspace.deployments);
    reports.push({
      ...second.report,
      audit: { ok: second.report.audit.ok, steps: second.report.audit.steps.filter(({ lost }) => lost > 0) },
    });
  }
  const notes = await finishErasure(workspace, runs);
  for (const message of notes) workspace.onEvent?.({ type: "note", message });
  const all = merged(reports);
  return { ...all, notes: [...all.notes, ...notes] };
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
