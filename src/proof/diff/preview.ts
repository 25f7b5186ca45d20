import { makeTableChecks } from "../../engine/checks/table-checks.ts";
import { beginRun } from "../../engine/prepare/begin.ts";
import type { Run } from "../../engine/run.ts";
import type { RunSettings } from "../../engine/settings.ts";
import { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { borrow } from "../../environments/borrow.ts";
import { withEditedFiles } from "../../environments/inputs.ts";
import { overlaid, refuseTablesInPlace, withInputs, withReaders } from "../../environments/steps.ts";
import { present } from "../../errors.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { READERS } from "../../ledger/notes.ts";
import type { StepRecord } from "../../ledger/records.ts";
import type { StepId } from "../../ledger/step-id.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import { awaitsRebuild } from "../../plan/edits.ts";
import { awaitsNewAnswer } from "../../plan/own-state.ts";
import type { Cell } from "../../plan/planner.ts";
import { needsFetch } from "../../plan/request.ts";
import type { Reopened } from "../../plan/selection.ts";
import type { Pipeline, Step } from "../../project/step.ts";
import { hasTable, isView } from "../../project/step.ts";
import { driveLocally } from "../../runners/local/drive.ts";
import { copyRows, createTable, designsOf, type ROLES } from "../../tables/ddl.ts";
import { type Deployment, deploy, transact } from "../../tables/deployment.ts";
import { tablesOf } from "../../tables/names.ts";
import { TableStore } from "../../tables/store.ts";
import { OPENING } from "../../time/grid.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { compareWithBase, failedCheckOf, type Requests, stepsAsked } from "./built.ts";
import { describeLeftOut, notesOnOtherBytes } from "./inputs.ts";
import type { DiffReport, StepDiff } from "./report.ts";
import { TRY_IT, unjudgedOutside, unjudgedSources, unjudgedTables, unselectedInputs } from "./unjudged.ts";

/** The sources with an extract that answers another request than they make now. */
async function reaskedIn(real: readonly Deployment[]): Promise<Set<StepId>> {
  const found = new Set<StepId>();
  for (const deployment of real) {
    const snapshot = new LiveSnapshot(deployment);
    const sources = [...deployment.pipeline.steps.values()].filter(({ extracts }) => extracts !== undefined);
    await snapshot.finder.listAll(undefined, sources);
    const isReasked = ({ step, interval, input }: Cell): boolean =>
      awaitsNewAnswer(step, interval, input, snapshot.nowMs);
    for (const step of sources) if (snapshot.planner().openCellsOf(step).some(isReasked)) found.add(step.id);
  }
  return found;
}

/**
 * Applies edits in an environment with no name. A step that they reach begins from a copy of its table, so that it is redone
 * just as far as it would be in the warehouse.
 */
class Preview {
  private readonly base: Deployment;
  private readonly deployments: readonly Deployment[];
  private readonly reopened: Reopened = new Map();

  constructor(base: Deployment, deployments: readonly Deployment[]) {
    this.base = base;
    this.deployments = deployments;
  }

  async steps(requests: Requests, edited: ReadonlySet<StepId>): Promise<StepDiff[]> {
    const { pipeline } = present(this.deployments[0], "a pipeline");
    const own = [...pipeline.graph.values()].filter(({ isBorrowed }) => !isBorrowed);
    const needed = [...withInputs(pipeline, own, this.base.store.ledger)];
    for (const deployment of this.deployments) await this.copyLedger(deployment, needed);
    const diffs: [Step, Run, StepDiff][] = [];
    for (const step of own) {
      const request = requests.get(step.id.pipeline);
      // A step whose rows come out the same marks no reader, and that is where the work stops.
      // A view shows its inputs' new rows even if it is excluded.
      const isLeftOut = request === undefined || (request.excluded?.includes(step.name) && !isView(step));
      const isReached = !isLeftOut && (edited.has(step.id) || this.reopened.has(step.id));
      await transact(this.deploymentOf(step), (transaction, connection) =>
        this.takeTables(connection, transaction, step, isReached),
      );
      if (!isReached) continue;
      const run = await this.build(step, request);
      const { journal, snapshot, selection } = run;
      const unbuilt = selection
        .cellsOf(snapshot.planner(), step)
        .filter((cell) => cell.wasBuilt && !journal.outcomeOf(step, cell.index)).length;
      const error = journal.work.find(({ state }) => state === "failed")?.error ?? null;
      diffs.push([step, run, { ...(await compareWithBase(this.deploymentOf(step), this.base, step, unbuilt)), error }]);
    }
    // A check of a whole table may read a step that comes after its own.
    const steps: StepDiff[] = [];
    for (const [step, { snapshot, signal }, diff] of diffs) {
      if (diff.error === null) await makeTableChecks(snapshot, step, false, signal);
      steps.push({ ...diff, error: diff.error ?? failedCheckOf(snapshot.ledger, step) });
    }
    return steps;
  }

  private deploymentOf({ id }: Step): Deployment {
    return present(
      this.deployments.find(({ pipeline }) => pipeline.name === id.pipeline),
      "the step's pipeline",
    );
  }

  private copyLedger(deployment: Deployment, needed: readonly Step[]): Promise<void> {
    const { name } = deployment.pipeline;
    const { ledger } = this.base.store;
    return transact(deployment, async (transaction, connection) => {
      const known = needed.filter(({ id }) => id.pipeline === name && ledger.records.has(id));
      for (const { id } of known.filter(({ isBorrowed }) => isBorrowed))
        await borrow(connection, transaction, ledger, id);
      for (const { id } of known.filter(({ isBorrowed }) => !isBorrowed)) {
        const record = present(ledger.record(id), "the step's record");
        const { loose, compactedRanges } = ledger.entriesOf(id);
        // What is recorded for narrowing is not copied, so readers are redone whole.
        const shape = { ...record.shape, storedAs: undefined };
        transaction.setRecord(id, { ...record, shape, tracking: undefined, checking: undefined });
        for (const entry of loose.values()) transaction.put(id, entry);
        transaction.putCompacted(id, compactedRanges);
        // The writes to its inputs add to this.
        await this.copyTables(connection, transaction, id, ["due"]);
      }
      const readers = needed.filter(({ reads }) => reads.some(({ pipeline }) => pipeline === name));
      transaction.setNote(READERS, [...new Set(readers.map(({ id }) => id.pipeline))]);
    });
  }

  private async copyTables(
    connection: Connection,
    ledger: Ledger,
    id: StepId,
    roles: readonly (typeof ROLES)[number][],
  ): Promise<void> {
    const record = present(this.base.store.ledger.record(id), "the step's record");
    const from = designsOf(connection, id, { ...record, shape: { ...record.shape, isBorrowed: true } });
    const to = designsOf(connection, id, present(ledger.record(id), "the step's record"));
    const { qualify } = present(connection.base, "the environment's base");
    for (const role of roles) {
      const [source, target] = [from[role], to[role]];
      if (source === undefined || target === undefined) continue;
      await createTable(connection, target);
      await copyRows(connection, { ...source, table: qualify(source.table) }, target);
    }
  }

  /** Copies a step's tables if it is to be redone, and else has its readers read the base's. */
  private async takeTables(
    connection: Connection,
    transaction: Transaction,
    step: Step,
    isReached: boolean,
  ): Promise<void> {
    const [record, there] = [transaction.record(step.id), this.base.store.ledger.record(step.id)];
    if (record === undefined || there === undefined) return;
    if (!isReached) transaction.setRecord(step.id, { ...record, shape: { ...there.shape, isBorrowed: true } });
    else if (record.select === undefined)
      await this.copyTables(connection, transaction, step.id, ["main", "superseded", "rejects"]);
    else await standInForView(connection, transaction, step.id, there);
  }

  private async build(step: Step, request: RunSettings): Promise<Run> {
    const whole = this.deploymentOf(step);
    const deployment = { ...whole, pipeline: { ...whole.pipeline, steps: new Map([[step.name, step]]) } };
    const hadWork = this.base.store.ledger.hasWork(step.id);
    const settings = {
      ...request,
      applyChanges: true,
      sideEffects: false,
      refresh: false,
      leavesConsent: true,
      excluded: undefined,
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
}

/** A view of the base's view, with its columns. Its own step then makes it anew, or says why its SQL fails. */
async function standInForView(
  connection: Connection,
  transaction: Transaction,
  id: StepId,
  record: StepRecord,
): Promise<void> {
  const { main } = tablesOf(connection, id, { ...record.shape, isBorrowed: true });
  if ((await connection.catalog.readableColumns(main)).length === 0) return;
  const select = `select * from ${present(connection.base, "the environment's base").qualify(main)}`;
  await new TableStore(connection, transaction).putView(id, select);
}

/** What `--apply-changes` would do to each table. The warehouse is only read. */
export async function previewEdits(
  real: readonly Deployment[],
  base: Deployment,
  requests: Requests,
): Promise<DiffReport> {
  const { ledger } = base.store;
  const pipelines = real.map(({ pipeline }) => pipeline) as [Pipeline, ...Pipeline[]];
  const asked = pipelines.flatMap((pipeline) => stepsAsked(pipeline, requests));
  const seeds = await withEditedFiles(base);
  const reloaded = new Set([...(await reaskedIn(real)), ...seeds.keys()]);
  const isEdited = (step: Step): boolean =>
    ledger.hasWork(step.id) ? awaitsRebuild(step, ledger) || reloaded.has(step.id) : step.origin === undefined;
  const edited = new Set(asked.filter((step) => hasTable(step) && isEdited(step)).map(({ id }) => id));
  const inputs = [...withInputs(pipelines[0], asked)].filter(({ id }) => !asked.some((step) => step.id === id));
  const notes = [
    ...unjudgedOutside(asked, ledger),
    ...unjudgedTables(asked, ledger),
    ...asked.flatMap((step) => describeLeftOut(step, seeds.get(step.id) ?? [])),
    ...unselectedInputs(inputs.filter((step) => hasTable(step) && ledger.hasWork(step.id) && isEdited(step))),
  ];
  if (edited.size === 0) return { ok: true, steps: [], notes };
  const own = withReaders(pipelines[0], ({ id }) => edited.has(id) || !ledger.records.has(id), ledger);
  refuseTablesInPlace(pipelines[0], own);
  notes.push(...unjudgedSources(pipelines[0], asked, (id) => own.has(id)));
  const environment = base.warehouse.environment();
  try {
    const deployments = overlaid(pipelines, own).map((pipeline) => deploy(pipeline, environment, base.clock));
    const steps = await new Preview(base, deployments).steps(requests, edited);
    for (const { pipeline, store } of deployments)
      for (const step of pipeline.steps.values()) notes.push(...notesOnOtherBytes(step, store.ledger, ledger));
    if (steps.some(({ unbuilt }) => unbuilt > 0))
      notes.push(`What is not built was not judged, and nor were its readers. ${TRY_IT}`);
    return { ok: steps.every(({ error }) => error === null), steps, notes };
  } finally {
    await environment.close();
  }
}
