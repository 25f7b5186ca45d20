import { present, refusal } from "../errors.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Entry, StepRecord } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import { shapeOf } from "../plan/edits.ts";
import { ownsTable, type Step } from "../project/step.ts";
import { inWindow } from "../sql/clauses.ts";
import { columnConflict, columnNamed } from "../sql/columns.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import { nameOf } from "../time/format.ts";
import { ALL_TIME, type Interval, startsInside } from "../time/interval.ts";
import type { Connection, TableList } from "../warehouses/warehouse.ts";
import { checksumsAsRecorded } from "./checksums.ts";
import { designsOf } from "./ddl.ts";
import { catalogName, tablesOf } from "./names.ts";

/** Daybook never writes to a table that it did not create for that step. */
export function refuseForeignTables(connection: Connection, catalog: TableList, ledger: Ledger, step: Step): void {
  if (!ownsTable(step)) return;
  const own = new Set<string>();
  const record = ledger.records.get(step.id);
  const stored = record && tablesOf(connection, step.id, record.shape);
  if (stored && record.columns && record.shape.table === undefined) own.add(catalogName(stored.main));
  if (stored && record.hasRejects) own.add(catalogName(stored.rejects));
  const tables = tablesOf(connection, step.id, shapeOf(step));
  for (const name of [tables.main, ...(step.reading?.rejects ? [tables.rejects] : [])].map(catalogName)) {
    if (!catalog.has(name) || own.has(name)) continue;
    throw refusal(
      "foreign_table",
      `The table ${name} exists, and was not made by the step "${step.name}" of "${step.pipeline.name}", so Daybook will not write to it.`,
      "Rename the step, or give the pipeline a `schema` or a --warehouse of its own. If you have changed the pipeline's `name`, change it back: the ledger knows it by that.",
    );
  }
}

/** What was done to a step's tables by hand, as far as their columns show. */
export async function damageTo(
  connection: Connection,
  catalog: TableList,
  id: StepId,
  record: StepRecord,
): Promise<string | undefined> {
  if (record.columns === undefined || record.shape.table !== undefined) return undefined;
  const { main, superseded, rejects } = tablesOf(connection, id, record.shape);
  const { due, tracking, checking } = designsOf(connection, id, record);
  if (record.hasRejects && !catalog.has(catalogName(rejects))) return "its table of rejects was dropped by hand";
  if ([due, tracking, checking].some((design) => design && !catalog.has(catalogName(design.table))))
    return "its table of due values was dropped by hand";
  for (const table of [main, superseded]) {
    if (table === undefined) continue;
    const columns = catalog.get(catalogName(table));
    if (columns === undefined) return "its table was dropped by hand";
    // A view's columns follow those of what it reads.
    if (record.shape.holds === "view")
      return (await connection.catalog.isOwnView(table)) ? undefined : "its view was replaced by hand";
    const change =
      columnConflict(record.columns, columns) ??
      columnConflict(
        columns.filter(({ name }) => columnNamed(record.columns ?? [], name)),
        record.columns,
      );
    if (change !== undefined) return `${change} by hand`;
  }
  return undefined;
}

export const EMPTIED = "its table was emptied by hand";

/** The steps whose tables have none of the rows that the ledger gives them. The ledger must be no older than the tables. */
export async function emptiedAmong(
  connection: Connection,
  catalog: TableList,
  ledger: Ledger,
  steps: readonly Step[],
): Promise<Set<Step>> {
  const filled = new Map<string, [Step, StepRecord]>();
  for (const step of steps) {
    const record = ledger.records.get(step.id);
    if (record?.columns === undefined || record.shape.table !== undefined || record.shape.holds === "view") continue;
    const { main } = tablesOf(connection, step.id, record.shape);
    if (!step.isBorrowed && !step.isHighWaterMark && ledger.rowsOf(step.id) > 0 && catalog.has(catalogName(main)))
      filled.set(main, [step, record]);
  }
  const emptied = new Set<Step>();
  for (const table of filled.size === 0 ? [] : await connection.catalog.emptyAmong([...filled.keys()])) {
    const [step, record] = present(filled.get(table), "the table's step");
    if ((await damageTo(connection, catalog, step.id, record)) !== undefined) continue;
    // Its inputs may have deleted every key.
    const isKeyed = record.shape.key !== "";
    if (!isKeyed || (await intervalsEditedByHand(connection, ledger, step, ALL_TIME)).length > 0) emptied.add(step);
  }
  return emptied;
}

/** Compares a table with the checksums that were taken when its rows were written. The connection must be in its step's zone. */
export async function editedEntries(
  connection: Connection,
  ledger: Ledger,
  id: StepId,
  range: Interval,
): Promise<{ edited: Entry[]; hasStrays: boolean }> {
  const record = present(ledger.record(id), "the step's record");
  const entries = ledger.entriesOf(id).values();
  const where = inWindow(connection.dialect, INTERVAL_COLUMN, range);
  const sums = await checksumsAsRecorded(connection, tablesOf(connection, id, record.shape), record, where, entries);
  const edited = entries.filter((entry) => {
    const now = sums.get(entry.startMs);
    const isCounted = sums.delete(entry.startMs) || startsInside(entry, range) || record.shape.holds === "whole";
    const isComparable = now?.digest !== undefined;
    return (
      isCounted &&
      ((entry.built?.rows ?? 0) !== (now?.rows ?? 0) || (isComparable && entry.built?.digest !== now?.digest))
    );
  });
  return { edited: edited.sort((a, b) => a.startMs - b.startMs), hasStrays: sums.size > 0 };
}

/** Names the intervals of a step whose rows are not those that it wrote, or for a view those that its SQL gives. */
export async function intervalsEditedByHand(
  connection: Connection,
  ledger: Ledger,
  step: Step,
  range: Interval,
): Promise<string[]> {
  const record = ledger.records.get(step.id);
  if (record?.columns === undefined || record.shape.table !== undefined || step.isHighWaterMark) return [];
  await connection.setZone(step.grid.zone.name);
  if (record.select !== undefined) {
    const { main } = tablesOf(connection, step.id, record.shape);
    return (await connection.catalog.viewIs(main, record.select)) ? [] : ["the view's definition"];
  }
  const { edited, hasStrays } = await editedEntries(connection, ledger, step.id, range);
  return [...edited.map((entry) => nameOf(entry, step.grid.zone)), ...(hasStrays ? ["intervals that never ran"] : [])];
}
