import { type AuditedStep, isSound } from "../../accounts/counts.ts";
import { KeyAudit } from "../../accounts/key-audit.ts";
import { explainUncountable, latestDumpMs } from "../../accounts/keys.ts";
import { measureLateness } from "../../accounts/lateness.ts";
import { RowAudit } from "../../accounts/row-audit.ts";
import { notesOnRowsAhead } from "../../accounts/rows-ahead.ts";
import { chunks, groupBy } from "../../collections.ts";
import { batchesOf } from "../../engine/execute/batches.ts";
import { type Place, placeOf } from "../../engine/report/reports.ts";
import type { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { codeOf, FatalError } from "../../errors.ts";
import { asFatal, describeFault } from "../../faults.ts";
import type { StepId } from "../../ledger/step-id.ts";
import { erasing } from "../../lifecycle/erased-list.ts";
import { compareFiles } from "../../plan/inputs.ts";
import { type Cell, filesOf } from "../../plan/planner.ts";
import { isWhole, type Step } from "../../project/step.ts";
import { stageInput } from "../../sources/source.ts";
import { describeCopies } from "../../sources/twins.ts";
import { spansOf } from "../../sql/clauses.ts";
import { damageTo, intervalsEditedByHand } from "../../tables/damage.ts";
import { bringRows } from "../../tables/staged.ts";
import { type StoredTable, storedOf } from "../../tables/stored.ts";
import { listSome, plural } from "../../text.ts";
import { nameOf } from "../../time/format.ts";
import { ALL_TIME, type Interval, startsInside } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { auditExport } from "./exports.ts";
import { auditRecords } from "./records.ts";
import type { AuditReport, Problem } from "./report.ts";
import { countSwallowed } from "./swallowed.ts";

class Audit {
  private readonly connection: Connection;
  private readonly snapshot: LiveSnapshot;
  private readonly range: Interval;
  private readonly signal: AbortSignal | undefined;
  private readonly damaged = new Set<string>();
  private readonly steps: AuditedStep[] = [];
  private readonly problems: Problem[] = [];
  private readonly missing: Place[] = [];

  constructor(connection: Connection, snapshot: LiveSnapshot, range: Interval, signal: AbortSignal | undefined) {
    this.connection = connection;
    this.snapshot = snapshot;
    this.range = range;
    this.signal = signal;
  }

  async report(): Promise<Omit<AuditReport, "unclaimed">> {
    const { connection, snapshot, range, steps, problems, missing } = this;
    const all = [...snapshot.pipeline.steps.values()];
    await snapshot.deployment.store.refresh(connection);
    await this.checkTables(all);
    for (const step of all)
      if (step.reading !== undefined && snapshot.ledger.record(step.id)?.shape.table === undefined)
        await this.auditSource(
          step,
          all.filter((model) => model.accountsFor?.step === step.name),
        );
    const lateness = await measureLateness(connection, snapshot, range, this.storedOf);
    const notes = await notesOnRowsAhead(connection, snapshot, (id) => !this.damaged.has(id.name));
    notes.push(...all.flatMap((step) => describeCopies(snapshot.ledger, step)));
    for (const step of all.filter(({ output }) => output === "file")) {
      const { changed, deleted } = await auditExport(snapshot.ledger, step, range, this.signal);
      if (changed !== undefined) this.problem(step, changed);
      // Whoever reads an export may well take it away.
      if (deleted !== undefined) notes.push(deleted);
    }
    const records = await auditRecords(connection, snapshot, range, (step) => !this.damaged.has(step.name));
    notes.push(...records.notes);
    problems.push(...records.problems);
    return {
      ok: steps.every(isSound) && problems.length + missing.length === 0,
      steps,
      missing,
      problems,
      lateness,
      notes,
    };
  }

  private readonly storedOf = (id: StepId): StoredTable | undefined =>
    this.damaged.has(id.name) ? undefined : storedOf(this.connection, this.snapshot.ledger, id);

  private problem(step: Step, message: string): void {
    this.problems.push({ pipeline: this.snapshot.pipeline.name, step: step.name, message });
  }

  /** A fault of one step's is a finding. Any other ends the audit. */
  private findingOf(error: unknown): string {
    if (asFatal(error) instanceof FatalError || this.signal?.aborted || codeOf(error) === "columns_needed") throw error;
    return describeFault(error);
  }

  /** Compares every table with the checksums that were taken when its rows were written. */
  private async checkTables(steps: readonly Step[]): Promise<void> {
    const { connection, range } = this;
    const { ledger } = this.snapshot;
    const catalog = await connection.catalog.tables();
    for (const step of steps) {
      const record = ledger.records.get(step.id);
      const fix = `Rebuild it with \`daybook run --rebuild ${step.name}\`.`;
      const damage = record && (await damageTo(connection, catalog, step.id, record));
      if (damage !== undefined) {
        this.damaged.add(step.name);
        this.problem(step, `It is not as Daybook left it: ${damage}. ${fix}`);
      }
      const names = damage === undefined ? await intervalsEditedByHand(connection, ledger, step, range) : [];
      if (names.length > 0) this.problem(step, `Its rows were changed by hand, in: ${listSome(names)}. ${fix}`);
    }
  }

  /** Its bytes can still be counted, which shows the rows that a reader once passed over. */
  private async unreadable(source: Step, cell: Cell, finding: string, rows: RowAudit): Promise<void> {
    const arrived = await countSwallowed(source, filesOf(cell), this.signal);
    const lost = arrived === undefined ? 0 : rows.compareCounts(cell, arrived);
    const loss =
      lost === 0
        ? ""
        : ` Its bytes hold ${plural(lost, "more row")} than the table does. Once the file is fixed, \`daybook run\` loads them.`;
    this.problem(source, `${nameOf(cell.interval, source.grid.zone)} cannot be read: ${finding}${loss}`);
  }

  private async auditSource(source: Step, models: readonly Step[]): Promise<void> {
    const { connection, snapshot, range } = this;
    const planner = snapshot.planner();
    const landed = this.storedOf(source.id);
    const isInRange = (cell: Cell): boolean => isWhole(source) || startsInside(cell.interval, range);
    // A key counts where it first arrived, so a model's audit reads everything before the range too.
    const cells = planner
      .cellsOf(source, { ...ALL_TIME, endMs: range.endMs })
      .filter((cell) => models.length > 0 || isInRange(cell));
    this.missing.push(
      ...cells.filter((cell) => isInRange(cell) && cell.state === "missing").map((cell) => placeOf(cell)),
    );
    const rows = new RowAudit(connection, source, landed);
    const keys = new Map(
      models.map((model, at) => [
        model,
        new KeyAudit(
          connection,
          {
            model,
            latestDumpMs: latestDumpMs(snapshot.ledger, model),
            stored: this.storedOf(model.id),
            closed: spansOf([
              ...(snapshot.ledger.record(model.id)?.expiry?.spans ?? []),
              ...Object.values(snapshot.fates.get(model.id)?.seals ?? {}),
            ]),
            dueUntilMs: model.grid.at(planner.dueCount(model)).startMs,
          },
          at,
        ),
      ]),
    );
    const forEachModel = async (action: (audit: KeyAudit, model: Step) => Promise<unknown>): Promise<void> => {
      for (const [model, audit] of keys) {
        await action(audit, model).catch((error: unknown) => {
          this.problem(model, explainUncountable(this.findingOf(error)));
          keys.delete(model);
        });
      }
    };
    await rows.begin();
    await forEachModel((audit) => audit.begin());

    const unverifiable = new Set(
      cells.filter((cell) => compareFiles(cell.entry?.built?.files ?? [], filesOf(cell)).gone.length > 0),
    );
    const read = async (by: Step, batch: readonly Cell[]): Promise<void> => {
      const inputs = batch.map((cell) => ({ interval: cell.interval, files: filesOf(cell) }));
      try {
        await stageInput(connection.files, await erasing(by), inputs, this.signal, async (staged) => {
          if (staged.columns.length === 0) return;
          const fresh = await bringRows(connection, staged, staged.rowsWithFile);
          await rows.compare(batch.filter(isInRange), fresh, staged.loaded, unverifiable);
          await forEachModel((audit) => audit.add(fresh));
        });
      } catch (error) {
        const finding = this.findingOf(error);
        if (batch.length > 1) for (const part of chunks(batch, Math.ceil(batch.length / 4))) await read(by, part);
        else
          for (const cell of batch)
            if (unverifiable.add(cell) && isInRange(cell)) await this.unreadable(source, cell, finding, rows);
      }
    };
    const readable = cells.filter((cell) => filesOf(cell).length > 0);
    const { definitionAt } = snapshot.finder.lookAt(source);
    for (const [by, own] of groupBy(readable, ({ interval }) => definitionAt(interval)))
      for (const batch of batchesOf(snapshot, source, own)) await read(by, batch);
    for (const cell of unverifiable) if (isInRange(cell)) rows.cannotVerify(cell);
    if (landed !== undefined && unverifiable.size > 0)
      await forEachModel((audit) =>
        audit.addUnverifiable(
          landed,
          [...unverifiable].map((cell) => cell.interval),
        ),
      );

    await forEachModel((audit, model) => audit.addSealed(Object.values(snapshot.fates.get(model.id)?.seals ?? {})));
    this.steps.push(await rows.result(snapshot.pipeline.name, range));
    await forEachModel(async (audit) =>
      this.steps.push(await audit.result(snapshot.pipeline.name, source, landed, range)),
    );
    await forEachModel((audit) => audit.end());
  }
}

/** Reads the inputs afresh, trusting neither the ledger nor the landed tables, and counts what arrived against what loaded. */
export async function audit(
  snapshot: LiveSnapshot,
  range: Interval,
  signal?: AbortSignal,
): Promise<Omit<AuditReport, "unclaimed">> {
  await snapshot.refresh();
  await snapshot.finder.listAll({ ...ALL_TIME, endMs: range.endMs });
  return snapshot.deployment.warehouse.use({ write: false, signal }, (connection) =>
    new Audit(connection, snapshot, range, signal).report(),
  );
}
