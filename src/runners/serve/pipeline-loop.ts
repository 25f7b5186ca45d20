import { randomBytes } from "node:crypto";
import { finishErasure, stragglers } from "../../api/erasing/clear.ts";
import type { Workspace } from "../../api/workspace.ts";
import { settingsOfEnvironment } from "../../api/workspace.ts";
import { cached } from "../../collections.ts";
import { tableChecksDue } from "../../engine/checks/table-checks.ts";
import { releaseClaims } from "../../engine/commit/claims.ts";
import { keepDeclared } from "../../engine/declared.ts";
import { tendLifecycle } from "../../engine/lifecycle/tend.ts";
import { beginRun } from "../../engine/prepare/begin.ts";
import { applyRenames } from "../../engine/prepare/renames.ts";
import { COUNTING, conclude } from "../../engine/report/conclude.ts";
import type { UpkeepFault } from "../../engine/report/journal.ts";
import { stuckRebuildsIn } from "../../engine/report/problems.ts";
import type { RunEvent, WorkItem } from "../../engine/report/reports.ts";
import type { Run } from "../../engine/run.ts";
import { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { explain, FatalError } from "../../errors.ts";
import { type Note, textNote } from "../../ledger/notes.ts";
import { ERASING } from "../../lifecycle/erased-list.ts";
import { dueCount, nextDueMs } from "../../plan/due.ts";
import { SETTLED } from "../../plan/own-state.ts";
import { type Cell, Planner } from "../../plan/planner.ts";
import type { Order, Request } from "../../plan/request.ts";
import { stepNamed } from "../../project/graph.ts";
import type { Step } from "../../project/step.ts";
import { redact } from "../../secrets.ts";
import { type Deployment, transact } from "../../tables/deployment.ts";
import { ALL_TIME, HOUR_MS, type Interval, intervalOf, MINUTE_MS, startsInside } from "../../time/interval.ts";
import { goesByInterval } from "../local/order.ts";
import { Alarm } from "./alarm.ts";
import { alertedProblemsIn, Incidents } from "./alerts/incidents.ts";
import { type Trouble, troubleWith } from "./alerts/message.ts";
import type { Stopwatch } from "./alerts/stopwatch.ts";
import type { BackgroundTasks } from "./background.ts";
import { Backoff } from "./backoff.ts";
import { awaitsRetryAfterCrash } from "./crashes.ts";
import { Health } from "./health.ts";
import { type BackgroundEnd, Pass } from "./pass.ts";

const PAUSED: Note<"yes"> = textNote("paused");

/** While a catch-up goes on, its failures are gathered for this long into one alert. */
const GATHER_MS = 10 * MINUTE_MS;
/** While more background tasks wait, the readers of those that have ended get their turn this often. */
const READERS_TURN_MS = 2000;

export interface LoopSettings {
  readonly keepLogsMs: number;
  readonly concurrency: number | undefined;
  readonly signal: AbortSignal;
  readonly onEvent: (event: RunEvent) => void;
}

/** What a scheduler's loops share, and keep across a reload. */
export interface Shared {
  readonly background: BackgroundTasks;
  readonly stopwatch: Stopwatch;
  readonly incidents: Map<string, Incidents>;
  readonly health: Map<string, Health>;
  /** What the job that is running has taken on, by its pipeline. */
  readonly jobs: Map<string, Request>;
  /** Troubles that are every pipeline's. */
  readonly troubles: () => Trouble[];
  /** Told when a pipeline has committed something. */
  readonly onWritten: (loop: PipelineLoop) => void;
}

/** Keeps one pipeline caught up: the planner in a loop, with backoff and alerts. */
export class PipelineLoop {
  readonly deployment: Deployment;
  readonly workspace: Workspace;
  /** Names the version of the files that it runs. No other has it, even after a restart. */
  readonly loadId: string = randomBytes(6).toString("hex");
  readonly alarm: Alarm = new Alarm();
  readonly health: Health;
  /** A newer version has taken its place, so it begins no more work. */
  isRetired = false;
  /** The last look at its files. */
  snapshot: LiveSnapshot;
  upkeepFaults: readonly UpkeepFault[] = [];
  private readonly settings: LoopSettings;
  private readonly shared: Shared;
  private readonly backoff = new Backoff();
  private seen = { due: "", prunedMs: Number.NEGATIVE_INFINITY, alertedMs: performance.now() };
  private viewed: { readonly of: string; readonly planner: Planner } | undefined;
  /** What has been asked for since an interval last fell due. One pass may not get to all, as when a source waits for another. */
  private refreshed: Record<string, number[]> = Object.create(null);
  private looks = 0;
  private takingIn: Promise<unknown> | undefined;
  private hasMore = false;
  /** The ledger's version when a pass last left nothing owed. */
  private settledAt: number | undefined;
  /** What background tasks have committed. The next pass counts it. */
  private readonly uncounted = new Map<Step, Interval[]>();

  constructor(workspace: Workspace, deployment: Deployment, settings: LoopSettings, shared: Shared) {
    this.workspace = workspace;
    this.deployment = deployment;
    this.settings = settings;
    this.shared = shared;
    this.health = cached(shared.health, this.name, () => new Health());
    this.snapshot = new LiveSnapshot(deployment);
  }

  get name(): string {
    return this.deployment.pipeline.name;
  }

  get isPaused(): boolean {
    return this.deployment.store.ledger.note(PAUSED) !== undefined;
  }

  /** Changes whenever what `view` shows may have. */
  get revision(): string {
    return `${this.loadId}.${this.deployment.store.version}.${this.looks}.${this.dueKey()}`;
  }

  /** When its next interval falls due, unless it has ended. */
  get nextDueMs(): number | undefined {
    return nextDueMs(this.deployment.pipeline, this.deployment.clock());
  }

  get hasFallenDue(): boolean {
    return this.dueKey() !== this.seen.due;
  }

  /** The states as of now, from memory: the page and the metrics cost the warehouse nothing. */
  view(): Planner {
    const { pipeline, store, warehouse, clock } = this.deployment;
    const { inputs, unchanged, watched, rebuilds, earlier, fates } = this.snapshot;
    if (this.viewed?.of !== this.revision) {
      // The planner takes this process's own claims for interrupted work. The page must show them as running.
      const goneOwners = new Set([...this.snapshot.goneOwners].filter((owner) => owner !== warehouse.owner));
      this.viewed = {
        of: this.revision,
        planner: new Planner({
          pipeline,
          ledger: store.ledger,
          inputs,
          unchanged,
          watched,
          rebuilds,
          earlier,
          fates,
          goneOwners,
          nowMs: clock(),
          realNowMs: Date.now(),
        }),
      };
    }
    return this.viewed.planner;
  }

  /** Takes in what another command has committed, with no planning. A fault is left for the next pass to meet. */
  takeInLedger(): Promise<unknown> {
    const { warehouse, store } = this.deployment;
    this.takingIn ??= warehouse
      .use({ write: false, signal: this.settings.signal }, (connection) => store.refresh(connection))
      .catch(() => undefined)
      .finally(() => (this.takingIn = undefined));
    return this.takingIn;
  }

  async setPaused(isPaused: boolean): Promise<void> {
    await transact(
      this.deployment,
      async (transaction) => void transaction.setNote(PAUSED, isPaused ? "yes" : undefined),
    );
  }

  /** One pass. Says whether there is more to do at once. */
  async pass(): Promise<boolean> {
    const { signal } = this.settings;
    const { store } = this.deployment;
    return store.observing({ afterCommit: (): void => this.health.noteProgress() }, () =>
      this.health.during(async () => {
        if (await this.isQuiet()) return false;
        this.settledAt = undefined;
        try {
          this.hasMore = await this.catchUp();
          this.health.passed(this.shared.background.isCatchingUp(this.name));
        } catch (error) {
          this.hasMore = false;
          if (!signal.aborted) this.fail(error);
        }
        this.looks++;
        return this.hasMore;
      }),
    );
  }

  /** Tells `notify` what is news. It may be called while a pass goes on, so that one which hangs is told of too. */
  async alert(): Promise<void> {
    const { background, stopwatch, incidents } = this.shared;
    const troubles = (): Trouble[] | undefined => {
      const isCatchingUp = this.hasMore || this.health.isInShortPass || background.isCatchingUp(this.name);
      const isGathering = isCatchingUp && performance.now() - this.seen.alertedMs < GATHER_MS;
      if (this.isPaused || this.looks === 0 || isGathering) return undefined;
      this.seen.alertedMs = performance.now();
      const cells = this.cells(this.view());
      const { problem } = this.health;
      return [
        ...(problem === undefined ? [] : [troubleWith("the pipeline", problem)]),
        ...this.shared.troubles(),
        ...alertedProblemsIn(this.snapshot, cells),
        ...this.upkeepFaults.map(({ step, error }) => troubleWith(`the upkeep of "${step.name}"`, error)),
        ...stuckRebuildsIn(this.snapshot).map(({ step, reason }) => troubleWith(`the rebuild of "${step}"`, reason)),
        ...stopwatch.slowIn(
          this.name,
          cells.filter(({ state }) => state === "running"),
        ),
      ];
    };
    await cached(incidents, this.name, () => new Incidents(this.settings.signal))
      .tell(this.snapshot, this.health.outage, troubles)
      .catch((error: unknown) => {
        if (this.settings.signal.aborted) return;
        if (error instanceof FatalError) this.fail(error);
        else
          this.say(
            `An alert for "${this.name}" was not delivered, and will be tried again: ${redact(explain(error))}.`,
          );
      });
  }

  private say(message: string): void {
    this.settings.onEvent({ type: "note", message });
  }

  private fail(error: unknown): void {
    const before = this.health.problem;
    this.health.failed(error);
    if (this.health.problem !== before) this.say(`"${this.name}" cannot run: ${this.health.problem}`);
  }

  private get isPruningDue(): boolean {
    return this.deployment.store.version > 0 && Math.abs(this.deployment.clock() - this.seen.prunedMs) > HOUR_MS;
  }

  /** With nothing owed, only a new interval, a file or another command can make work. */
  private async isQuiet(): Promise<boolean> {
    if (this.settledAt !== this.deployment.store.version || this.hasFallenDue || this.isPruningDue) return false;
    return this.health.problem === undefined && this.snapshot.isStillSo().catch(() => false);
  }

  private dueKey(): string {
    const { pipeline, clock } = this.deployment;
    const nowMs = clock();
    return [...pipeline.steps.values()].map((step) => dueCount(step, nowMs)).join();
  }

  private newPass(): Pass {
    const { deployment, backoff, shared, workspace } = this;
    const job = (): Request | undefined => shared.jobs.get(this.name);
    const isJobs = ({ step, interval }: Cell): boolean => {
      const { steps, range, applyChanges } = job() ?? {};
      return (
        range !== undefined && !applyChanges && (steps?.includes(step.name) ?? true) && startsInside(interval, range)
      );
    };
    return new Pass({
      ...shared,
      workspace,
      pipeline: deployment.pipeline,
      leaves: (cell): boolean =>
        this.isRetired ||
        this.isPaused ||
        isJobs(cell) ||
        backoff.holdsBack(cell, deployment.store.ledger, deployment.clock()) ||
        awaitsRetryAfterCrash(deployment, cell),
      isTaken: ({ id }, { rebuilds, ledger }): boolean =>
        job() !== undefined && (rebuilds.has(id) || ledger.records.has(id.rebuild)),
      onBackgroundEnd: (run, step, end): void => this.endBackgroundTask(run, step, end),
    });
  }

  private learnFrom(snapshot: LiveSnapshot, items: readonly WorkItem[]): void {
    for (const item of items.filter(({ state }) => state === "done" || state === "failed"))
      if (snapshot.pipeline.steps.get(item.step)?.extracts?.refresh !== undefined) {
        this.refreshed[item.step] ??= [];
        this.refreshed[item.step]?.push(intervalOf(item).startMs);
      }
    for (const item of items.filter(({ state }) => state === "failed")) {
      const cell = snapshot.planner().cellAt(stepNamed(snapshot.pipeline, item.step), intervalOf(item).startMs);
      if (cell !== undefined) this.backoff.learn(cell, snapshot.ledger, this.deployment.clock());
    }
  }

  private endBackgroundTask({ journal }: Run, step: Step, end: BackgroundEnd): void {
    cached(this.uncounted, step, () => []).push(...(journal.written.get(step) ?? []));
    journal.written.delete(step);
    if (this.settings.signal.aborted) return;
    const { background } = this.shared;
    if ("fault" in end) {
      this.fail(end.fault);
      void background.drop(this.name);
    }
    // One that got nowhere would only be sent again, so the next poll is soon enough for it.
    else if (end.hasProgressed) this.alarm.ringIn(background.hasWaiting(step.id) ? READERS_TURN_MS : 0);
  }

  private async catchUp(): Promise<boolean> {
    const { deployment, seen } = this;
    const { signal, concurrency } = this.settings;
    if (this.hasFallenDue) this.refreshed = Object.create(null);
    seen.due = this.dueKey();
    // With nothing owed, nothing else would show that the warehouse takes writes again.
    if (this.health.outage !== undefined) await transact(deployment, async () => undefined, signal);
    await releaseClaims(deployment);
    for (const note of await applyRenames(deployment, [], signal)) this.say(note);
    // A cut dump shows only against the one before it.
    const hasDumps = [...deployment.pipeline.graph.values()].some(({ keying }) => keying?.isSnapshot);
    const order: Order = hasDumps || goesByInterval(deployment.pipeline) ? "oldest" : "newest";
    const snapshot = new LiveSnapshot(deployment, { signal });
    const pass = this.newPass();
    const onEvent = (event: RunEvent): void => {
      if (event.type === "work") this.learnFrom(snapshot, event.items);
      this.settings.onEvent(event);
    };
    const leavesConsent = this.shared.jobs.has(this.name);
    let run: Run;
    try {
      const settings = {
        range: ALL_TIME,
        order,
        honoursRecheck: true,
        refresh: true,
        refreshed: this.refreshed,
        concurrency,
        leavesConsent,
        signal,
        onEvent,
        ...settingsOfEnvironment(this.workspace),
      };
      run = await beginRun(snapshot, settings, pass.policy);
    } catch (error) {
      await snapshot.finder.listAll().catch(() => undefined);
      throw error;
    } finally {
      this.snapshot = snapshot;
      this.looks++;
    }
    if (deployment.pipeline.spec.notify !== undefined) await this.shared.stopwatch.recall(deployment);
    if (this.isPaused) return false;
    const hasMore = await pass.drive(run);
    return (await this.settle(run)) || hasMore;
  }

  /** Counts what was written, makes the checks that are due, and tidies up. Says whether that has made more work. */
  private async settle(run: Run): Promise<boolean> {
    const { deployment, seen } = this;
    const { signal, keepLogsMs } = this.settings;
    const { written } = run.journal;
    for (const [step, intervals] of this.uncounted)
      if (intervals.length > 0) written.set(step, [...(written.get(step) ?? []), ...intervals]);
    this.uncounted.clear();
    const hasWritten = written.size > 0;
    const hasChecksDue = run.steps.some((step) => tableChecksDue(run.snapshot, step, false).length > 0);
    if (hasChecksDue || hasWritten || run.uncounted.length > 0) await conclude(run);
    else await keepDeclared(run);
    const reopened = await tendLifecycle(run, this.workspace.deployments);
    const isErasing = run.snapshot.ledger.note(ERASING)?.isOwed === true && stragglers(run.snapshot).length === 0;
    if (isErasing) for (const message of await finishErasure(this.workspace, [run])) this.say(message);
    // Each pass tries the rest again, but keys are counted only after a write.
    const uncountable = this.upkeepFaults.filter(({ step, reason }) => reason === COUNTING && !written.has(step));
    this.upkeepFaults = [...uncountable, ...run.journal.upkeepFaults];
    const owed = this.cells(run.snapshot.planner()).filter(({ state }) => !SETTLED.includes(state));
    this.backoff.forgetAllBut(owed, deployment.clock());
    const isSettled = owed.length === 0 && this.uncounted.size === 0 && !this.isPruningDue;
    // Later polls skip planning while the ledger stays at this version. Sending an alert changes it.
    if (isSettled) this.settledAt = deployment.store.version;
    if (this.isPruningDue) {
      await transact(
        deployment,
        (_, connection) => deployment.store.own.pruneAttempts(connection, run.snapshot.nowMs - keepLogsMs),
        signal,
      );
      seen.prunedMs = run.snapshot.nowMs;
    }
    if (hasWritten || run.journal.work.some(({ state }) => state === "expired")) this.shared.onWritten(this);
    return reopened.size > 0;
  }

  /** Every cell that is not done is among these. */
  private cells(planner: Planner): Cell[] {
    return [...this.deployment.pipeline.steps.values()].flatMap((step) => planner.openCellsOf(step));
  }
}
