import { chunks } from "../../collections.ts";
import { codeOf, FatalError } from "../../errors.ts";
import { isWhole, type Step } from "../../pipeline/model.ts";
import { INTERVAL_COLUMN } from "../../pipeline/sql-text.ts";
import { compareFiles } from "../../plan/inputs.ts";
import type { Cell } from "../../plan/survey.ts";
import { withStagedFiles } from "../../read/stage.ts";
import { explainUncountable } from "../../run/accounts.ts";
import { batchesOf } from "../../run/batches.ts";
import { damageTo } from "../../run/inspect.ts";
import type { Outlook } from "../../run/outlook.ts";
import { type Place, placeOf } from "../../run/reports.ts";
import { notesOnRowsAhead } from "../../run/rows-ahead.ts";
import { bringRows, filesOf } from "../../steps/files.ts";
import { type Stored, storedOf } from "../../steps/relations.ts";
import { listSome } from "../../text.ts";
import { nameOf } from "../../time/format.ts";
import { ALL_TIME, type Interval, startsInside } from "../../time/interval.ts";
import { checksums } from "../../warehouse/checksums.ts";
import { asFatal, describeFault } from "../../warehouse/faults.ts";
import { inWindow } from "../../warehouse/sql.ts";
import type { Connection } from "../../warehouse/warehouse.ts";
import { KeyAudit } from "./keys.ts";
import { measureLateness } from "./lateness.ts";
import { type AuditedStep, type AuditReport, isSound, type Problem } from "./report.ts";
import { RowAudit } from "./rows.ts";

class Audit {
  private readonly connection: Connection;
  private readonly outlook: Outlook;
  private readonly range: Interval;
  private readonly signal: AbortSignal | undefined;
  private readonly damaged = new Set<string>();
  private readonly steps: AuditedStep[] = [];
  private readonly problems: Problem[] = [];
  private readonly missing: Place[] = [];

  constructor(connection: Connection, outlook: Outlook, range: Interval, signal: AbortSignal | undefined) {
    this.connection = connection;
    this.outlook = outlook;
    this.range = range;
    this.signal = signal;
  }

  async report(): Promise<AuditReport> {
    const { connection, outlook, range, steps, problems, missing } = this;
    const all = [...outlook.pipeline.steps.values()];
    await outlook.engine.store.refresh(connection);
    await this.checkTables(all);
    for (const step of all)
      if (step.reading !== undefined)
        await this.auditSource(
          step,
          all.filter((model) => model.accountsFor?.step === step.name),
        );
    const lateness = await measureLateness(connection, outlook, range, this.storedOf);
    const notes = await notesOnRowsAhead(connection, outlook, (name) => !this.damaged.has(name));
    return {
      ok: steps.every(isSound) && problems.length + missing.length === 0,
      steps,
      missing,
      problems,
      lateness,
      notes,
    };
  }

  private readonly storedOf = (name: string): Stored | undefined =>
    this.damaged.has(name) ? undefined : storedOf(this.connection, this.outlook.pipeline, this.outlook.ledger, name);

  private problem(step: Step, message: string): void {
    this.problems.push({ pipeline: this.outlook.pipeline.name, step: step.name, message });
  }

  /** A fault of one step's is a finding. Any other ends the audit. */
  private findingOf(error: unknown): string {
    if (asFatal(error) instanceof FatalError || this.signal?.aborted || codeOf(error) === "columns_needed") throw error;
    return describeFault(error);
  }

