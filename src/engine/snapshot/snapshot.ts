import { cached, groupBy } from "../../collections.ts";
import { failure, present } from "../../errors.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { StepId } from "../../ledger/step-id.ts";
import { LifecycleRecord } from "../../lifecycle/record.ts";
import type { Earlier } from "../../plan/definitions.ts";
import { offGrid, shapeOf } from "../../plan/edits.ts";
import type { Fate } from "../../plan/fates.ts";
import { Planner, type Snapshot } from "../../plan/planner.ts";
import { withAncestors } from "../../project/graph.ts";
import { actsOutside, hasEffects, type Step } from "../../project/step.ts";
import { columnConflict } from "../../sql/columns.ts";
import { EMPTIED, emptiedAmong, refuseForeignTables } from "../../tables/damage.ts";
import type { Deployment } from "../../tables/deployment.ts";
import { zoneNamed } from "../../time/zone.ts";
import type { Connection, Routines, TableList } from "../../warehouses/warehouse.ts";
import { InputFinder } from "./finder.ts";
import { basisOf, type Inspection, inspect } from "./inspect.ts";

export interface SnapshotOptions {
  readonly signal?: AbortSignal | undefined;
  readonly nowMs?: number;
  /** Counts every claim as abandoned, for an attempt that follows one whose worker was lost or is stalled. */
  readonly takesOver?: boolean;
  /** Shared by the snapshots of one command: the warehouse's tables, with the state of the ledger that they go with. */
  readonly catalog?: { tables?: TableList; revision?: number; records?: string; routines?: Routines; effects?: number };
}

/** A ledger that was read this lately is not read again between steps. Each commit takes it in anyway. */
const FRESH_MS = 100;

function inspectionKey(ledger: Ledger, step: Step): string {
  const record = ledger.record(step.id);
  return JSON.stringify([basisOf(ledger, step), record?.shape, record?.basis, ledger.records.has(step.id.rebuild)]);
}

/** Gathers what the planner goes by: the ledger, the warehouse's tables and the files. It writes nothing. */
export class LiveSnapshot implements Snapshot {
  readonly deployment: Deployment;
  readonly pipeline: Deployment["pipeline"];
  /** One command has one time, so that what is due does not shift under it. */
  readonly nowMs: number;
  readonly realNowMs: number;
  readonly finder: InputFinder;
  readonly inputs: InputFinder["found"];
  readonly unchanged: InputFinder["unchanged"];
  readonly watched: InputFinder["watched"];
  readonly rebuilds: Map<StepId, string> = new Map();
  readonly earlier: Map<StepId, Map<string, Earlier>> = new Map();
  goneOwners: ReadonlySet<string> = new Set();
  readonly fates: Map<StepId, Fate> = new Map();

  private recorded: Map<string, Step[]> | undefined;
  private lastStamp: string | undefined;
  private planned: { readonly of: string; readonly planner: Planner } | undefined;
  private readonly options: SnapshotOptions;
  private readonly inspections = new Map<Step, { readonly of: string; readonly found: Inspection }>();

  constructor(deployment: Deployment, options: SnapshotOptions = {}) {
    this.deployment = deployment;
    this.pipeline = deployment.pipeline;
    this.nowMs = options.nowMs ?? deployment.clock();
    this.realNowMs = Date.now();
    this.options = { catalog: {}, ...options };
    this.finder = new InputFinder(this, options.signal);
    this.inputs = this.finder.found;
    this.unchanged = this.finder.unchanged;
    this.watched = this.finder.watched;
  }

  readonly routines = async (connection: Connection): Promise<Routines> => {
    const { catalog = {} } = this.options;
    catalog.routines ??= await connection.catalog.routines();
    return catalog.routines;
  };

  get effects(): number {
    return this.options.catalog?.effects ?? 0;
  }

  /** Has every pipeline of the command look again at what an attempt at a step may have written: files, tables or routines. */
  noteEffectsOf(step: Step): void {
    const { catalog = {} } = this.options;
    if (actsOutside(step) || step.runsFunction) delete catalog.routines;
    if (hasEffects(step)) catalog.effects = this.effects + 1;
  }

  get ledger(): Ledger {
    return this.deployment.store.ledger;
  }

  /** The planner is made anew only when the ledger or the files have changed, since it caches its answers. */
  planner(): Planner {
    const of = `${this.deployment.store.cache.revision} ${this.finder.revision} ${[...this.rebuilds].map(([id, why]) => id.name + why)} ${[...this.goneOwners]}`;
    if (this.planned?.of !== of) this.planned = { of, planner: new Planner(this) };
    return this.planned.planner;
  }

