import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { bindAll } from "../../api/binding.ts";
import { describeEnvironment, entered, ownStepsOf } from "../../api/environments.ts";
import { openWorkspace } from "../../api/open.ts";
import type { OpenOptions } from "../../api/options.ts";
import { demandPublishable, publish } from "../../api/publishing.ts";
import type { Workspace } from "../../api/workspace.ts";
import { refuseUnfitToRun } from "../../api/workspace.ts";
import { demandOwnership } from "../../engine/prepare/owners.ts";
import { explain, FatalError, refusal } from "../../errors.ts";
import { READERS } from "../../ledger/notes.ts";
import { isForwardOnly } from "../../plan/own-state.ts";
import type { PipelineSource } from "../../project/project.ts";
import type { Pipeline } from "../../project/step.ts";
import { refuseErrors } from "../../proof/lint/lint.ts";
import { redact } from "../../secrets.ts";
import { suggest } from "../../text.ts";
import { Alarm } from "./alarm.ts";
import { type Trouble, troubleWith } from "./alerts/message.ts";
import { Stopwatch } from "./alerts/stopwatch.ts";
import { BackgroundTasks } from "./background.ts";
import { type LoopSettings, PipelineLoop, type Shared } from "./pipeline-loop.ts";
import { definingFiles, stampOf } from "./watch.ts";

/** The longest sleep, so that an edit, or a jump of the clock, is noticed soon. */
const NAP_MS = 1000;

export interface SchedulerSettings extends LoopSettings {
  readonly pollMs: number;
  /** Where to keep a copy of the tables. */
  readonly publish?: string | undefined;
}

/** A warehouse that is down is no fault of the edit. */
async function refuseUnboundEdit(workspace: Workspace): Promise<void> {
  try {
    refuseErrors((await bindAll(workspace, isForwardOnly)).unbound.map(({ finding }) => finding));
  } catch (error) {
    if (error instanceof FatalError) return;
    await workspace.warehouse.close();
    throw error;
  }
}

/** Runs each pipeline's intervals as they fall due, and reloads the pipelines when their files change. */
export class Scheduler {
  workspace: Workspace;
  loops: readonly PipelineLoop[] = [];
  /** Why the latest edit was not taken up. The last good version runs on. */
  loadError: string | undefined;

  readonly shared: Shared;
  private readonly source: PipelineSource;
  private readonly options: OpenOptions;
  private readonly settings: SchedulerSettings;
  private watched: { files: readonly string[]; pipelines: readonly Pipeline[]; stamp: string } = {
    files: [],
    pipelines: [],
    stamp: "",
  };
  private followedMs = performance.now();
  private readonly alarm = new Alarm();
  /** Earlier versions, until their background tasks have ended. */
  private retired: Promise<unknown> = Promise.resolve();
  private publishing: { isOwed: boolean; problem?: string | undefined } = { isOwed: true };

  private constructor(source: PipelineSource, options: OpenOptions, settings: SchedulerSettings, workspace: Workspace) {
    this.source = source;
    this.options = options;
    this.settings = settings;
    this.workspace = workspace;
    this.shared = {
      background: new BackgroundTasks(),
      stopwatch: new Stopwatch(workspace.clock),
      incidents: new Map(),
      health: new Map(),
      jobs: new Map(),
      troubles: (): Trouble[] => [
        ...(this.loadError === undefined ? [] : [troubleWith("the edited file", this.loadError)]),
        ...(this.publishing.problem === undefined ? [] : [troubleWith("the published copy", this.publishing.problem)]),
      ],
      onWritten: (loop): void => {
        this.publishing.isOwed = true;
        this.alarm.ringIn(0);
        // Another pipeline may now be stale, and need not wait for the next poll.
        const readers = loop.snapshot.ledger.note(READERS) ?? [];
        for (const { name, alarm } of this.loops) if (readers.includes(name)) alarm.ringIn(0);
      },
    };
    this.watch();
    this.adopt(workspace);
    setMaxListeners(0, settings.signal);
    settings.signal.addEventListener("abort", () => this.wake());
  }

