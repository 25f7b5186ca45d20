import { lossesIn } from "../../accounts/losses.ts";
import { drive } from "../../api/running.ts";
import type { Workspace } from "../../api/workspace.ts";
import { explain } from "../../errors.ts";
import { NOTES } from "../../ledger/notes.ts";
import { SETTLED } from "../../plan/own-state.ts";
import { type Cell, dueCount, nextDueMs, Planner } from "../../plan/planner.ts";
import { standingChecks } from "../../run/checks/standing.ts";
import { tableChecksDue } from "../../run/checks/table-checks.ts";
import { driverFor } from "../../run/local/drive.ts";
import { beginRun } from "../../run/prepare/begin.ts";
import { conclude } from "../../run/report/conclude.ts";
import type { RunEvent } from "../../run/report/reports.ts";
import type { Run } from "../../run/run.ts";
import { LiveSnapshot } from "../../run/snapshot/snapshot.ts";
import { redact } from "../../secrets.ts";
import { type Deployment, editLedger } from "../../tables/deployment.ts";
import { plural } from "../../text.ts";
import { ALL_TIME, HOUR_MS } from "../../time/interval.ts";
import { raiseAlerts, type Trouble } from "../alerts/incidents.ts";
import { Backoff } from "./backoff.ts";

/** How long one step may keep a pass, before the others and the newest intervals get their turn. */
const SLICE_MS = 10_000;
/** While a catch-up goes on, its failures are gathered for this long into one alert. */
const GATHER_MS = 10 * 60_000;

export interface LoopSettings {
  readonly keepLogsMs: number;
  readonly concurrency: number | undefined;
  readonly signal: AbortSignal;
  readonly onEvent: (event: RunEvent) => void;
}

/** Keeps one pipeline caught up: the planner in a loop, with backoff and alerts. */
export class PipelineLoop {
  readonly deployment: Deployment;
  /** Why its last pass could not go on, such as an edit that needs --apply-changes. */
  problem: string | undefined;
  /** The last look at its files. */
  snapshot: LiveSnapshot;
  private readonly workspace: Workspace;
  private readonly settings: LoopSettings;
  private readonly backoff = new Backoff();
  private seen = { due: "", prunedMs: Number.NEGATIVE_INFINITY, alertedMs: performance.now() };
  private viewed: { readonly of: string; readonly planner: Planner } | undefined;
  private looks = 0;
  /** The ledger's version when a pass last left nothing owed. */
  private settledAt: number | undefined;

  constructor(workspace: Workspace, deployment: Deployment, settings: LoopSettings) {
    this.workspace = workspace;
    this.deployment = deployment;
    this.settings = settings;
    this.snapshot = new LiveSnapshot(deployment);
  }

  get isPaused(): boolean {
    return this.deployment.store.ledger.note(NOTES.paused) !== undefined;
  }

