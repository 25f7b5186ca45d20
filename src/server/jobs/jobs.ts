import { setTimeout as sleep } from "node:timers/promises";
import { demandReason } from "../../api/skipping.ts";
import type { Workspace } from "../../api/workspace.ts";
import { cached, Mutex } from "../../collections.ts";
import { standingChecks } from "../../engine/checks/standing.ts";
import { tableChecksDue } from "../../engine/checks/table-checks.ts";
import { releaseClaims } from "../../engine/commit/claims.ts";
import type { RunEvent } from "../../engine/report/reports.ts";
import { CANCELLED } from "../../engine/settings.ts";
import { explain, failure, refusal } from "../../errors.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { PURGED } from "../../ledger/samples.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import { SETTLED } from "../../plan/own-state.ts";
import type { PipelineLoop } from "../../runners/serve/pipeline-loop.ts";
import type { Scheduler } from "../../runners/serve/scheduler.ts";
import { redact } from "../../secrets.ts";
import { type Deployment, deploy, transact } from "../../tables/deployment.ts";
import { formatInstant, OPENING_MS } from "../../time/interval.ts";
import type { JobPlan, JobRequest, JobView } from "../api/shapes.ts";
import { carryOut, demandSameLoss, demandSensible, extentOf, planOf } from "./actions.ts";
import { JOBS } from "./record.ts";
import { demandSamePlan, demandUnedited, isCurrent, revisionOf } from "./revisions.ts";

const KEPT_JOBS = 50;
const MOST_WAITING = 20;
/** How often the page learns of a job's commits. */
const LOOK_MS = 300;

interface Job {
  view: JobView;
  readonly control?: AbortController;
  readonly revision?: string | undefined;
  /** The ledger has it with its error. */
  isSaved?: boolean;
}

function isActive({ state }: JobView): boolean {
  return state === "queued" || state === "running";
}

/** An error may quote rows. Once an erasure has taken it out of the ledger, it must not be shown, or written back. */
function forgetIfPurged(job: Job, ledger: Ledger): void {
  if (job.isSaved && job.view.error !== null && ledger.note(JOBS) === undefined)
    job.view = { ...job.view, error: PURGED };
}

function narrowed({ workspace, deployment }: PipelineLoop): Workspace {
  return { ...workspace, pipelines: [deployment.pipeline], deployments: [deployment] };
}

/** Work that a person asked for. A pipeline's jobs go one at a time, each as a command of its own beside the scheduler. */
export class Jobs {
  private readonly scheduler: Scheduler;
  private readonly signal: AbortSignal;
  private readonly onEvent: (event: RunEvent) => void;
  private readonly jobs = new Map<string, Job>();
  private readonly queues = new Map<string, Mutex>();
  /** Work that must end before the warehouse is let go. */
  private pending: Promise<unknown> = Promise.resolve();
  private count = 0;

  constructor(scheduler: Scheduler, signal: AbortSignal, onEvent: (event: RunEvent) => void) {
    this.scheduler = scheduler;
    this.signal = signal;
    this.onEvent = onEvent;
    const kept = scheduler.loops.flatMap(({ deployment }) => deployment.store.ledger.note(JOBS) ?? []);
    for (const view of kept.sort((a, b) => Number(a.id) - Number(b.id))) {
      this.jobs.set(view.id, { view, isSaved: true });
      this.count = Number(view.id);
    }
    const error = "The server stopped before it ended. What it committed is kept.";
    for (const job of this.jobs.values()) if (isActive(job.view)) this.end(job, { state: "failed", error });
    signal.addEventListener("abort", () => {
      for (const { control } of this.jobs.values()) control?.abort(signal.reason);
    });
  }

  /** Oldest first. */
  list(): JobView[] {
    return [...this.jobs.keys()].map((id) => this.get(id));
  }

  get(id: string): JobView {
    const job = this.find(id);
    const loop = this.scheduler.loops.find(({ name }) => name === job.view.pipeline);
    if (loop !== undefined) forgetIfPurged(job, loop.deployment.store.ledger);
    const { view } = job;
    const isMended =
      loop !== undefined &&
      view.troubles.length > 0 &&
      !view.troubles.some((each) => isInTrouble(loop, view.request, each));
    return { ...view, mended: isMended };
  }

  cancel(id: string): JobView {
    const job = this.find(id);
    job.control?.abort(CANCELLED);
    if (job.view.state === "queued") this.end(job, { state: "cancelled" });
    return this.get(id);
  }

  async plan(loop: PipelineLoop, request: JobRequest): Promise<JobPlan> {
    demandUnedited(loop, request.revision);
    demandSensible(narrowed(loop), request);
    const plan = await planOf(narrowed(loop), loop.view(), request);
    return { ...plan, revision: await revisionOf(loop, request, plan.work) };
  }

