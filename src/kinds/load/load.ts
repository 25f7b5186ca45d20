import { type LoadedFiles, type StagedFiles, withStagedFiles } from "../../engines/duckdb/reader/stage.ts";
import type { Connection } from "../../engines/warehouse.ts";
import { DaybookError, failure, present } from "../../errors.ts";
import type { LedgerEdit } from "../../ledger/edit.ts";
import type { Built } from "../../ledger/records.ts";
import { compareFiles, type FoundFile } from "../../plan/inputs.ts";
import type { Cell } from "../../plan/planner.ts";
import { isExtract, isWhole, type Step } from "../../project/step.ts";
import { type Column, columnNamed } from "../../sql/columns.ts";
import { placeColumns } from "../../tables/column-order.ts";
import { type StagedRows, type Write, writeRows } from "../../tables/write.ts";
import { listSome, plural } from "../../text.ts";
import { describeInterval } from "../../time/interval.ts";
import { commit, type Outcome } from "../execution/commit.ts";
import type { Execution, Perform } from "../execution/execution.ts";
import { checkNewRows } from "../select/checks.ts";
import { Relations } from "../select/relations.ts";

const LANDED = "_daybook_landed";

/** Loading would give up rows. `isAsItWas` says that nothing new came, so the interval is as good as before. */
class WouldLoseRows extends DaybookError {
  readonly isAsItWas: boolean;

  constructor(step: Step, built: Built, reason: string, isAsItWas: boolean) {
    super({
      code: "would_lose_rows",
      message: `It has ${plural(built.rows, "row")}, and ${reason}, so they were left as they are.`,
      hint: `Put the input back${isExtract(step) ? ", ask the origin again with --refetch" : ""}, or pass --allow-loss to give the rows up.`,
    });
    this.isAsItWas = isAsItWas;
  }
}

export function refuseLoss(step: Step, built: Built | undefined, now: LoadedFiles | undefined): void {
  if (built === undefined || built.rows === 0) return;
  const { added, changed, gone } = compareFiles(built.files ?? [], now?.files ?? []);
  if (gone.length > 0) {
    throw new WouldLoseRows(
      step,
      built,
      `${listSome(gone, 3)} ${gone.length === 1 ? "is" : "are"} gone from its input`,
      added.length + changed.length === 0,
    );
  }
  if (now?.rows === 0) throw new WouldLoseRows(step, built, "would now load none", false);
}

function reportUndeclared(execution: Execution, edit: LedgerEdit, names: readonly string[]): string[] {
  const record = present(edit.record(execution.id), "the step's record");
  const known = record.undeclared ?? [];
  const fresh = names.filter((name) => !known.includes(name)).slice(0, Math.max(0, 500 - known.length));
  if (fresh.length > 0) edit.records.set(execution.id, { ...record, undeclared: [...known, ...fresh] });
  return fresh;
}

function storedColumns({ dialect }: Connection, staged: StagedFiles): Column[] {
  return staged.columns.map(({ name, type }) => ({ name, type: dialect.storedType(type) }));
}

/** Makes staged rows readable in the warehouse. */
export async function bringRows(connection: Connection, staged: StagedFiles, select: string): Promise<StagedRows> {
  return {
    relation: await (await connection.fromFiles(select, LANDED)).relation(),
    columns: storedColumns(connection, staged),
  };
}

/** Rows that nothing needs to look at first go straight into their table, which halves the work in PostgreSQL. */
async function rowsFor(
  connection: Connection,
  step: Step,
  staged: StagedFiles,
  table: readonly Column[],
): Promise<Write["rows"]> {
  const columns = storedColumns(connection, staged);
  const isSpeltAlike = columns.every(({ name }) => (columnNamed(table, name)?.name ?? name) === name);
  if (step.templates.checks.size > 0 || isWhole(step) || !isSpeltAlike)
    return bringRows(connection, staged, staged.rows);
  return { transfer: await connection.fromFiles(staged.rows, LANDED), columns };
}

