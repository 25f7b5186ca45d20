import * as z from "zod/mini";
import { demandGiven, type PlanOptions } from "../../api/options.ts";
import { plan } from "../../api/reading.ts";
import { runAll } from "../../api/running.ts";
import { skip } from "../../api/skipping.ts";
import { stepsNamed, type Workspace } from "../../api/workspace.ts";
import { explain, present, refusal } from "../../errors.ts";
import { demandIntervals, rangeFor } from "../../plan/ranges.ts";
import { isTrouble, type PlanReport, placeOf, type RunEvent } from "../../run/report/reports.ts";
import { CANCELLED } from "../../run/settings.ts";
import { skippable } from "../../run/skip.ts";
import { LiveSnapshot } from "../../run/snapshot/snapshot.ts";
import { redact } from "../../secrets.ts";
import type { JobRequest, JobView } from "../api/shapes.ts";
import type { PipelineLoop } from "../schedule/pipeline-loop.ts";
import type { Scheduler } from "../schedule/scheduler.ts";

const KEPT_JOBS = 20;

const text = z.optional(z.string().check(z.maxLength(1000)));
const flag = z.optional(z.boolean());
const REQUEST = z.strictObject({
  action: z.enum(["backfill", "rerun", "skip", "apply-changes"]),
  from: text,
  to: text,
  step: text,
  reason: text,
  refetch: flag,
  allowLoss: flag,
});

export function parseRequest(body: unknown): JobRequest {
  const { data, error } = REQUEST.safeParse(body);
  if (data !== undefined) return data;
  const [issue] = error.issues;
  const field = issue?.code === "unrecognized_keys" ? issue.keys[0] : issue?.path.join(".");
  throw refusal(
    "bad_request",
    field ? `The field "${field}" is not as expected.` : "The body must be a JSON object.",
    "It takes action, from, to, step, reason, refetch and allowLoss.",
  );
}

function optionsOf({ action, from, to, step, refetch, allowLoss }: JobRequest): PlanOptions {
  return { from, to, step, refetch, allowLoss, force: action === "rerun", applyChanges: action === "apply-changes" };
}

interface Job {
  view: JobView;
  readonly control: AbortController;
}

/** Work that a person asked for. It goes through the same commands as the command line's, and takes turns with the scheduler. */
export class Jobs {
  private readonly scheduler: Scheduler;
  private readonly onEvent: (event: RunEvent) => void;
  private readonly jobs = new Map<string, Job>();
  private count = 0;

  constructor(scheduler: Scheduler, signal: AbortSignal, onEvent: (event: RunEvent) => void) {
    this.scheduler = scheduler;
    this.onEvent = onEvent;
    scheduler.isBusy = (): boolean => this.list().some(({ state }) => state === "running");
    signal.addEventListener("abort", () => {
      for (const { control } of this.jobs.values()) control.abort(signal.reason);
    });
  }

  list(): JobView[] {
    return [...this.jobs.values()].map(({ view }) => view);
  }

  get(id: string): JobView {
    return this.find(id).view;
  }

  cancel(id: string): JobView {
    this.find(id).control.abort(CANCELLED);
    return this.get(id);
  }

  async plan(loop: PipelineLoop, request: JobRequest): Promise<PlanReport> {
    const workspace = this.checked(loop, request);
    if (request.action !== "skip") return plan(workspace, optionsOf(request));
    const { pipeline } = loop.deployment;
    const [step, range] = [present(pipeline.steps.get(request.step ?? ""), "the step"), rangeFor(pipeline, request)];
    const snapshot = new LiveSnapshot(loop.deployment);
    await snapshot.refresh([step]);
    await snapshot.listAll(range, [step]);
    return {
      work: skippable(snapshot, step, range).map((cell) => ({
        ...placeOf(cell),
        state: cell.state,
        reason: "it would be skipped, and its readers would go on",
      })),
    };
  }

  start(loop: PipelineLoop, request: JobRequest): JobView {
    const workspace = this.checked(loop, request);
    if (request.action === "skip") demandGiven(request, ["reason"]);
    if (this.list().filter(({ state }) => state === "running").length >= KEPT_JOBS)
      throw refusal("busy", `${KEPT_JOBS} jobs are already waiting.`, "Wait, or cancel some.");
    const view: JobView = {
      id: String(++this.count),
      pipeline: loop.deployment.pipeline.name,
      request,
      state: "running",
      done: 0,
      total: 0,
      error: null,
    };
    const job = { view, control: new AbortController() };
    this.jobs.set(view.id, job);
    for (const old of this.list()
      .filter(({ state }) => state !== "running")
      .slice(0, -KEPT_JOBS))
      this.jobs.delete(old.id);
    const end = (state: JobView["state"], error: string | null): void => {
      job.view = { ...job.view, state, error };
      this.scheduler.wake();
    };
    this.carryOut(workspace, job).then(
      (error) => end(error === null ? "done" : "failed", error),
      (error: unknown) => (job.control.signal.aborted ? end("cancelled", null) : end("failed", redact(explain(error)))),
    );
    return view;
  }

  private find(id: string): Job {
    const job = this.jobs.get(id);
    if (job === undefined) throw refusal("not_found", `There is no job ${id}.`);
    return job;
  }

  /** The workspace narrowed to one pipeline, once the request is known to make sense for it. */
  private checked({ deployment }: PipelineLoop, request: JobRequest): Workspace {
    const workspace: Workspace = {
      ...this.scheduler.workspace,
      pipelines: [deployment.pipeline],
      deployments: [deployment],
    };
    if (request.action !== "apply-changes")
      demandGiven(request, request.action === "skip" ? ["from", "to", "step"] : ["from", "to"]);
    if ((request.from ?? request.to) !== undefined) demandIntervals(workspace.pipelines, request, workspace.clock());
    stepsNamed(workspace, request);
    return workspace;
  }

  /** Gives what went wrong, if anything did. */
  private async carryOut(workspace: Workspace, job: Job): Promise<string | null> {
    const { request } = job.view;
    if (request.action === "skip") {
      await skip(workspace, { from: "", to: "", step: "", reason: "", ...(request as object) });
      return null;
    }
    const onEvent = (event: RunEvent): void => {
      if (event.type === "progress") job.view = { ...job.view, done: event.done, total: event.total };
      this.onEvent(event);
    };
    const report = await runAll({ ...workspace, onEvent }, { ...optionsOf(request), signal: job.control.signal });
    const trouble = report.work.find(({ state }) => isTrouble(state));
    return report.ok
      ? null
      : trouble === undefined
        ? "Rows that arrived did not load."
        : `${trouble.step}: ${trouble.error}`;
  }
}