  /** A request that is already queued or running is not taken twice. */
  start(loop: PipelineLoop, { revision, ...given }: JobRequest): JobView {
    const request = { ...given, reason: given.reason && redact(given.reason) };
    demandUnedited(loop, revision);
    demandSensible(narrowed(loop), request);
    if (this.signal.aborted) throw failure("stopping", "The server is stopping.");
    if (request.action === "skip") demandReason(request.reason);
    const active = [...this.jobs.values()].filter(({ view }) => view.pipeline === loop.name && isActive(view));
    const twin = active.find(
      (job) =>
        !job.control?.signal.aborted &&
        isCurrent(loop, job.revision) &&
        JSON.stringify(job.view.request) === JSON.stringify(request),
    );
    if (twin !== undefined) return twin.view;
    if (active.length >= MOST_WAITING)
      throw refusal("busy", `${MOST_WAITING} jobs are already waiting.`, "Wait, or cancel some.");
    const view: JobView = {
      id: String(++this.count),
      pipeline: loop.name,
      request,
      state: active.length === 0 ? "running" : "queued",
      done: 0,
      total: 0,
      error: null,
      troubles: [],
      mended: false,
      asked: formatInstant(Date.now()),
      ended: null,
    };
    const job = { view, revision, control: new AbortController() };
    this.jobs.set(view.id, job);
    const ended = [...this.jobs.values()].filter((each) => each.view.pipeline === loop.name && !isActive(each.view));
    for (const old of ended.slice(0, -KEPT_JOBS)) this.jobs.delete(old.view.id);
    this.save(loop.name);
    this.awaits(cached(this.queues, loop.name, () => new Mutex()).run(() => this.run(job, job.control.signal)));
    return view;
  }

  async ended(): Promise<void> {
    for (let last: unknown; last !== this.pending; await last) last = this.pending;
  }

  private awaits(work: Promise<unknown>): void {
    this.pending = Promise.all([this.pending, work.catch(() => undefined)]);
  }

  private find(id: string): Job {
    const job = this.jobs.get(id);
    if (job === undefined) throw refusal("not_found", `There is no job ${id}.`);
    return job;
  }

  private end(job: Job, ending: Partial<JobView>): void {
    job.view = { ...job.view, ...ending, ended: formatInstant(Date.now()) };
    job.isSaved = false;
    this.save(job.view.pipeline);
  }

  /** The history is worth no wait and no failure: what one write misses, the next one has. */
  private save(pipeline: string): void {
    const loop = this.scheduler.loops.find(({ name }) => name === pipeline);
    if (loop === undefined || this.signal.aborted) return;
    const write = async (transaction: Transaction): Promise<void> => {
      const own = [...this.jobs.values()].filter(({ view }) => view.pipeline === pipeline);
      for (const job of own) forgetIfPurged(job, transaction);
      const views = own.map(({ view }) => view);
      transaction.setNote(JOBS, views);
      transaction.afterCommit(() => {
        for (const job of own) job.isSaved = views.includes(job.view);
      });
    };
    this.awaits(transact(loop.deployment, write, this.signal));
  }

  private async run(job: Job, signal: AbortSignal): Promise<void> {
    if (!isActive(job.view)) return;
    job.view = { ...job.view, state: "running" };
    const { scheduler } = this;
    const { pipeline: name, request } = job.view;
    let deployment: Deployment | undefined;
    let ending: Partial<JobView>;
    const watcher = setInterval(() => scheduler.loops.find((loop) => loop.name === name)?.takeInLedger(), LOOK_MS);
    try {
      const loop = scheduler.loop(name);
      // An edit may have come while it was queued.
      demandUnedited(loop, job.revision);
      // A handle of its own, so that it and the scheduler respect each other's claims.
      deployment = deploy(loop.deployment.pipeline, await loop.workspace.connect(), loop.deployment.clock);
      const onEvent = (event: RunEvent): void => {
        if (event.type === "progress") job.view = { ...job.view, done: event.done, total: event.total };
        this.onEvent(event);
      };
      const workspace = {
        ...narrowed(loop),
        warehouse: deployment.warehouse,
        deployments: [deployment],
        writes: new Mutex(),
        onEvent,
      };
      scheduler.shared.jobs.set(name, extentOf(workspace, request));
      await demandSamePlan(job.revision, async () => (await this.plan(loop, request)).revision);
      if (job.revision !== undefined) await demandSameLoss(workspace, request, signal);
      const result = await carryOut(workspace, request, signal);
      await loop.takeInLedger();
      ending = { ...result, state: result.error === null ? "done" : "failed" };
    } catch (error) {
      ending = signal.aborted ? { state: "cancelled" } : { state: "failed", error: redact(explain(error)) };
    }
    clearInterval(watcher);
    scheduler.shared.jobs.delete(name);
    this.end(job, ending);
    if (deployment !== undefined) this.awaits(this.letGo(deployment));
  }

  /** Its claims must not outlive it, however long another process holds the warehouse. */
  private async letGo(deployment: Deployment): Promise<void> {
    while (!(await releaseClaims(deployment)) && !this.signal.aborted) await sleep(LOOK_MS);
    await deployment.warehouse.close();
    this.scheduler.wake();
  }
}

function isInTrouble(
  loop: PipelineLoop,
  { action }: JobRequest,
  { step: name, start }: JobView["troubles"][number],
): boolean {
  const { steps } = loop.deployment.pipeline;
  const step = steps.get(name) ?? [...steps.values()].find(({ options }) => options.was === name);
  if (step === undefined) return false;
  const planner = loop.view();
  // A fault of a step as a whole has no start: it is of its rebuild, or of a check of its table.
  const checks = [
    ...standingChecks(planner.snapshot.ledger, [step]).map(({ check }) => check),
    ...tableChecksDue(loop.snapshot, step, false),
  ];
  const hasFailingCheck = checks.some(({ isWarning }) => !isWarning);
  if (start === null && (planner.snapshot.rebuilds.has(step.id) || hasFailingCheck)) return true;
  const cell = planner.cellAt(step, start === null ? OPENING_MS : Date.parse(start));
  // The scheduler redoes an interval that failed under an edit by its earlier definition, which does not mend the edit.
  if (action === "apply-changes" && cell?.state === "outdated") return true;
  return cell !== undefined && (!SETTLED.includes(cell.state) || cell.entry?.refusal !== undefined);
}