async function store(
  execution: Execution,
  connection: Connection,
  cells: readonly Cell[],
  staged: StagedFiles | undefined,
): Promise<void> {
  const { step, id } = execution;
  const loadedBy = (cell: Cell): LoadedFiles | undefined => staged?.loaded.get(cell.interval.startMs);
  if (!execution.allowLoss) for (const cell of cells) refuseLoss(step, cell.entry?.built, loadedBy(cell));
  const intervals = cells.map((cell) => cell.interval);
  const rows =
    staged && (await rowsFor(connection, step, staged, execution.store.ledger.records.get(id)?.columns ?? []));
  const hasRejects = staged !== undefined && cells.some((cell) => (loadedBy(cell)?.rejected ?? 0) > 0);
  const rejects = hasRejects ? await connection.fromFiles(staged.rejects, "_daybook_rejected") : undefined;
  let undeclared: string[] = [];
  await commit(execution, connection, cells, async (edit) => {
    if (rows !== undefined && "relation" in rows)
      await checkNewRows(connection, new Relations(connection, edit.ledger, execution), step, intervals, rows);
    const sums = await writeRows(connection, edit, { step, id, intervals, rows, rejects });
    if (staged !== undefined) placeColumns(edit, id, staged.places);
    undeclared = reportUndeclared(execution, edit, staged?.undeclared ?? []);
    return (cell): Outcome | "given up" => {
      const loaded = loadedBy(cell);
      if (loaded === undefined) return "given up";
      return {
        rows: loaded.rows,
        rejected: loaded.rejected || undefined,
        digest: sums.get(cell.interval.startMs)?.digest,
        files: loaded.files,
        sought: cell.input?.sought === loaded.files[0]?.name ? undefined : cell.input?.sought,
      };
    };
  });
  if (cells.some((cell) => loadedBy(cell)?.rows === 0 && loadedBy(cell)?.rejected !== 0))
    execution.note(`"${step.name}" rejected every row of an interval. The table ${step.name}_rejects has the reasons.`);
  if (undeclared.length > 0)
    execution.note(`"${step.name}" leaves out what its \`columns\` do not declare: ${listSome(undeclared, 20)}.`);
}

export function filesOf(cell: Cell): readonly FoundFile[] {
  return cell.input?.files ?? [];
}

/** A `saveAs` need not hold both bounds, so after a boundary has moved it can name the copy of another interval. */
function refuseOldCopy({ step, store: { ledger } }: Execution, cell: Cell): void {
  for (const old of isExtract(step) && cell.entry?.built === undefined ? ledger.entriesOf(step.id).values() : []) {
    const [copy] = old.built?.files ?? [];
    if (
      copy === undefined ||
      step.grid.has(old) ||
      !filesOf(cell).some(({ name, stamp }) => name === copy.name && stamp === copy.stamp)
    )
      continue;
    throw failure(
      "old_copy",
      `${copy.name} was saved for ${describeInterval(old)}, which is not this interval.`,
      "Give `saveAs` a new place, or pass --refetch to replace the copy.",
    );
  }
}

/** Loads the intervals' files: those of `files` and `table({ path })`, and the saved copies of the other sources. */
export const loadFiles: Perform = (execution, cells) =>
  execution.warehouse.use({ write: true, signal: execution.signal }, async (connection) => {
    if (execution.id.isRebuild) for (const cell of cells) refuseOldCopy(execution, cell);
    const deliveries = cells
      .map((cell) => ({ interval: cell.interval, files: filesOf(cell) }))
      .filter(({ files }) => files.length > 0);
    if (deliveries.length === 0) return store(execution, connection, cells, undefined);
    return withStagedFiles(await connection.files(), execution.step, deliveries, execution.signal, (staged) =>
      store(execution, connection, cells, staged),
    );
  });
