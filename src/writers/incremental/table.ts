// A table in plain SQL. It redoes the values that its inputs' changes have made due, and the whole when in doubt.

import { present } from "../../errors.ts";
import type { Built, Tracking } from "../../ledger/records.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import { nameList } from "../../sql/clauses.ts";
import { sameColumns } from "../../sql/columns.ts";
import { asOneInterval } from "../../tables/checksums.ts";
import { chooseKeys } from "../../tables/incremental/choice.ts";
import { dueIn, TURNED_OFF, type Whole, wholeBecauseOf } from "../../tables/incremental/due.ts";
import { type FlatSql, flatten } from "../../tables/incremental/flatten.ts";
import { Narrowing } from "../../tables/incremental/narrowing.ts";
import {
  analyseFlat,
  indexSites,
  keysIn,
  LARGE,
  putTracking,
  trackingOf,
  whyWhole,
} from "../../tables/incremental/tracking.ts";
import { Relations, sqlOf } from "../../tables/select/relations.ts";
import { selectRows } from "../../tables/select/rows.ts";
import { aligned, uncollatedList } from "../../tables/staged.ts";
import { storedOf } from "../../tables/stored.ts";
import type { TaskContext } from "../../tables/task-context.ts";
import { ALL_TIME, OPENING_MS } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { whileReading } from "../reading.ts";
import { writeRows } from "../rows.ts";
import type { Outcome, TableWriter } from "../writer.ts";
import { checkPatched } from "./checks.ts";
import { applyPatch, NarrowingFault, type Patch, tentatively } from "./patch.ts";

const [OLD, NEXT] = ["_daybook_old", "_daybook_next"];
/** A table that has grown this many times may show that another key is better. */
const GROWTH = 4;

/** The due rows as they are and as they should be, with their number, and what is due in words. */
type DuePatch = Patch & { readonly rows: number; readonly text: string };

type Written = Pick<Built, "rows" | "digest" | "warnings" | "redone">;

class TableWrite {
  private readonly task: TaskContext;
  private readonly connection: Connection;
  private readonly transaction: Transaction;
  private readonly built: Built | undefined;

  constructor(task: TaskContext, connection: Connection, transaction: Transaction) {
    this.task = task;
    this.connection = connection;
    this.transaction = transaction;
    this.built = transaction.entry(task.id, OPENING_MS)?.built;
  }

  /** `whole` is present if that is known to be due. */
  async outcome(whole: Whole | undefined): Promise<Outcome> {
    const { task, connection, transaction, built } = this;
    const flat = task.step.isIncremental ? flatten(connection, transaction, task, sqlOf(task.step)) : undefined;
    const [written, unmarked] = await whileReading(task, connection, transaction, [ALL_TIME], async (watched) => {
      const moved = [...watched].find(([name, print]) => built !== undefined && built.watched?.[name] !== print)?.[0];
      if (flat === undefined) return this.rebuild(wholeBecauseOf(task.step.engine ? undefined : TURNED_OFF));
      const due =
        whole ?? (moved ? wholeBecauseOf(`a change to ${moved.replaceAll('"', "")}`) : await this.redoDue(flat));
      return "rows" in due ? due : this.rebuild(due);
    });
    const isTracked = await this.track(flat, written.rows);
    const isAllDue = !isTracked || unmarked.isProvisional || unmarked.readsClock;
    return { ...written, ...unmarked, valuesDue: isAllDue ? undefined : 0 };
  }

  /** Writes nothing if the whole turns out to be due. */
  private async redoDue(flat: FlatSql): Promise<Whole | Written> {
    const { connection, transaction, task } = this;
    for (const statement of connection.dialect.favourIndexes(true)) await connection.run(statement);
    const found = await tentatively(task.signal, async () => {
      const due = await dueIn(connection, transaction, task, flat);
      return due instanceof Narrowing ? this.patchFor(due, flat) : due;
    });
    const result = "deletes" in found ? await this.patch(found) : found;
    for (const statement of connection.dialect.favourIndexes(false)) await connection.run(statement);
    return result;
  }

  private async patchFor(due: Narrowing, flat: FlatSql): Promise<Whole | DuePatch> {
    const { connection, transaction, task } = this;
    const { text } = due;
    if (due.isEmpty) return { old: "", next: "", deletes: [], rows: 0, text };
    const { tables, columns } = present(storedOf(connection, transaction, task.id), "the step's table");
    await this.index(flat, this.built?.rows ?? 0);
    const cases = due.casesOfResult(columns);
    const most = Math.max(LARGE.rows, Math.floor(connection.dialect.mostRedone * (this.built?.rows ?? 0)));
    const old = cases
      .map((where) => `select ${nameList(columns)} from ${tables.main} where ${where}`)
      .join(" union all ");
    if ((await connection.createTemp(OLD, `select * from (${old}) o limit ${most + 1}`)) > most)
      return { ...wholeBecauseOf(`how much has changed: ${text}`), isSweeping: true };
    const rows = await connection.createTemp(NEXT, await due.select(columns));
    if (!sameColumns(await connection.columnsOf(NEXT), columns)) return wholeBecauseOf("a change to its columns");
    const next = `(select ${uncollatedList(connection, columns)} from (${aligned(connection, { relation: asOneInterval(connection, NEXT), columns }, columns)}) n) a`;
    return { old: OLD, next, deletes: cases.map((where) => ({ where })), rows, text };
  }