  /** A planner that sees a transaction's writes. */
  plannerIn(ledger: Ledger): Planner {
    const { pipeline, nowMs, realNowMs, goneOwners, inputs, unchanged, watched, rebuilds, earlier, fates } = this;
    return new Planner({
      pipeline,
      nowMs,
      realNowMs,
      goneOwners,
      inputs,
      unchanged,
      watched,
      rebuilds,
      earlier,
      fates,
      ledger,
    });
  }

  isInspected(step: Step, ledger: Ledger = this.ledger): boolean {
    return this.inspections.get(step)?.of === inspectionKey(ledger, step);
  }

  /** What was done by hand to a step's table that only a rebuild can undo, as far as the last look at it found. */
  damageTo(step: Step): string | undefined {
    const found = this.isInspected(step) && this.rebuilds.has(step.id) ? this.inspectionOf(step) : undefined;
    return found?.isIntact === false ? found.conflict : undefined;
  }

  inspectionOf(step: Step): Inspection {
    return present(this.inspections.get(step), "the step's inspection").found;
  }

  /** Reads the ledger, and looks at how `steps` stand to their tables. `guardsTables` refuses tables of others. */
  async refresh(steps: readonly Step[] = [], guardsTables: boolean = false): Promise<void> {
    const { warehouse, store } = this.deployment;
    await warehouse.use({ write: false, signal: this.options.signal }, async (connection) => {
      const ledger = await store.refresh(connection);
      await this.readRecords();
      const owners = new Set<string>();
      for (const entries of ledger.entries.values())
        for (const { owner } of entries.loose.values()) if (owner !== undefined) owners.add(owner);
      const live =
        owners.size === 0 || this.options.takesOver ? undefined : await warehouse.liveOwners(connection, [...owners]);
      this.goneOwners = new Set([...owners].filter((owner) => !live?.has(owner)));
      for (const step of steps) await this.compileEarlier(step);
      const unsettled = steps.filter((step) => !this.isInspected(step));
      if (unsettled.length === 0) return;
      const catalog = await this.catalogWithLedger(connection);
      const emptied = await this.emptiedAmong(
        connection,
        catalog,
        unsettled.filter((step) => !this.inspections.has(step) || this.inspectionOf(step).conflict === EMPTIED),
      );
      for (const step of unsettled) {
        if (guardsTables) refuseForeignTables(connection, catalog, this.ledger, step);
        await this.inspectStep(connection, catalog, step, emptied.has(step));
      }
    });
  }

  /** Takes in what is sealed or has expired, among its steps and those that they read. */
  async readRecords(): Promise<void> {
    const { pipeline } = this;
    this.recorded ??= groupBy(withAncestors(pipeline, pipeline.steps.values()), ({ id }) => id.pipeline);
    for (const steps of this.recorded.values()) {
      const record = await LifecycleRecord.of(present(steps[0], "a step").pipeline);
      for (const step of steps) {
        const fate = record.fateOf(step);
        if (fate === this.fates.get(step.id)) continue;
        if (fate === undefined) this.fates.delete(step.id);
        else this.fates.set(step.id, fate);
        this.planned = undefined;
      }
    }
  }

  /** Makes sure that it knows how a step stands, just before the step's work. */
  async refreshFor(step: Step): Promise<void> {
    const isFresh = performance.now() - this.deployment.store.cache.readAtMs < FRESH_MS;
    if (!isFresh || !this.isInspected(step)) await this.refresh([step], true);
  }

  /** The step's earlier definitions, as the ledger that was last read has them. */
  async earlierOf(step: Step): Promise<ReadonlyMap<string, Earlier>> {
    await this.compileEarlier(step);
    return this.earlier.get(step.id) ?? new Map();
  }

  /** Has the step's table built afresh, though nothing forces that. */
  askRebuild(step: Step): void {
    if (this.ledger.records.has(step.id)) this.rebuilds.set(step.id, "a rebuild was asked for");
  }

  endRebuild(step: Step): void {
    this.rebuilds.delete(step.id);
  }

  /** Whether a rebuild under this very definition has begun. */
  isRebuildUnderWay(step: Step): boolean {
    const id = step.id.rebuild;
    const record = this.ledger.records.get(id);
    if (record?.subscriptions[step.definition] === undefined) return false;
    // What it reads may have lost a column since, and then its half-built table is of no use.
    const columns = this.isInspected(step) ? this.inspectionOf(step).rebuiltColumns : undefined;
    if (columns !== undefined && columnConflict(record.columns ?? [], columns) !== undefined) return false;
    return (
      JSON.stringify({ ...record.shape, foundKey: undefined }) === JSON.stringify(shapeOf(step)) &&
      offGrid(step, this.ledger, id).length === 0
    );
  }