  static async open(source: PipelineSource, options: OpenOptions, settings: SchedulerSettings): Promise<Scheduler> {
    const opened = await openWorkspace(source, options);
    refuseUnfitToRun(opened);
    const workspace = await entered(opened, { write: true, signal: settings.signal });
    if (settings.publish !== undefined) demandPublishable(workspace, settings.publish);
    // A warehouse that cannot be used should stop the command, not be retried for ever.
    for (const { store, warehouse } of workspace.deployments)
      await warehouse.use({ write: false }, (connection) => store.refresh(connection));
    for (const message of describeEnvironment(workspace)) settings.onEvent({ type: "note", message });
    for (const deployment of workspace.environment === undefined ? workspace.deployments : [])
      for (const message of await demandOwnership(deployment, workspace.adoption.isDue))
        settings.onEvent({ type: "note", message });
    workspace.adoption.isDue = false;
    return new Scheduler(source, options, settings, workspace);
  }

  loop(name: string): PipelineLoop {
    const found = this.loops.find(({ deployment }) => deployment.pipeline.name === name);
    if (found !== undefined) return found;
    throw refusal(
      "not_found",
      `There is no pipeline "${name}".`,
      suggest(
        name,
        this.loops.map(({ deployment }) => deployment.pipeline.name),
      ),
    );
  }

  /** Why the published copy was not written, if it was not. */
  get publishError(): string | undefined {
    return this.publishing.problem;
  }

  /** Why it is not fit to do its work, if it is not. */
  get unreadiness(): string | undefined {
    return this.loops.flatMap(({ health }) => health.outage ?? health.stall ?? []).at(0);
  }

  /** Has each pipeline's next pass begin now. */
  wake(): void {
    this.publishing.isOwed = true;
    this.alarm.ringIn(0);
    for (const { alarm } of this.loops) alarm.ringIn(0);
  }

  /** One pass of each pipeline, with the background tasks that it sends, and their alerts. Says whether there is more to do at once. */
  async tick(): Promise<boolean> {
    const { background } = this.shared;
    for (const { alarm } of this.loops) alarm.reset();
    const hasMore = await Promise.all(this.loops.map((loop) => loop.pass()));
    await background.drained();
    if (hasMore.includes(true) || this.loops.some(({ alarm }) => alarm.hasRung)) return true;
    for (const loop of this.loops) await loop.alert();
    return false;
  }

  /** Goes on until the signal aborts, and then lets the warehouse go. `onIdle` is called after each pass. */
  async run(onIdle: () => void): Promise<void> {
    const { signal } = this.settings;
    const going = new Map<string, Promise<unknown>>();
    const start = (): void => {
      // A pipeline's new version begins once the pass of its old one has ended.
      for (const loop of this.loops)
        going.set(
          loop.name,
          (going.get(loop.name) ?? Promise.resolve()).then(() =>
            Promise.all([this.keepPassing(loop, onIdle), this.keepAlerting(loop)]),
          ),
        );
    };
    start();
    for (let publishedMs = 0; !signal.aborted; ) {
      this.alarm.reset();
      const { workspace, loops } = this;
      if ((this.isEdited() || (await this.hasOtherSteps())) && (await this.reload())) {
        const passes = Promise.all(going.values());
        for (const loop of loops) {
          loop.isRetired = true;
          loop.alarm.ringIn(0);
        }
        const background = loops.map(({ name }) => this.shared.background.drop(name));
        this.retired = Promise.all([
          this.retired,
          Promise.all([passes, ...background]).then(() => workspace.warehouse.close()),
        ]);
        start();
      }
      // Another command may have written, so each poll looks too.
      if (this.publishing.isOwed || performance.now() - publishedMs > this.settings.pollMs) {
        await this.publish();
        publishedMs = performance.now();
      }
      await this.alarm.sleep(NAP_MS);
    }
    await Promise.all(going.values());
    await this.close();
  }

  async close(): Promise<void> {
    await Promise.all([this.retired, ...this.loops.map(({ name }) => this.shared.background.drop(name))]);
    await this.workspace.warehouse.close();
  }