  private async patch(patch: DuePatch): Promise<Written> {
    const { connection, transaction, task } = this;
    const { rows, digest } = present(this.built, "what the table was built from");
    const isEmpty = patch.deletes.length === 0;
    const total = isEmpty ? { rows, digest } : await applyPatch(connection, transaction, task, patch, { rows, digest });
    const warnings = await checkPatched(connection, transaction, task, isEmpty ? undefined : patch);
    return { ...total, warnings, redone: { rows: patch.rows, due: patch.text } };
  }

  private async rebuild({ text, isSweeping }: Whole): Promise<Written> {
    const { connection, transaction, task } = this;
    const { step, id } = task;
    const intervals = [ALL_TIME];
    const rows = await selectRows(connection, new Relations(connection, transaction, task), task, intervals);
    const { checksums } = await writeRows(connection, transaction, { step, id, intervals, rows, isSweeping });
    const total = checksums.get(OPENING_MS) ?? { rows: 0, digest: undefined };
    return {
      ...total,
      warnings: rows?.warnings.get(OPENING_MS),
      redone: text === undefined ? undefined : { rows: total.rows, due: text },
    };
  }

  /** Has its inputs' writes record their changes from now on. Says whether any is of use. */
  private async track(flat: FlatSql | undefined, rows: number): Promise<boolean> {
    const { connection, transaction, task } = this;
    const known = transaction.record(task.id)?.tracking;
    const isCurrent = flat !== undefined && known?.definition === task.step.definition && flat.basis in known.queries;
    const tracking =
      isCurrent && (!known.hasTable || rows <= GROWTH * (known.rows ?? 0))
        ? known
        : flat && (await this.analyse(flat, rows));
    await putTracking(connection, transaction, task.id, "tracking", tracking);
    if (flat !== undefined && tracking !== known) await this.index(flat, rows);
    return tracking?.hasTable === true;
  }

  private async analyse(flat: FlatSql, rows: number): Promise<Tracking | undefined> {
    const { connection, transaction, task } = this;
    const stored = storedOf(connection, transaction, task.id);
    if (stored === undefined || flat.sites.length === 0) return undefined;
    const analysed = await analyseFlat(connection, flat, stored.columns);
    const keys = await chooseKeys(connection, stored.tables.main, rows, keysIn(analysed));
    const why = (site: number): string | undefined => whyWhole(analysed, task.id, keys, site);
    return { ...trackingOf(task.step.definition, [{ flat, keys, why }]), rows, hasTable: keys.length > 0 || undefined };
  }

  private async index(flat: FlatSql, rows: number): Promise<void> {
    const { connection, transaction, task } = this;
    const keys = transaction.record(task.id)?.tracking?.queries[flat.basis]?.keys ?? [];
    const { tables, columns } = present(storedOf(connection, transaction, task.id), "the step's table");
    await indexSites(connection, transaction, task.id, { flat, keys });
    const own = rows < LARGE.rows ? [] : columns.filter(({ name }) => keys.some(({ column }) => column === name));
    for (const statement of own.flatMap((column) => connection.dialect.lookUpIndex(tables.main, [column])))
      await connection.run(statement);
  }
}

export const TABLE_WRITER: TableWriter = {
  async prepare(task, { connection, cells, isRetriedAlone }, commit): Promise<void> {
    const attempt = async (whole: Whole | undefined): Promise<void> => {
      await connection.setZone(task.step.grid.zone.name);
      await commit(async (transaction) => {
        const outcome = await new TableWrite(task, connection, transaction).outcome(whole);
        return (): Outcome => outcome;
      });
    };
    // What is redone though nothing has marked it was asked for, or goes by the clock.
    const isAsked = task.isForced || (cells[0]?.entry?.state === "done" && cells[0].entry.causes === undefined);
    await attempt(isAsked ? wholeBecauseOf(undefined) : undefined).catch((error: unknown) => {
      if (!(error instanceof NarrowingFault) || isRetriedAlone) throw error;
      task.output.log(`Its SQL failed on the due values alone: ${error.message}`);
      return attempt(wholeBecauseOf("a failure of its SQL on the due values alone"));
    });
  },
};
