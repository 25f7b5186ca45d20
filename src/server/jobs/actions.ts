// What a person can ask for from the page. Each goes through the same commands as the command line's.

import * as z from "zod/mini";
import type { PlanOptions } from "../../api/options.ts";
import { plan } from "../../api/reading.ts";
import { runAll } from "../../api/running.ts";
import { skip } from "../../api/skipping.ts";
import { settingsFor, type Workspace } from "../../api/workspace.ts";
import { listOf } from "../../collections.ts";
import { describeUnagreed } from "../../engine/lifecycle/tend.ts";
import { TABLE_CHECK } from "../../engine/report/conclude.ts";
import {
  isTrouble,
  type PlanItem,
  type PlanReport,
  placeOf,
  type RunReport,
  type WorkItem,
} from "../../engine/report/reports.ts";
import { skippable, skippedIn, unskip } from "../../engine/skip.ts";
import { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { codeOf, messageOf, present, refusal } from "../../errors.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { dueCount } from "../../plan/due.ts";
import type { Cell, Planner } from "../../plan/planner.ts";
import { demandIntervals, rangeFor } from "../../plan/ranges.ts";
import type { Request } from "../../plan/request.ts";
import { demandSteps, stepNamed, withAncestors } from "../../project/graph.ts";
import { isWhole, type Pipeline, type Step } from "../../project/step.ts";
import { spansOf } from "../../sql/clauses.ts";
import { listSome } from "../../text.ts";
import { type Interval, intervalOf, overlaps } from "../../time/interval.ts";
import type { JobPlan, JobRequest, JobView } from "../api/shapes.ts";

const TROUBLES_KEPT = 20;

const text = z.optional(z.string().check(z.maxLength(1000)));
const flag = z.optional(z.boolean());
const REQUEST = z.strictObject({
  action: z.enum(["backfill", "rerun", "skip", "unskip", "apply-changes"]),
  from: text,
  to: text,
  step: text,
  reason: text,
  refetch: flag,
  allowLoss: flag,
  revision: text,
});

export function parseRequest(body: unknown): JobRequest {
  const { data, error } = REQUEST.safeParse(body);
  if (data !== undefined) return data;
  const [issue] = error.issues;
  const field = issue?.code === "unrecognized_keys" ? issue.keys[0] : issue?.path.join(".");
  throw refusal(
    "bad_request",
    field ? `The field "${field}" is not as expected.` : "The body must be a JSON object.",
    "It takes action, from, to, step, reason, refetch, allowLoss and revision.",
  );
}

function optionsOf({ action, from, to, step, refetch, allowLoss }: JobRequest): PlanOptions {
  return { from, to, step, refetch, allowLoss, force: action === "rerun", applyChanges: action === "apply-changes" };
}

/** Every range reaches the whole tables, so one with a mistyped year would still run those. */
function demandDue({ pipelines, clock }: Workspace, request: JobRequest): void {
  demandIntervals(pipelines, request, clock());
  const { startMs } = rangeFor(pipelines[0], request);
  const dated = [...pipelines[0].steps.values()].filter((step) => !isWhole(step));
  if (dated.length > 0 && dated.every((step) => step.grid.at(dueCount(step, clock()) - 1).startMs < startMs))
    throw refusal("empty_range", "No interval in that range is due yet.");
}

/** Refuses a request that makes no sense for the one pipeline of `workspace`. */
export function demandSensible(workspace: Workspace, request: JobRequest): void {
  const { action, from, to, step: name } = request;
  demandSteps(workspace.pipelines, listOf(name));
  const step = workspace.pipelines[0].steps.get(name ?? "");
  const isSkip = action === "skip" || action === "unskip";
  // A whole table has no range, and nor has the opening interval.
  const needsRange =
    isSkip || (action === "rerun" ? step === undefined || !isWhole(step) : action === "backfill" && step === undefined);
  if (needsRange && !(from && to)) throw refusal("bad_option", "It needs both `from` and `to`.");
  if (isSkip && step === undefined) throw refusal("bad_option", "It needs a `step`.");
  try {
    if ((from ?? to) !== undefined) demandDue(workspace, request);
  } catch (error) {
    // Its hint speaks of flags.
    throw refusal(
      codeOf(error) ?? "bad_option",
      messageOf(error),
      "Choose days that are due, with the first no later than the last.",
    );
  }
}

function targetOf({ pipelines: [pipeline] }: Workspace, request: JobRequest): [Step, Interval] {
  return [present(pipeline.steps.get(request.step ?? ""), "the step"), rangeFor(pipeline, request)];
}

async function planOfSkip(workspace: Workspace, request: JobRequest): Promise<PlanItem[]> {
  const [step, range] = targetOf(workspace, request);
  const snapshot = new LiveSnapshot(present(workspace.deployments[0], "the pipeline"));
  await snapshot.refresh([step]);
  await snapshot.finder.listAll(range, [step]);
  const [cells, reason] =
    request.action === "skip"
      ? [skippable(snapshot, step, range), "it would be skipped, and its readers would go on"]
      : [skippedIn(snapshot, step, range), "it would be owed again"];
  return cells.map((cell) => ({ ...placeOf(cell), state: cell.state, reason }));
}

/** The steps beyond the plan that have intervals which wait for those in it. */
function readersLeft(planner: Planner, work: readonly PlanItem[]): string[] {
  const { pipeline } = planner.snapshot;
  const planned = new Set(work.map(({ step }) => step));
  const spans = spansOf(work.map(intervalOf));
  const isWaiting = ({ state, interval, isHidden }: Cell): boolean =>
    !isHidden && ["pending", "blocked", "waiting"].includes(state) && spans.some((span) => overlaps(span, interval));
  return [...pipeline.steps.values()]
    .filter((step) => !planned.has(step.name) && planner.openCellsOf(step).some(isWaiting))
    .filter((step) =>
      [...withAncestors(pipeline, [step])].some(({ id }) => id.pipeline === pipeline.name && planned.has(id.name)),
    )
    .map(({ name }) => name);
}

function hasEarlierRows({ steps }: Pipeline, ledger: Ledger, item: PlanItem): boolean {
  const step = steps.get(item.step);
  const built = step && ledger.entry(step.id, intervalOf(item).startMs)?.built;
  return built !== undefined && !built.isVacant && built.definition !== step?.definition;
}

/** A re-run goes by the definition in the file, whatever built the interval. */
function describeEditsApplied(planner: Planner, request: JobRequest, work: readonly PlanItem[]): string[] {
  const { pipeline, ledger } = planner.snapshot;
  const isEdited = (item: PlanItem): boolean => hasEarlierRows(pipeline, ledger, item);
  const asked = request.action === "rerun" ? work.filter(({ step }) => step === (request.step ?? step)) : [];
  const names = [...new Set(asked.filter(isEdited).map(({ step }) => `"${step}"`))];
  if (names.length === 0) return [];
  return [
    `This applies the edit of ${listSome(names)} to what it runs, while other intervals keep their earlier definition.`,
  ];
}

function describeExpiries({ snapshot }: Planner, { action, step: only }: JobRequest): string[] {
  const steps = action === "apply-changes" ? [...snapshot.pipeline.steps.values()] : [];
  return steps
    .filter((step) => step.name === (only ?? step.name) && describeUnagreed(snapshot, [step]).length > 0)
    .map(
      ({ name, expire }) =>
        `This agrees to the new \`expire\` of "${name}", and removes its rows older than ${expire} for good.`,
    );
}

export async function planOf(
  workspace: Workspace,
  planner: Planner,
  request: JobRequest,
): Promise<Omit<JobPlan, "revision">> {
  const isSkip = request.action === "skip" || request.action === "unskip";
  const report: PlanReport = isSkip
    ? { work: await planOfSkip(workspace, request) }
    : await plan(workspace, optionsOf(request));
  // A plan lists what is outdated even if it is to stay so, with its own reason.
  const staysOutdated = (item: PlanItem): boolean =>
    item.state === "outdated" &&
    item.reason === planner.cellAt(stepNamed(planner.snapshot.pipeline, item.step), intervalOf(item).startMs)?.reason;
  const work = request.action === "apply-changes" ? report.work : report.work.filter((item) => !staysOutdated(item));
  const warnings = [
    ...(report.warnings ?? []),
    ...describeEditsApplied(planner, request, report.work),
    ...describeExpiries(planner, request),
  ];
  return { ...report, work, warnings, readers: request.action === "unskip" ? [] : readersLeft(planner, report.work) };
}

/** What the scheduler must leave to the job while it runs. */
export function extentOf(workspace: Workspace, request: JobRequest): Request {
  return settingsFor(workspace, workspace.pipelines[0], optionsOf(request));
}

/** The troubles that are the job's own, failures first. To apply changes also catches up, which may meet troubles that were there before. */
function ownTroubles(
  { action, step: asked }: JobRequest,
  report: RunReport,
  keepsOldRows: (item: PlanItem) => boolean,
): WorkItem[] {
  // Every run tells of each table whose check fails, whether it touched that or not.
  const touched = new Set([asked, ...report.work.filter(({ state }) => state === "done").map(({ step }) => step)]);
  const work = report.work.filter(({ step, reason }) => reason !== TABLE_CHECK || touched.has(step));
  const failed = work.filter(
    ({ state, reason }) => state === "failed" && !(action === "apply-changes" && reason.startsWith("it failed")),
  );
  const held = work.filter(({ state }) => state !== "failed" && isTrouble(state));
  return [...failed, ...(action === "apply-changes" ? held.filter(keepsOldRows) : held)];
}

/** A preview quotes the last attempt, which may have counted other rows. So the work is first tried with no loss. */
export async function demandSameLoss(workspace: Workspace, request: JobRequest, signal: AbortSignal): Promise<void> {
  if (!request.allowLoss || request.action !== "backfill") return;
  const { pipeline, store, warehouse } = present(workspace.deployments[0], "the pipeline");
  const ledger = await warehouse.use({ write: false, signal }, (connection) => store.refresh(connection));
  const steps = [...pipeline.steps.values()].filter(({ name }) => name === (request.step ?? name));
  const refusals = (): Map<string, string> =>
    new Map(
      steps.flatMap(({ id, name }) =>
        [...ledger.entriesOf(id).loose.values()].flatMap(({ startMs, note, refusal: reason = note }) =>
          reason?.includes("--allow-loss") ? [[`${name} ${startMs}`, reason] as const] : [],
        ),
      ),
    );
  const shown = refusals();
  if (shown.size === 0) return;
  await runAll(workspace, { ...optionsOf(request), allowLoss: false, signal });
  const [, other] = [...refusals()].find(([place, reason]) => (shown.get(place) ?? reason) !== reason) ?? [];
  if (other !== undefined)
    throw refusal("edited", `Other rows are at stake than were previewed, so none were given up. ${other}`);
}

/** Gives what went wrong, if anything did. */
export async function carryOut(
  workspace: Workspace,
  request: JobRequest,
  signal: AbortSignal,
): Promise<Pick<JobView, "error" | "troubles">> {
  if (request.action === "skip")
    await skip(workspace, { from: "", to: "", step: "", reason: "", ...(request as object) }, signal);
  else if (request.action === "unskip")
    await unskip(
      new LiveSnapshot(present(workspace.deployments[0], "the pipeline")),
      ...targetOf(workspace, request),
      signal,
    );
  else {
    const { pipeline, store } = present(workspace.deployments[0], "the pipeline");
    const report = await runAll(workspace, { ...optionsOf(request), signal });
    const troubles = ownTroubles(request, report, (item) => hasEarlierRows(pipeline, store.ledger, item));
    const [first] = troubles;
    if (first !== undefined)
      return {
        error: `${first.step}: ${first.error}`,
        troubles: troubles.slice(0, TROUBLES_KEPT).map(({ step, start }) => ({ step, start })),
      };
    if (!report.audit.ok) return { error: "Rows that arrived did not load.", troubles: [] };
  }
  return { error: null, troubles: [] };
}