  /** Compares every table with the checksums that were taken when its rows were written. */
  private async checkTables(steps: readonly Step[]): Promise<void> {
    const { connection, range } = this;
    const { pipeline, ledger } = this.outlook;
    const catalog = await connection.catalog();
    for (const step of steps) {
      const record = ledger.records.get(step.name);
      const fix = `Rebuild it with \`daybook run --rebuild ${step.name}\`.`;
      const damage = record && damageTo(connection, catalog, pipeline, step.name, record);
      if (damage !== undefined) {
        this.damaged.add(step.name);
        this.problem(step, `It is not as Daybook left it: ${damage}. ${fix}`);
      }
      const stored = this.storedOf(step.name);
      if (record === undefined || stored === undefined || step.isHighWaterMark) continue;
      const sums = await checksums(
        connection,
        stored.tables,
        record,
        inWindow(connection.dialect, INTERVAL_COLUMN, range),
      );
      const edited = [...ledger.entriesOf(step.name).values()].filter((entry) => {
        const now = sums.get(entry.startMs);
        const isCounted = sums.delete(entry.startMs) || startsInside(entry, range) || record.shape.holds === "whole";
        const isComparable = entry.built?.digest?.startsWith(`${connection.dialect.digestKind}:`) === true;
        return (
          isCounted &&
          ((entry.built?.rows ?? 0) !== (now?.rows ?? 0) || (isComparable && entry.built?.digest !== now?.digest))
        );
      });
      const names = [
        ...edited.sort((a, b) => a.startMs - b.startMs).map((entry) => nameOf(entry, step.grid.zone)),
        ...(sums.size > 0 ? ["intervals that never ran"] : []),
      ];
      if (names.length > 0) this.problem(step, `Its rows were changed by hand, in: ${listSome(names)}. ${fix}`);
    }
  }

  private async auditSource(source: Step, models: readonly Step[]): Promise<void> {
    const { connection, outlook, range } = this;
    const survey = outlook.survey();
    const landed = this.storedOf(source.name);
    const isInRange = (cell: Cell): boolean => isWhole(source) || startsInside(cell.interval, range);
    // A key counts where it first arrived, so a model's audit reads everything before the range too.
    const cells = survey
      .cellsOf(source, { ...ALL_TIME, endMs: range.endMs })
      .filter((cell) => models.length > 0 || isInRange(cell));
    this.missing.push(
      ...cells
        .filter((cell) => isInRange(cell) && cell.state === "missing")
        .map((cell) => placeOf(outlook.pipeline.name, cell)),
    );
    const rows = new RowAudit(connection, source, landed);
    const keys = new Map(
      models.map((model, at) => [
        model,
        new KeyAudit(
          connection,
          { model, stored: this.storedOf(model.name), dueUntilMs: model.grid.at(survey.dueCount(model)).startMs },
          at,
        ),
      ]),
    );
    const forEachModel = async (action: (audit: KeyAudit) => Promise<unknown>): Promise<void> => {
      for (const [model, audit] of keys) {
        await action(audit).catch((error: unknown) => {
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
    const read = async (batch: readonly Cell[]): Promise<void> => {
      const deliveries = batch.map((cell) => ({ interval: cell.interval, files: filesOf(cell) }));
      try {
        await withStagedFiles(await connection.files(), source, deliveries, this.signal, async (staged) => {
          const fresh = await bringRows(connection, staged, staged.rowsWithFile);
          await rows.compare(batch.filter(isInRange), fresh, staged.tallies);
          await forEachModel((audit) => audit.add(fresh));
        });
      } catch (error) {
        const finding = this.findingOf(error);
        if (batch.length > 1) for (const part of chunks(batch, Math.ceil(batch.length / 4))) await read(part);
        else
          for (const cell of batch)
            if (unverifiable.add(cell) && isInRange(cell))
              this.problem(source, `${nameOf(cell.interval, source.grid.zone)} cannot be read: ${finding}`);
      }
    };
    const readable = cells.filter((cell) => filesOf(cell).length > 0 && !unverifiable.has(cell));
    for (const batch of batchesOf(outlook, source, readable)) await read(batch);
    for (const cell of unverifiable) if (isInRange(cell)) rows.cannotVerify(cell);
    if (landed !== undefined && unverifiable.size > 0)
      await forEachModel((audit) =>
        audit.addUnverifiable(
          landed,
          [...unverifiable].map((cell) => cell.interval),
        ),
      );

    this.steps.push(rows.result(outlook.pipeline.name, range));
    await forEachModel(async (audit) =>
      this.steps.push(await audit.result(outlook.pipeline.name, source, landed, range)),
    );
    await forEachModel((audit) => audit.end());
  }
}

/** Reads the inputs afresh, trusting neither the ledger nor the landed tables, and counts what arrived against what loaded. */
export async function audit(outlook: Outlook, range: Interval, signal?: AbortSignal): Promise<AuditReport> {
  await outlook.refresh();
  await outlook.listAll({ ...ALL_TIME, endMs: range.endMs });
  return outlook.engine.warehouse.use({ write: false, signal }, (connection) =>
    new Audit(connection, outlook, range, signal).report(),
  );
}