  /** Changes whenever what `view` shows may have. */
  get revision(): string {
    return `${this.deployment.store.version}.${this.looks}.${this.dueKey()}`;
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
    const { inputs, unchanged, rebuilds, earlier } = this.snapshot;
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
          rebuilds,
          earlier,
          goneOwners,
          nowMs: clock(),
        }),
      };
    }
    return this.viewed.planner;
  }

  async setPaused(isPaused: boolean): Promise<void> {
    await editLedger(this.deployment, async (edit) => void edit.setNote(NOTES.paused, isPaused ? "yes" : undefined));
  }

  /** One pass. Says whether there is more to do at once. */
  async pass(): Promise<boolean> {
    const { signal, onEvent } = this.settings;
    let problem: string | undefined;
    let hasMore = false;
    if (await this.isQuiet()) return false;
    this.settledAt = undefined;
    try {
      hasMore = await this.workspace.writes.take(() => this.catchUp());
    } catch (error) {
      if (signal.aborted) return false;
      problem = redact(explain(error));
    }
    if (problem !== undefined && problem !== this.problem)
      onEvent({ type: "note", message: `"${this.deployment.pipeline.name}" cannot run: ${problem}` });
    this.problem = problem;
    this.looks++;
    if (!hasMore || performance.now() - this.seen.alertedMs > GATHER_MS) await this.alert();
    return hasMore;
  }

  private get isPruningDue(): boolean {
    return this.deployment.store.version > 0 && Math.abs(this.deployment.clock() - this.seen.prunedMs) > HOUR_MS;
  }

  /** With nothing owed, only a new interval, a file or another command can make work. */
  private async isQuiet(): Promise<boolean> {
    if (this.settledAt !== this.deployment.store.version || this.hasFallenDue || this.isPruningDue) return false;
    return this.snapshot.isStillSo().catch(() => false);
  }

  private dueKey(): string {
    const { pipeline, clock } = this.deployment;
    const nowMs = clock();
    return [...pipeline.steps.values()].map((step) => dueCount(step, nowMs)).join();
  }

  private async catchUp(): Promise<boolean> {
    const { deployment, backoff, seen } = this;
    const { signal, onEvent, concurrency, keepLogsMs } = this.settings;
    const refresh = this.hasFallenDue;
    seen.due = this.dueKey();
    const order = driverFor(deployment.pipeline).catchUpOrder;
    const snapshot = new LiveSnapshot(deployment, { signal });
    const waits = backoff.beginPass(snapshot.nowMs);
    const policy = { sliceMs: SLICE_MS, defers: (cell: Cell): boolean => this.isPaused || waits(cell) };
    let run: Run;
    try {
      run = await beginRun(
        snapshot,
        { range: ALL_TIME, order, isPoll: true, refresh, concurrency, signal, onEvent },
        policy,
      );
    } catch (error) {
      await snapshot.listAll().catch(() => undefined);
      throw error;
    } finally {
      this.snapshot = snapshot;
      this.looks++;
    }
    if (this.isPaused) return false;
    const { hasMore = false } = await drive(this.workspace, run);
    const hasChecksDue = run.steps.some((step) => tableChecksDue(deployment, step, false).length > 0);
    if (hasChecksDue || run.journal.written.size + run.uncounted.length > 0) await conclude(run);
    const owed = this.cells().filter(({ state }) => !SETTLED.includes(state));
    backoff.endPass(
      owed.filter(({ state }) => state === "failed"),
      deployment.clock(),
    );
    // Later polls skip planning while the ledger stays at this version. Sending an alert changes it.
    if (owed.length === 0) this.settledAt = deployment.store.version;
    if (this.isPruningDue) {
      await deployment.warehouse.use({ write: true, signal }, (connection) =>
        deployment.store.own.pruneAttempts(connection, snapshot.nowMs - keepLogsMs),
      );
      seen.prunedMs = snapshot.nowMs;
    }
    // Another pipeline may now be stale, and need not wait for the next poll.
    const isRead = run.journal.written.size > 0 && snapshot.ledger.note(NOTES.readers) !== undefined;
    return hasMore || isRead || backoff.hasMore;
  }

  /** Every cell that is not done is among these. */
  private cells(): Cell[] {
    const planner = this.snapshot.planner();
    return [...this.deployment.pipeline.steps.values()].flatMap((step) => planner.openCellsOf(step));
  }

  private async alert(): Promise<void> {
    const { pipeline, store } = this.deployment;
    this.seen.alertedMs = performance.now();
    if (pipeline.spec.notify === undefined || this.isPaused) return;
    const troubles: Trouble[] = [
      ...(this.problem === undefined
        ? []
        : [{ step: "(the pipeline)", startMs: ALL_TIME.startMs, kind: "failed" as const, reason: this.problem }]),
      ...this.cells().flatMap(({ step, interval: { startMs }, state: kind, reason }) =>
        kind === "failed" || kind === "missing" ? [{ step: step.name, startMs, kind, reason }] : [],
      ),
      ...standingChecks(store.ledger, pipeline.steps.values()).flatMap(({ step, check, found }) =>
        found.map(({ interval: { startMs }, message }) => ({
          step: step.name,
          startMs,
          kind: "check" as const,
          check: check.name,
          reason: `"${check.name}" ${message}`,
        })),
      ),
      ...lossesIn(store.ledger).map(({ step, startMs, lost }) => ({
        step,
        startMs,
        kind: "lost" as const,
        reason: `${plural(lost, "row")} arrived and did not load`,
      })),
    ];
    await raiseAlerts(this.snapshot, troubles).catch((error: unknown) => {
      this.settings.onEvent({
        type: "note",
        message: `An alert for "${pipeline.name}" was not delivered, and will be tried again: ${redact(explain(error))}.`,
      });
    });
  }
}