  /** Whether the ledger and every file that it has looked for are as they were, which costs far less than planning. */
  async isStillSo(): Promise<boolean> {
    const { store, warehouse } = this.deployment;
    const { version } = store;
    const stamp = warehouse.stamp?.();
    if (stamp === undefined || stamp !== this.lastStamp) {
      await this.refresh();
      if (!(await this.hasSameTables())) return false;
    }
    this.lastStamp = stamp;
    return store.version === version && (await this.finder.isStillSo()) && store.version === version;
  }

  /** A table that is dropped, altered or emptied by hand leaves no mark in the ledger. */
  private async hasSameTables(): Promise<boolean> {
    const { signal, catalog: { tables: seen } = {} } = this.options;
    if (seen === undefined) return true;
    return this.deployment.warehouse.use({ write: false, signal }, async (connection) => {
      const now = await connection.catalog.tables();
      return (
        [...seen].every(([name, columns]) => JSON.stringify(columns) === JSON.stringify(now.get(name))) &&
        (await this.emptiedAmong(connection, now, [...this.pipeline.steps.values()])).size === 0
      );
    });
  }

  /** Another process may take a table's last rows between the two looks, so what is found stands only if the ledger has not moved. */
  private async emptiedAmong(connection: Connection, catalog: TableList, steps: readonly Step[]): Promise<Set<Step>> {
    const { store } = this.deployment;
    for (let suspects = steps; ; ) {
      const { version } = store;
      const emptied = await emptiedAmong(connection, catalog, this.ledger, suspects);
      if (emptied.size > 0) await store.refresh(connection);
      if (emptied.size === 0 || store.version === version) return emptied;
      suspects = [...emptied];
    }
  }

  /** Another process may commit a new table between the two looks, which would make it seem a stranger's. */
  private async catalogWithLedger(connection: Connection): Promise<TableList> {
    const { store } = this.deployment;
    const { catalog = {} } = this.options;
    const records = (): string => JSON.stringify([...this.ledger.records.values()]);
    while (
      catalog.tables === undefined ||
      (catalog.revision !== store.cache.revision && catalog.records !== records())
    ) {
      const before = { revision: store.cache.revision, records: records() };
      Object.assign(catalog, before, { tables: await connection.catalog.tables() });
      await store.refresh(connection);
    }
    return catalog.tables;
  }

  private async compileEarlier(step: Step): Promise<void> {
    for (const [definition, { source, zone }] of Object.entries(
      this.ledger.records.get(step.id)?.subscriptions ?? {},
    )) {
      if (definition === step.definition || source?.kind !== step.kind || this.earlier.get(step.id)?.has(definition))
        continue;
      // A table that came from SQL cannot be redone by it once it has a `path`, nor the other way round.
      if ("sql" in source.options !== (step.sql !== undefined)) continue;
      const earlier = await this.pipeline
        .recompile({ ...step, grid: step.grid.inZone(zoneNamed(zone)) }, definition, source)
        .catch((error: Error) => error);
      // Its values are not stored, so once they have changed it cannot be run again. An extract loads without them.
      const { environment } = source;
      const isLost = environment !== undefined && !(earlier instanceof Error) && earlier.environment !== environment;
      if (isLost && step.origin !== undefined) continue;
      const message = "An environment value that it was built with has changed, and the old one is not stored.";
      const kept = isLost ? failure("earlier_definition", message) : earlier;
      cached(this.earlier, step.id, () => new Map()).set(definition, kept);
    }
  }

  private async inspectStep(connection: Connection, catalog: TableList, step: Step, isEmptied: boolean): Promise<void> {
    const found = await inspect(connection, catalog, this.pipeline, this.ledger, step, isEmptied);
    this.inspections.set(step, { of: inspectionKey(this.ledger, step), found });
    // A table that holds no work is simply made again.
    const hasWork = found.conflict !== undefined && this.ledger.hasWork(step.id);
    const reason = hasWork ? found.conflict : this.isRebuildUnderWay(step) ? "a rebuild was interrupted" : undefined;
    if (reason === undefined) this.rebuilds.delete(step.id);
    else this.rebuilds.set(step.id, reason);
  }
}
