import { refuseLoss } from "../../copies/loss.ts";
import type { LoadedFiles, StagedFiles } from "../../engines/staged-files.ts";
import type { Connection } from "../../engines/warehouse.ts";
import { failure, present } from "../../errors.ts";
import type { LedgerEdit } from "../../ledger/edit.ts";
import { type Cell, filesOf } from "../../plan/planner.ts";
import { hasLayouts, layoutOf } from "../../tables/layouts.ts";
import { checkNewRows } from "../../tables/select/checks.ts";
import { Relations } from "../../tables/select/relations.ts";
import { rowsToWrite } from "../../tables/staged.ts";
import { TableStore } from "../../tables/store.ts";
import { listSome } from "../../text.ts";
import { describeInterval } from "../../time/interval.ts";
import { commit, type Outcome } from "./commit.ts";
import type { Execution } from "./execution.ts";

function reportUndeclared(execution: Execution, edit: LedgerEdit, names: readonly string[]): string[] {
  const record = present(edit.record(execution.id), "the step's record");
  const known = record.undeclared ?? [];
  const fresh = names.filter((name) => !known.includes(name)).slice(0, Math.max(0, 500 - known.length));
  if (fresh.length > 0) edit.records.set(execution.id, { ...record, undeclared: [...known, ...fresh] });
  return fresh;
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
    staged && (await rowsToWrite(connection, step, staged, execution.store.ledger.records.get(id)?.columns ?? []));
  const hasRejects = staged !== undefined && cells.some((cell) => (loadedBy(cell)?.rejected ?? 0) > 0);
  const rejects = hasRejects ? await connection.fromFiles(staged.rejects, "_daybook_rejected") : undefined;
  let undeclared: string[] = [];
  await commit(execution, connection, cells, async (edit) => {
    if (rows !== undefined && "relation" in rows)
      await checkNewRows(connection, new Relations(connection, edit.ledger, execution), step, intervals, rows);
    const { checksums } = await new TableStore(connection, edit).replace({ step, id, intervals, rows, rejects });

    undeclared = reportUndeclared(execution, edit, staged?.undeclared ?? []);
    return (cell): Outcome | "given up" => {
      const loaded = loadedBy(cell);
      if (loaded === undefined) return "given up";
      return {
        rows: loaded.rows,
        rejected: loaded.rejected || undefined,
        digest: checksums.get(cell.interval.startMs)?.digest,
        files: loaded.files,
        layout: rows && hasLayouts(step) ? layoutOf(rows.columns) : undefined,
        sought: cell.input?.sought === loaded.files[0]?.name ? undefined : cell.input?.sought,
      };
    };
  });
  if (cells.some((cell) => loadedBy(cell)?.rows === 0 && loadedBy(cell)?.rejected !== 0))
    execution.note(`"${step.name}" rejected every row of an interval. The table ${step.name}_rejects has the reasons.`);
  for (const name of new Set(staged?.truncated))
    execution.note(`"${step.name}" drops the nanoseconds of "${name}", as a warehouse keeps microseconds.`);
  if (undeclared.length > 0)
    execution.note(`"${step.name}" leaves out what its \`columns\` do not declare: ${listSome(undeclared, 20)}.`);
}

/** A `saveAs` need not hold both bounds, so after a boundary has moved it can name the copy of another interval. */
function refuseOldCopy({ step, store: { ledger } }: Execution, cell: Cell): void {
  for (const old of step.origin !== undefined && cell.entry?.built === undefined
    ? ledger.entriesOf(step.id).values()
    : []) {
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
export function loadFiles(execution: Execution, cells: readonly Cell[]): Promise<void> {
  return execution.warehouse.use({ write: true, signal: execution.signal }, async (connection) => {
    if (execution.id.isRebuild) for (const cell of cells) refuseOldCopy(execution, cell);
    const inputs = cells
      .map((cell) => ({ interval: cell.interval, files: filesOf(cell) }))
      .filter(({ files }) => files.length > 0);
    if (inputs.length === 0) return store(execution, connection, cells, undefined);
    return connection.stageFiles(execution.step, inputs, execution.signal, (staged) =>
      store(execution, connection, cells, staged),
    );
  });
}
