import { join } from "node:path";
import { beginRun } from "../../engine/prepare/begin.ts";
import type { Run } from "../../engine/run.ts";
import type { RunSettings } from "../../engine/settings.ts";
import { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { FatalError, present } from "../../errors.ts";
import { READERS } from "../../ledger/notes.ts";
import type { StepId } from "../../ledger/step-id.ts";
import { conflictOf, definitionsInUse, hasWorkPastEnd, shapeOf } from "../../plan/edits.ts";
import { awaitsNewAnswer, isForwardOnly } from "../../plan/own-state.ts";
import type { Cell } from "../../plan/planner.ts";
import { needsFetch } from "../../plan/request.ts";
import type { Reopened } from "../../plan/selection.ts";
import { stepWithId } from "../../project/graph.ts";
import { isView, type Step } from "../../project/step.ts";
import { isTableOf, namedTables } from "../../project/table-names.ts";
import { upstreamOf } from "../../reads/registry.ts";
import { driveLocally } from "../../runners/local/drive.ts";
import { columnNamed } from "../../sql/columns.ts";
import type { TableName } from "../../sql/facts.ts";
import { quoteName } from "../../sql/text.ts";
import { designsOf, ROLES } from "../../tables/ddl.ts";
import { type Deployment, deploy, transact } from "../../tables/deployment.ts";
import { OPENING } from "../../time/grid.ts";
import { OPENING_MS } from "../../time/interval.ts";
import type { ScratchWarehouse } from "../../warehouses/warehouse.ts";
import { compare, fingerprint, keyOfStep, rowsOfStep } from "../scratch/compare.ts";
import { remakeView, tablesOnly } from "../scratch/pipelines.ts";
import { describeStep, type Side, sharedColumns } from "./describe.ts";
import type { DiffReport, StepDiff } from "./report.ts";

export interface PreviewSettings {
  /** By the pipeline's name. */
  readonly requests: ReadonlyMap<string, RunSettings>;
  readonly keeps: boolean;
}

/** Applies a project's edits in a scratch warehouse, which is given only the tables that they reach. */
class Preview {
  private readonly real: readonly Deployment[];
  private readonly scratch: ScratchWarehouse;
  private readonly deployments: readonly Deployment[];
  private readonly copied = new Set<string>();
  /** Sources with an extract that answers another request than they make now. */
  private readonly reasked = new Set<StepId>();
  private readonly reopened: Reopened = new Map();

  constructor(real: readonly [Deployment, ...Deployment[]], scratch: ScratchWarehouse) {
    const [first, ...others] = real;
    this.real = real;
    this.scratch = scratch;
    const pipelines = tablesOnly([first.pipeline, ...others.map(({ pipeline }) => pipeline)], scratch.sharesDatabase);
    this.deployments = pipelines.map((pipeline) => deploy(pipeline, scratch, first.clock));
  }

  async report({ requests, keeps }: PreviewSettings): Promise<DiffReport> {
    const steps: StepDiff[] = [];
    const notes: string[] = [];
    const all = [...this.graph.values()].filter(({ id }) => requests.has(id.pipeline));
    for (const deployment of this.real) {
      const snapshot = new LiveSnapshot(deployment);
      const sources = [...deployment.pipeline.steps.values()].filter(({ extracts }) => extracts !== undefined);
      await snapshot.finder.listAll(undefined, sources);
      const isReasked = ({ step, interval, input }: Cell): boolean =>
        awaitsNewAnswer(step, interval, input, snapshot.nowMs);
      for (const step of sources) if (snapshot.planner().openCellsOf(step).some(isReasked)) this.reasked.add(step.id);
    }
    const isChanged = (step: Step): boolean =>
      requests.get(step.id.pipeline)?.steps?.includes(step.name) !== false && this.isEdited(step);
    if (!all.some(isChanged)) return { ok: true, steps, notes: [] };
    for (const deployment of this.deployments) await this.copyLedger(deployment);
    for (const step of all) {
      // A step whose rows come out the same marks no reader, and that is where the work stops.
      if (!isChanged(step) && !this.reopened.has(step.id)) continue;
      await this.copyTablesFor(step);
      const { journal, snapshot, selection } = await this.build(
        step,
        present(requests.get(step.id.pipeline), "the request"),
      );
      const unbuilt = selection
        .cellsOf(snapshot.planner(), step)
        .filter((cell) => cell.wasBuilt && !journal.outcomeOf(step, cell.index)).length;
      const error = journal.work.find(({ state }) => state === "failed")?.error ?? null;
      steps.push({ ...(await this.compare(step)), unbuilt, error });
    }
    if (keeps) notes.push(await this.scratch.keep(join(this.realOf(all[0] as Step).pipeline.dir, ".daybook")));
    return { ok: steps.every(({ error }) => error === null), steps, notes };
  }

  private get graph(): ReadonlyMap<StepId, Step> {
    return present(this.deployments[0], "a pipeline").pipeline.graph;
  }

  private realOf({ id }: Step): Deployment {
    const found =
      this.real.find(({ pipeline }) => pipeline.name === id.pipeline) ??
      this.real.find(({ store }) => store.ledger.records.has(id));
    return present(found ?? this.real[0], "a pipeline");
  }

  private scratchOf({ id }: Step): Deployment {
    return present(
      this.deployments.find(({ pipeline }) => pipeline.name === id.pipeline),
      "the step's pipeline",
    );
  }

  private isEdited(step: Step): boolean {
    const { ledger } = this.realOf(step).store;
    if (!ledger.hasWork(step.id)) return step.origin === undefined;
    const isOutdated =
      !isForwardOnly(step) &&
      !step.isHighWaterMark &&
      definitionsInUse(ledger, step.id).some((each) => each !== step.definition);
    return (
      isOutdated || conflictOf(step, ledger) !== undefined || hasWorkPastEnd(ledger, step) || this.reasked.has(step.id)
    );
  }

  private async copyLedger(deployment: Deployment): Promise<void> {
    await transact(deployment, async (transaction) => {
      for (const step of deployment.pipeline.steps.values()) {
        const { ledger } = this.realOf(step).store;
        const record = ledger.records.get(step.id);
        if (record === undefined) continue;
        const { schema, storedAs } = shapeOf(step);
        const { loose, compactedRanges } = ledger.entriesOf(step.id);
        // Ties may lead through tables that are not copied, so readers are redone whole.
        const untracked = { ...record, tracking: undefined, checking: undefined };
        transaction.setRecord(step.id, { ...untracked, shape: { ...record.shape, schema, storedAs } });
        for (const entry of loose.values()) transaction.put(step.id, entry);
        transaction.putCompacted(step.id, compactedRanges);
      }
      const readers = [...this.graph.values()].filter(({ reads }) =>
        reads.some(({ pipeline }) => pipeline === deployment.pipeline.name),
      );
      transaction.setNote(READERS, [...new Set(readers.map(({ id }) => id.pipeline))]);
    });
  }

  /** Its own tables, those that any of its definitions reads, and the tables of due values that its writes add to. */
  private async copyTablesFor(step: Step): Promise<void> {
    const { ledger } = this.realOf(step).store;
    const stored = Object.values(ledger.records.get(step.id)?.subscriptions ?? {}).flatMap(({ reads }) =>
      reads.map((read) => upstreamOf(read, step.id)),
    );
    const needed = new Set([
      step,
      ...[...stored, ...step.reads.map(({ from }) => from)].flatMap((id) => this.graph.get(id) ?? []),
    ]);
    for (const each of needed)
      for (const { from } of isView(each) ? each.reads : []) needed.add(stepWithId({ graph: this.graph }, from));
    const readers = [...this.graph.values()].filter(({ reads }) => reads.some(({ from }) => from === step.id));
    const tables: [string, string][] = [];
    for (const each of new Set([...needed, ...readers])) {
      const given = each.source?.table;
      if (given !== undefined && !this.copied.has(given) && needed.has(each)) {
        this.copied.add(given);
        await this.scratch.borrow(given);
      }
      const [from, to] = [
        await this.designsIn(this.realOf(each), each),
        await this.designsIn(this.scratchOf(each), each),
      ];
      for (const role of needed.has(each) ? ROLES : (["due"] as const)) {
        const [source, target, id] = [from[role], to[role], `${each.id.pipeline} ${each.name} ${role}`];
        if (source !== undefined && target !== undefined && source.select === undefined && !this.copied.has(id))
          tables.push([source.table, target.table]);
        this.copied.add(id);
      }
    }
    await this.scratch.copyIn(tables);
    for (const table of [...needed].flatMap(namedTables)) await this.borrowNamed(table);
    // The step's own view is left for its run, which says why if its new SQL fails.
    for (const view of [...this.graph.values()].filter((each) => isView(each) && needed.has(each)))
      await remakeView(this.scratchOf(view), view).catch((error: unknown) =>
        view === step && !(error instanceof FatalError) ? undefined : Promise.reject(error),
      );
  }

  /** A table that the SQL names itself, and that is no step's. */
  private async borrowNamed(table: TableName): Promise<void> {
    const name = [table.schema ?? [], table.name].flat().map(quoteName).join(".");
    if (this.copied.has(name) || [...this.graph.values()].some((step) => isTableOf(table, step))) return;
    this.copied.add(name);
    // If it is not there, the step's own run says so.
    await this.scratch
      .borrow(name)
      .catch((error: unknown) => (error instanceof FatalError ? Promise.reject(error) : undefined));
  }

  private designsIn({ warehouse, store }: Deployment, { id }: Step): Promise<ReturnType<typeof designsOf>> {
    const record = store.ledger.records.get(id);
    return warehouse.use({ write: false }, async (connection) =>
      record === undefined ? {} : designsOf(connection, id, record),
    );
  }

  private async build(step: Step, request: RunSettings): Promise<Run> {
    const whole = this.scratchOf(step);
    const deployment = { ...whole, pipeline: { ...whole.pipeline, steps: new Map([[step.name, step]]) } };
    const hadWork = this.realOf(step).store.ledger.hasWork(step.id);
    const settings = {
      ...request,
      applyChanges: true,
      sideEffects: false,
      refresh: false,
      leavesConsent: true,
      onEvent: undefined,
    };
    const snapshot = new LiveSnapshot(deployment, { signal: request.signal });
    // It leaves alone what has never run, since that is no effect of the edit.
    const defers = (cell: Cell): boolean =>
      needsFetch(cell, settings, snapshot) ||
      (hadWork &&
        !cell.wasBuilt &&
        cell.index !== OPENING &&
        snapshot.planner().replacedBy(step, cell.interval).length === 0);
    await snapshot.refresh([step]);
    const isAsked = request.steps?.includes(step.name) ?? true;
    const rebuild = !isAsked && snapshot.rebuilds.has(step.id) ? [step.name] : undefined;
    const run = await beginRun(snapshot, { ...settings, rebuild }, { defers, reopened: this.reopened, isTrial: true });
    await driveLocally([{ run, steps: run.steps }]);
    return run;
  }

  private async compare(step: Step): Promise<StepDiff> {
    const [real, scratch] = [this.realOf(step), this.scratchOf(step)];
    // A scheduler may have loaded more since the ledger was copied.
    const starts = [scratch, real].flatMap(({ store }) =>
      store.ledger
        .entriesOf(step.id)
        .values()
        .map(({ startMs }) => startMs),
    );
    const known = new Set([OPENING_MS, ...starts]);
    const sideOf = (deployment: Deployment): Side => ({
      rows: rowsOfStep(deployment, step, [...known]),
      columns: deployment.store.ledger.records.get(step.id)?.columns ?? [],
    });
    const [before, after] = [sideOf(real), sideOf(scratch)];
    const only = sharedColumns(before, after);
    const key = keyOfStep(scratch, step);
    const hasKey = key?.every((name) => before.columns.length === 0 || columnNamed(before.columns, name));
    const pairing = {
      key: hasKey ? key : undefined,
      only,
      asWholes: true,
      counts: (startMs: number): boolean => known.has(startMs),
    };
    return describeStep(
      step,
      before,
      after,
      await compare(scratch, real, step, await fingerprint(real, step), pairing),
    );
  }
}

/** What `--apply-changes` would do to each table. The warehouse is only read. */
export async function previewEdits(
  real: readonly [Deployment, ...Deployment[]],
  settings: PreviewSettings,
): Promise<DiffReport> {
  const scratch = await real[0].warehouse.scratch();
  return new Preview(real, scratch).report(settings).finally(() => scratch.close());
}
