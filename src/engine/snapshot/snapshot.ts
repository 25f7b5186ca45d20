import { cached } from "../../collections.ts";
import { present } from "../../errors.ts";
import { isAsLoaded, listInputs } from "../../ingest/listing.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { StepEntries } from "../../ledger/step-entries.ts";
import type { StepId } from "../../ledger/step-id.ts";
import type { Stretch } from "../../ledger/stretch.ts";
import type { Earlier } from "../../plan/definitions.ts";
import { offGrid, shapeOf } from "../../plan/edits.ts";
import type { Input } from "../../plan/inputs.ts";
import { Planner, type Snapshot } from "../../plan/planner.ts";
import { restingRange } from "../../plan/resting.ts";
import type { Selection } from "../../plan/selection.ts";
import { stepWithId, withAncestors } from "../../project/graph.ts";
import { hasInput, intervalAt, intervalHolding, type Step } from "../../project/step.ts";
import type { Unrecorded } from "../../sources/arrivals/record.ts";
import { listArrivals } from "../../sources/arrivals/record.ts";
import { listMirrorCopies } from "../../sources/mirror/chain.ts";
import { columnConflict } from "../../sql/columns.ts";
import { refuseForeignTables } from "../../tables/damage.ts";
import type { Deployment } from "../../tables/deployment.ts";
import { externalInput } from "../../tables/external.ts";
import { type Interval, OPENING_MS } from "../../time/interval.ts";
import { zoneNamed } from "../../time/zone.ts";
import type { Connection, TableList } from "../../warehouses/warehouse.ts";
import { basisOf, type Inspection, inspect } from "./inspect.ts";

export interface SnapshotOptions {
  readonly signal?: AbortSignal | undefined;
  readonly nowMs?: number;
  /** Counts every claim as abandoned, for an attempt that follows one whose worker was lost or is stalled. */
  readonly takesOver?: boolean;
}

/** Gathers what the planner goes by: the ledger, the warehouse's tables and the files. It writes nothing. */
export class LiveSnapshot implements Snapshot {
  readonly deployment: Deployment;
  readonly pipeline: Deployment["pipeline"];
  /** One command has one time, so that what is due does not shift under it. */
  readonly nowMs: number;
  readonly inputs: Map<StepId, Map<number, Input>> = new Map();
  readonly unchanged: Map<StepId, StepEntries> = new Map();
  readonly rebuilds: Map<StepId, string> = new Map();
  readonly earlier: Map<StepId, Map<string, Earlier>> = new Map();
  goneOwners: ReadonlySet<string> = new Set();
  unrecorded: Unrecorded = "foreseen";
  /** Whether the command may add to a mirror's chain. */
  mayAddCopies = true;

  private listings = 0;
  private lastStamp: string | undefined;
  private planned: { readonly of: string; readonly planner: Planner } | undefined;
  private readonly options: SnapshotOptions;
  private readonly inspections = new Map<Step, { readonly of: string; readonly found: Inspection }>();

  constructor(deployment: Deployment, options: SnapshotOptions = {}) {
    this.deployment = deployment;
    this.pipeline = deployment.pipeline;
    this.nowMs = options.nowMs ?? deployment.clock();
    this.options = options;
  }

  get ledger(): Ledger {
    return this.deployment.store.ledger;
  }

  /** The planner is made anew only when the ledger or the files have changed, since it caches its answers. */
  planner(): Planner {
    const of = `${this.deployment.store.cache.revision} ${this.listings} ${this.inputs.size} ${[...this.rebuilds].map(([id, why]) => id.name + why)} ${[...this.goneOwners]}`;
    if (this.planned?.of !== of) this.planned = { of, planner: new Planner(this) };
    return this.planned.planner;
  }

  /** The entries of the table that the step's work goes to, unless those were placed by another rule than it has now. */
  entriesOf(step: Step): StepEntries {
    const id = this.planner().idOf(step);
    const isAlike = this.ledger.records.get(id)?.shape.byArrival === (step.byArrival || undefined);
    return isAlike ? this.ledger.entriesOf(id) : new StepEntries();
  }

