import { commit, type Outcome } from "../engine/commit/results.ts";
import { DaybookError, failure, present, TransientError } from "../errors.ts";
import { stageFiles } from "../ingest/stage.ts";
import type { LoadedFiles, StagedFiles } from "../ingest/staged-files.ts";
import type { Transaction } from "../ledger/transaction.ts";
import { type Cell, filesOf } from "../plan/planner.ts";
import { refuseResent, refuseReusedNames } from "../sources/arrivals/repeats.ts";
import { refuseGoneArrivals, refuseLoss } from "../sources/loss.ts";
import { hasLayouts, layoutOf, NO_LAYOUT } from "../tables/layouts.ts";
import { checkNewRows } from "../tables/select/checks.ts";
import { Relations } from "../tables/select/relations.ts";
import { rowsToWrite } from "../tables/staged.ts";
import { TableStore } from "../tables/store.ts";
import type { Execution } from "../tables/task-context.ts";
import { listSome } from "../text.ts";
import { describeInterval } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";

/** Those of `names` that the step has not told of before. They are recorded as told. */
function untold(
  { id }: Execution,
  transaction: Transaction,
  list: "undeclared" | "remarked",
  names: readonly string[],
): string[] {
  const record = present(transaction.record(id), "the step's record");
  const known = record[list] ?? [];
  const fresh = names.filter((name) => !known.includes(name)).slice(0, Math.max(0, 500 - known.length));
  if (fresh.length > 0) transaction.setRecord(id, { ...record, [list]: [...known, ...fresh] });
  return fresh;
}

function warningsOf(execution: Execution, transaction: Transaction, staged: StagedFiles): string[] {
  const { name } = execution.step;
  const once = staged.remarks.map(({ topic }) => topic);
  const fresh = untold(execution, transaction, "remarked", once);
  const undeclared = untold(execution, transaction, "undeclared", staged.undeclared);
  const isAllRejected = [...staged.loaded.values()].some(({ rows, rejected }) => rows === 0 && rejected > 0);
  return [
    ...(isAllRejected
      ? [`"${name}" rejected every row of an interval. The table ${name}_rejects has the reasons.`]
      : []),
    ...staged.remarks.filter(({ topic }) => fresh.includes(topic)).map(({ text }) => `"${name}": ${text}`),
    ...(undeclared.length > 0
      ? [`"${name}" leaves out what its \`columns\` do not declare: ${listSome(undeclared, 20)}.`]
      : []),
  ];
}

/** What an interval that needs no file comes to when it has none. */
const NO_FILES: LoadedFiles = { rows: 0, rejected: 0, files: [], isBare: true };

async function store(
  execution: Execution,
  connection: Connection,
  cells: readonly Cell[],
  staged: StagedFiles | undefined,
): Promise<void> {
  const { step, id } = execution;
  const loadedBy = (cell: Cell): LoadedFiles | undefined =>
    staged?.loaded.get(cell.interval.startMs) ?? (cell.input?.isOptional ? NO_FILES : undefined);
  for (const cell of cells) {
    if (step.byArrival)
      refuseReusedNames(step, execution.store.ledger.entry(id.live, cell.interval.startMs), loadedBy(cell));
    if (execution.allowLoss) continue;
    refuseLoss(step, cell.entry?.built, loadedBy(cell));
    refuseGoneArrivals(cell.input);
  }
  const intervals = cells.map((cell) => cell.interval);
  const filled = cells.filter((cell) => loadedBy(cell)?.isBare === false).map((cell) => cell.interval);
  const table = execution.store.ledger.records.get(id)?.columns ?? [];
  const rows =
    staged !== undefined && filled.length > 0 ? await rowsToWrite(connection, step, staged, table) : undefined;
  const hasRejects = staged !== undefined && cells.some((cell) => (loadedBy(cell)?.rejected ?? 0) > 0);
  const rejects = hasRejects ? await connection.files.bring(staged.rejects, "_daybook_rejected") : undefined;
  let warnings: string[] = [];
  const earlierOutput = (cell: Cell): string | undefined =>
    (execution.earlierOutput(cell) ?? "") + (loadedBy(cell)?.log ?? "") || undefined;
  await commit({ ...execution, earlierOutput }, connection, cells, async (transaction) => {
    if (step.byArrival && staged !== undefined) refuseResent(step, transaction.entriesOf(id).values(), staged.loaded);
    const checked =
      rows !== undefined && "relation" in rows
        ? await checkNewRows(connection, new Relations(connection, transaction, execution), step, intervals, rows)
        : undefined;
    const { checksums } = await new TableStore(connection, transaction).replace({
      step,
      id,
      intervals,
      filled,
      key: staged?.key,
      rows,
      rejects,
    });

    warnings = staged === undefined ? [] : warningsOf(execution, transaction, staged);
    return (cell): Outcome | "given up" => {
      const loaded = loadedBy(cell);
      if (loaded === undefined) return "given up";
      return {
        rows: loaded.rows,
        rejected: loaded.rejected || undefined,
        digest: checksums.get(cell.interval.startMs)?.digest,
        files: loaded.files,
        warnings: checked?.get(cell.interval.startMs),
        layout: hasLayouts(step)
          ? rows === undefined || loaded.isBare
            ? NO_LAYOUT
            : layoutOf(rows.columns)
          : undefined,
        sought: cell.input?.sought === loaded.files[0]?.name ? undefined : cell.input?.sought,
      };
    };
  });
  for (const warning of warnings) execution.note(warning);
}

/** A `saveAs` need not hold both bounds, so after a boundary has moved it can name the copy of another interval. */
function refuseOldCopy({ step, store: { ledger } }: Execution, cell: Cell): void {
  for (const old of step.origin !== undefined && !step.origin.isChain && cell.entry?.built === undefined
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

/** What is loaded is a saved file, so to mend it where it came from is not enough. Its fault says what is. */
function pointingToExtract(error: unknown, { step }: Execution, cells: readonly Cell[]): unknown {
  if (!(error instanceof DaybookError) || error instanceof TransientError || error.code === "copies") return error;
  const file = cells.flatMap(filesOf).find(({ name }) => error.message.startsWith(name));
  const isAnswer = file !== undefined && step.origin?.isChain !== true && step.origin !== undefined;
  if (!isAnswer && file?.extract === undefined) return error;
  const way = isAnswer
    ? "That is the saved answer. If the origin has been mended, pass --refetch."
    : `It is kept as ${file?.extract}: mend or remove it there.`;
  return failure(error.code, error.message, `${error.hint ?? ""} ${way}`.trim());
}

/** Loads the intervals' files: those of `files` and `table({ path })`, and the saved copies of the other sources. */
export function loadFiles(execution: Execution, cells: readonly Cell[]): Promise<void> {
  return execution.warehouse.use({ write: true, signal: execution.signal }, async (connection) => {
    if (execution.id.isRebuild) for (const cell of cells) refuseOldCopy(execution, cell);
    const inputs = cells
      .map((cell) => ({ interval: cell.interval, files: filesOf(cell) }))
      .filter(({ files }) => files.length > 0);
    if (inputs.length === 0) return store(execution, connection, cells, undefined);
    return stageFiles(connection.files, execution.step, inputs, execution.signal, (staged) =>
      store(execution, connection, cells, staged),
    ).catch((error: unknown) => Promise.reject(pointingToExtract(error, execution, cells)));
  });
}