  private isCurrent(loop: PipelineLoop): boolean {
    return !this.settings.signal.aborted && this.loops.includes(loop);
  }

  private async keepPassing(loop: PipelineLoop, onIdle: () => void): Promise<void> {
    while (this.isCurrent(loop)) {
      loop.alarm.reset();
      const hasMore = await loop.pass();
      onIdle();
      const untilMs = hasMore ? 0 : performance.now() + this.settings.pollMs;
      while (this.isCurrent(loop) && !loop.alarm.hasRung && performance.now() < untilMs && !loop.hasFallenDue) {
        const dueInMs = (loop.nextDueMs ?? Number.POSITIVE_INFINITY) - this.workspace.clock();
        await loop.alarm.sleep(Math.min(NAP_MS, untilMs - performance.now(), dueInMs));
      }
    }
  }

  /** Apart from the passes, so that neither waits for the other. */
  private async keepAlerting(loop: PipelineLoop): Promise<void> {
    while (this.isCurrent(loop)) {
      await loop.alert();
      await sleep(Math.min(NAP_MS, this.settings.pollMs), undefined, { signal: this.settings.signal }).catch(
        () => undefined,
      );
    }
  }

  private async publish(): Promise<void> {
    const { publish: path, signal } = this.settings;
    this.publishing.isOwed = false;
    if (path === undefined || this.loops.some(({ health }) => health.outage !== undefined)) return;
    const problem = await publish(this.workspace, path, signal).then(
      () => undefined,
      (error: unknown) => (signal.aborted ? undefined : redact(explain(error))),
    );
    if (problem !== undefined && problem !== this.publishing.problem) this.say(`${path} was not published: ${problem}`);
    this.publishing.problem = problem;
  }

  private say(message: string): void {
    this.settings.onEvent({ type: "note", message });
  }

  private isEdited(): boolean {
    return stampOf(this.watched.files, this.watched.pipelines) !== this.watched.stamp;
  }

  /** At each poll an environment follows its base. Says whether that has changed which steps are its own. */
  private async hasOtherSteps(): Promise<boolean> {
    const { workspace } = this;
    const { environment } = workspace;
    if (environment === undefined || performance.now() - this.followedMs < this.settings.pollMs) return false;
    this.followedMs = performance.now();
    const { signal } = this.settings;
    try {
      const opened = { ...workspace, environment: { name: environment.name, base: environment.base } };
      if (ownStepsOf(await entered(opened, { write: false, signal })).join() !== ownStepsOf(workspace).join())
        return true;
      await entered(opened, { write: true, signal });
      this.wake();
    } catch (error) {
      if (!signal.aborted) this.say(`The environment cannot follow its warehouse: ${redact(explain(error))}`);
    }
    return false;
  }

  private watch(): void {
    const pipelines = typeof this.source === "string" ? this.workspace.pipelines : [];
    const files = typeof this.source === "string" ? definingFiles(this.source, pipelines) : [];
    this.watched = { files, pipelines, stamp: stampOf(files, pipelines) };
  }

  private adopt(workspace: Workspace): void {
    this.workspace = workspace;
    this.loops = workspace.deployments.map(
      (deployment) => new PipelineLoop(workspace, deployment, this.settings, this.shared),
    );
  }

  /** Says whether a new version was taken up. */
  private async reload(): Promise<boolean> {
    // Stamped first, so that an edit made during the load is seen as another.
    this.watch();
    try {
      const next = await openWorkspace(this.source, this.options);
      next.adoption.isDue = false;
      refuseUnfitToRun(next);
      await refuseUnboundEdit(next);
      const inside = await entered(next, { write: true, signal: this.settings.signal });
      const isSettled = !this.isEdited();
      this.adopt(inside);
      if (isSettled) this.watch();
      this.loadError = undefined;
      this.say("The pipeline's files changed, and were loaded again.");
      return true;
    } catch (error) {
      this.loadError = redact(explain(error));
      this.say(`The edit does not load, so the last good version runs on: ${this.loadError}`);
      return false;
    }
  }
}