  isInspected(step: Step): boolean {
    return this.inspections.get(step)?.of === this.inspectionKey(step);
  }

  inspectionOf(step: Step): Inspection {
    return present(this.inspections.get(step), "the step's inspection").found;
  }

  /** Reads the ledger, and looks at how `steps` stand to their tables. `guardsTables` refuses tables of others. */
  async refresh(steps: readonly Step[] = [], guardsTables: boolean = false): Promise<void> {
    const { warehouse, store } = this.deployment;
    await warehouse.use({ write: false, signal: this.options.signal }, async (connection) => {
      const ledger = await store.refresh(connection);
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
      for (const step of unsettled) {
        if (guardsTables) refuseForeignTables(connection, catalog, this.ledger, step);
        await this.inspectStep(connection, catalog, step);
      }
    });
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

  /** Has the step's files looked for again, the next time that they are wanted. */
  forgetFiles(step: Step): void {
    this.inputs.delete(step.id);
    this.unchanged.delete(step.id);
  }

  /** Finds the files of the selected intervals. Those already found are looked for again only if a step may have made them. */
  async listSelected(selection: Selection, step: Step): Promise<void> {
    // The states of another pipeline's intervals, and of those outside the range, decide whether these must wait.
    const isAlone = !step.needsAll && this.pipeline.graph.size === this.pipeline.steps.size;
    const beneath = isAlone ? [] : [...withAncestors(this.pipeline, [step])].filter((other) => other !== step);
    await this.listUnloaded(step.needsAll ? beneath : beneath.filter(({ id }) => id.pipeline !== this.pipeline.name));
    if (!hasInput(step)) return;
    const known = step.reads.length > 0 ? undefined : this.inputs.get(step.id);
    await this.list(
      step,
      selection
        .intervalsToList(this.planner(), step, this.unchangedStretches(selection, step))
        .filter(({ startMs }) => !known?.has(startMs)),
    );
  }

  /** Looks for the files of intervals that have loaded nothing, which tells the missing from the pending. */
  async listUnloaded(steps: Iterable<Step>): Promise<void> {
    for (const step of [...steps].filter(hasInput)) {
      const intervals = this.planner()
        .openIndexesOf(step)
        .map((index) => intervalAt(step, index));
      const isUnknown = ({ startMs }: Interval): boolean =>
        !this.inputs.get(step.id)?.has(startMs) && this.ledger.entry(step.id, startMs)?.built === undefined;
      await this.list(step, intervals.filter(isUnknown));
    }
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

  /** Looks for the files of a source's intervals, again if it has before. */
  async list(step: Step, intervals: readonly Interval[]): Promise<void> {
    if (!hasInput(step) || intervals.length === 0) return;
    const found = await this.look(step, intervals);
    this.listings++;
    const known = cached(this.inputs, step.id, () => found);
    if (known !== found) for (const [startMs, input] of found) known.set(startMs, input);
  }

  /** Whether the ledger and every file that it has looked for are as they were, which costs far less than planning. */
  async isStillSo(): Promise<boolean> {
    const { store, pipeline, warehouse } = this.deployment;
    const { version } = store;
    const stamp = warehouse.stamp?.();
    if (stamp === undefined || stamp !== this.lastStamp) await this.refresh();
    this.lastStamp = stamp;
    for (const [id, known] of store.version === version ? this.inputs : []) {
      const step = stepWithId(pipeline, id);
      const intervals = [...known.keys()].map((startMs) => intervalHolding(step, startMs));
      for (const [startMs, { files }] of await this.look(step, intervals, "foreseen")) {
        const before = known.get(startMs)?.files ?? [];
        if (files.length !== before.length || files.some((file, at) => file.stamp !== before[at]?.stamp)) return false;
      }
    }
    const isUnchanged = ([id, { stretches }]: [StepId, StepEntries]): boolean =>
      stretches.every((stretch) => isAsLoaded(stepWithId(pipeline, id), stretch));
    return store.version === version && [...this.unchanged].every(isUnchanged);
  }

  async listAll(range?: Interval, steps: Iterable<Step> = this.pipeline.steps.values()): Promise<void> {
    await this.listUnloaded(
      [...withAncestors(this.pipeline, this.pipeline.steps.values())].filter(
        ({ id }) => id.pipeline !== this.pipeline.name,
      ),
    );
    for (const step of steps) {
      if (hasInput(step))
        await this.list(
          step,
          this.planner()
            .indexesOf(step, range)
            .map((index) => intervalAt(step, index)),
        );
    }
  }

  /** The selected stretches whose files are all as they were loaded. They are looked at once. */
  private unchangedStretches(selection: Selection, step: Step): readonly Stretch[] {
    const range = selection.rangeOf(step);
    // A step that comes before this one may make its files.
    if (range === undefined || step.reads.length > 0 || this.rebuilds.has(step.id)) return [];
    const found = cached(this.unchanged, step.id, () => new StepEntries());
    const sinceMs = selection.recheckedSinceMs(this.planner(), step);
    const isUnseen = (stretch: Stretch): boolean =>
      found.stretchAt(stretch.startMs) === undefined && !this.inputs.get(step.id)?.has(stretch.startMs);
    const isWanted = (stretch: Stretch): boolean =>
      stretch.startMs >= range.startMs &&
      stretch.endMs <= range.endMs &&
      stretch.endMs >= sinceMs &&
      restingRange(stretch, step) !== undefined;
    const added = this.entriesOf(step).stretches.filter(
      (each) => isWanted(each) && isUnseen(each) && isAsLoaded(step, each),
    );
    found.putStretches(added);
    this.listings += added.length;
    return found.stretches;
  }

  /** Another process may commit a new table between the two looks, which would make it seem a stranger's. */
  private async catalogWithLedger(connection: Connection): Promise<TableList> {
    const { store } = this.deployment;
    for (;;) {
      const { version } = store;
      const records = JSON.stringify([...this.ledger.records.values()]);
      const catalog = await connection.catalog.tables();
      await store.refresh(connection);
      if (store.version === version || JSON.stringify([...this.ledger.records.values()]) === records) return catalog;
    }
  }

  private async look(
    step: Step,
    intervals: readonly Interval[],
    unrecorded: Unrecorded = this.unrecorded,
  ): Promise<Map<number, Input>> {
    const entries = this.entriesOf(step);
    if (step.byArrival) {
      // Another pipeline's step is only looked at.
      const isOwn = step.id.pipeline === this.pipeline.name;
      return listArrivals(step, intervals, entries, { nowMs: this.nowMs, unrecorded: isOwn ? unrecorded : "foreseen" });
    }
    if (step.origin?.isChain)
      return listMirrorCopies(step, intervals, entries, { nowMs: this.nowMs, mayRead: this.mayAddCopies });
    if (step.external === undefined)
      return listInputs(step, intervals, entries, this.unchanged.get(step.id)?.stretches);
    const { signal } = this.options;
    const input = await this.deployment.warehouse.use({ write: false, signal }, (connection) =>
      externalInput(connection, step),
    );
    return new Map([[OPENING_MS, input]]);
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
      cached(this.earlier, step.id, () => new Map()).set(definition, earlier);
    }
  }

  private inspectionKey(step: Step): string {
    const record = this.ledger.records.get(step.id);
    return JSON.stringify([
      basisOf(this.ledger, step),
      record?.shape,
      record?.basis,
      this.ledger.records.has(step.id.rebuild),
    ]);
  }

  private async inspectStep(connection: Connection, catalog: TableList, step: Step): Promise<void> {
    const found = await inspect(connection, catalog, this.pipeline, this.ledger, step);
    this.inspections.set(step, { of: this.inspectionKey(step), found });
    // A table that holds no work is simply made again.
    const hasWork = found.conflict !== undefined && this.ledger.hasWork(step.id);
    const reason = hasWork ? found.conflict : this.isRebuildUnderWay(step) ? "a rebuild was interrupted" : undefined;
    if (reason === undefined) this.rebuilds.delete(step.id);
    else this.rebuilds.set(step.id, reason);
  }
}
