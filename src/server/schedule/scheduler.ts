import { setTimeout as sleep } from "node:timers/promises";
import { openWorkspace } from "../../api/open.ts";
import type { OpenOptions } from "../../api/options.ts";
import type { Workspace } from "../../api/workspace.ts";
import { explain, refusal } from "../../errors.ts";
import { refuseSharedTables, type Source } from "../../project/project.ts";
import type { Pipeline } from "../../project/step.ts";
import type { RunEvent } from "../../run/report/reports.ts";
import { redact } from "../../secrets.ts";
import { suggest } from "../../text.ts";
import { type LoopSettings, PipelineLoop } from "./pipeline-loop.ts";
import { definingFiles, stampOf } from "./watch.ts";

/** The longest sleep, so that an edit, or a jump of the clock, is noticed soon. */
const NAP_MS = 1000;

export interface SchedulerSettings extends LoopSettings {
  readonly pollMs: number;
}

/** Runs each pipeline's intervals as they fall due, and reloads the pipelines when their files change. */
export class Scheduler {
  workspace: Workspace;
  loops: readonly PipelineLoop[] = [];
  /** Why the latest edit was not taken up. The last good version runs on. */
  loadError: string | undefined;
  /** Counts the versions that have been loaded. */
  loads = 0;
  /** Whether a reload would close a warehouse that is in use. */
  isBusy: () => boolean = () => false;
  private readonly source: Source;
  private readonly options: OpenOptions;
  private readonly settings: SchedulerSettings;
  private watched: { files: readonly string[]; pipelines: readonly Pipeline[]; stamp: string } = {
    files: [],
    pipelines: [],
    stamp: "",
  };
  private alarm = new AbortController();

  private constructor(source: Source, options: OpenOptions, settings: SchedulerSettings, workspace: Workspace) {
    this.source = source;
    this.options = options;
    this.settings = settings;
    this.workspace = workspace;
    this.watch();
    this.adopt(workspace);
    settings.signal.addEventListener("abort", () => this.wake());
  }

  static async open(source: Source, options: OpenOptions, settings: SchedulerSettings): Promise<Scheduler> {
    const workspace = await openWorkspace(source, options);
    refuseSharedTables(workspace.pipelines);
    // A warehouse that cannot be used should stop the command, not be retried for ever.
    for (const { store, warehouse } of workspace.deployments)
      await warehouse.use({ write: false }, (connection) => store.refresh(connection));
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

  /** Has the next pass begin now. */
  wake(): void {
    this.alarm.abort();
  }

  /** One pass of each pipeline. Says whether there is more to do at once. */
  async tick(): Promise<boolean> {
    if (this.isEdited() && !this.isBusy()) await this.reload();
    let hasMore = false;
    for (const loop of this.loops) hasMore = (await loop.pass()) || hasMore;
    return hasMore;
  }

  /** Goes on until the signal aborts, and then lets the warehouse go. `onIdle` is called after each round. */
  async run(onIdle: () => void): Promise<void> {
    const { signal, pollMs } = this.settings;
    while (!signal.aborted) {
      this.alarm = new AbortController();
      const hasMore = await this.tick();
      onIdle();
      const untilMs = hasMore ? 0 : performance.now() + pollMs;
      while (
        !this.alarm.signal.aborted &&
        performance.now() < untilMs &&
        !this.loops.some((loop) => loop.hasFallenDue) &&
        !(this.isEdited() && !this.isBusy())
      ) {
        const dueInMs = this.loops.map(
          ({ nextDueMs = Number.POSITIVE_INFINITY }) => nextDueMs - this.workspace.clock(),
        );
        await sleep(Math.max(1, Math.min(NAP_MS, untilMs - performance.now(), ...dueInMs)), undefined, {
          signal: this.alarm.signal,
        }).catch(() => undefined);
      }
    }
    await this.close();
  }

  close(): Promise<void> {
    return this.workspace.writes.take(() => this.workspace.warehouse.close());
  }

  private isEdited(): boolean {
    return stampOf(this.watched.files, this.watched.pipelines) !== this.watched.stamp;
  }

  private watch(): void {
    const pipelines = typeof this.source === "string" ? this.workspace.pipelines : [];
    const files = typeof this.source === "string" ? definingFiles(this.source, pipelines) : [];
    this.watched = { files, pipelines, stamp: stampOf(files, pipelines) };
  }

  private adopt(workspace: Workspace): void {
    this.workspace = workspace;
    this.loops = workspace.deployments.map((deployment) => new PipelineLoop(workspace, deployment, this.settings));
    this.loads++;
  }

  private async reload(): Promise<void> {
    const say = (message: string): void => this.settings.onEvent({ type: "note", message } satisfies RunEvent);
    // Stamped first, so that an edit made during the load is seen as another.
    this.watch();
    try {
      const next = await openWorkspace(this.source, this.options);
      refuseSharedTables(next.pipelines);
      const isSettled = !this.isEdited();
      await this.close();
      this.adopt(next);
      if (isSettled) this.watch();
      this.loadError = undefined;
      say("The pipeline's files changed, and were loaded again.");
    } catch (error) {
      this.loadError = redact(explain(error));
      say(`The edit does not load, so the last good version runs on: ${this.loadError}`);
    }
  }
}
