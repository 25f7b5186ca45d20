import { DaybookError, failure, present, TransientError } from "../errors.ts";
import type { Erasure } from "../ingest/erasure.ts";
import type { FileReader, LoadedFiles, StagedFiles } from "../ingest/staged-files.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Transaction } from "../ledger/transaction.ts";
import { confirmList, erasing } from "../lifecycle/erased-list.ts";
import { LifecycleRecord } from "../lifecycle/record.ts";
import { type Cell, filesOf } from "../plan/planner.ts";
import { raiseDoubt } from "../project/doubts.ts";
import type { Step } from "../project/step.ts";
import { isWhole } from "../project/step.ts";
import { refuseGoneFiles, refuseLoss, withNewNames } from "../sources/loss.ts";
import { sourceOf, stageInput } from "../sources/source.ts";
import { checkNewRows } from "../tables/select/checks.ts";
import { Relations } from "../tables/select/relations.ts";
import { rowsToWrite } from "../tables/staged.ts";
import type { TaskContext } from "../tables/task-context.ts";
import { listSome, plural } from "../text.ts";
import { isOpening } from "../time/interval.ts";
import { hasLayouts, layoutOf, NO_LAYOUT } from "./layouts.ts";
import { whileReading } from "./reading.ts";
import { writeRows } from "./rows.ts";
import { markDumpsOf } from "./snapshot/evidence.ts";
import type { Batch, Outcome, TableWriter, Write } from "./writer.ts";

/** Those of `names` that the step has not told of before. They are recorded as told. */
function recordAsTold(
  { id }: TaskContext,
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

function warningsOf(task: TaskContext, transaction: Transaction, staged: StagedFiles): string[] {
  const { name } = task.step;
  const once = staged.remarks.map(({ topic }) => topic);
  const fresh = recordAsTold(task, transaction, "remarked", once);
  const undeclared = recordAsTold(task, transaction, "undeclared", staged.undeclared);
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

function loadedBy(staged: StagedFiles | undefined, { interval, input }: Cell): LoadedFiles | undefined {
  return staged?.loaded.get(interval.startMs) ?? (input?.isOptional ? NO_FILES : undefined);
}

/** The same files with fewer erased rows mean that an edit, as of a column's type, has let someone back in. */
function refuseReturn(
  { step, id }: TaskContext,
  ledger: Ledger,
  cell: Cell,
  loaded: ReturnType<typeof loadedBy>,
): void {
  const before = ledger.entry(id.live, cell.interval.startMs);
  const hashesOf = (files: readonly { hash?: string | undefined }[] = []): string =>
    String(files.map(({ hash }) => hash));
  const { erased = 0, blanked = 0, files } = before?.built ?? {};
  const returned = erased + blanked - (loaded?.erased?.removed ?? 0) - (loaded?.erased?.blanked ?? 0);
  if (
    returned > 0 &&
    loaded?.rows &&
    before?.endMs === cell.interval.endMs &&
    hashesOf(files) === hashesOf(loaded.files)
  )
    raiseDoubt(
      step.options.silence,
      "erased-kinds",
      `${plural(returned, "row")} of erased people would load again, as \`personal\` no longer finds them.`,
      "Have it give the identifiers as they were, with a cast if a column's type has changed. If those rows name nobody",
    );
}

function vet(task: TaskContext, { cells, ledger }: Batch, staged: StagedFiles | undefined): void {
  for (const cell of cells) {
    sourceOf(task.step).vet?.(task, ledger, cell, loadedBy(staged, cell));
    refuseReturn(task, ledger, cell, loadedBy(staged, cell));
    if (task.allowLoss || cell.input?.isFolded || cell.input?.mayShrink) continue;
    refuseLoss(task.step, withNewNames(cell.entry?.built, filesOf(cell)), loadedBy(staged, cell));
    refuseGoneFiles(cell.input);
  }
}

/** Brings the staged rows as near to their table as they can come with no lock. */
async function prepareWrite(
  task: TaskContext,
  batch: Batch,
  staged: StagedFiles | undefined,
  erasure: Erasure | undefined,
): Promise<Write> {
  const { step, id } = task;
  const { cells, connection, ledger } = batch;
  vet(task, batch, staged);
  const intervals = cells.map((cell) => cell.interval);
  const filled = cells.filter((cell) => loadedBy(staged, cell)?.isBare === false).map((cell) => cell.interval);
  const { columns = [], layouts = {} } = ledger.record(id) ?? {};
  const table = [...columns, ...Object.values(layouts).flat()];
  const rows = staged && filled.length > 0 ? await rowsToWrite(connection, step, staged, table) : undefined;
  const hasRejects = staged && cells.some((cell) => (loadedBy(staged, cell)?.rejected ?? 0) > 0);
  const rejects = hasRejects ? await connection.files.bring(staged.rejects, "_daybook_rejected") : undefined;
  return async (transaction): ReturnType<Write> => {
    await confirmList(step, erasure, transaction);
    const { expiredFiles = [] } =
      (sourceOf(step).vetTogether && (await LifecycleRecord.of(step.pipeline)).fateOf(step)) ?? {};
    if (staged !== undefined)
      sourceOf(step).vetTogether?.(step, transaction.entriesOf(id), expiredFiles, staged.loaded);
    const checked =
      rows !== undefined && "relation" in rows
        ? await checkNewRows(connection, new Relations(connection, transaction, task), step, intervals, rows)
        : undefined;
    const { checksums } = await writeRows(connection, transaction, {
      step,
      id,
      intervals,
      filled,
      key: staged?.key,
      rows,
      rejects,
    });
    for (const cell of cells)
      if (loadedBy(staged, cell)?.rejected && cell.entry?.built !== undefined && !cell.entry.built.rejected)
        markDumpsOf(transaction, task.pipeline, task.step, cell.interval);
    const hasChecks = checked !== undefined && checked.size > 0;
    const [, { watched = undefined } = {}] = hasChecks
      ? await whileReading(task, connection, transaction, intervals, async () => undefined)
      : [];
    const behind = new Set<Cell>();
    for (const cell of cells)
      if (await sourceOf(step).isBehind?.(task, connection, transaction, cell)) behind.add(cell);
    for (const warning of staged === undefined ? [] : warningsOf(task, transaction, staged))
      transaction.afterCommit(() => task.note(warning));
    return (cell): Outcome | "given up" => {
      const loaded = loadedBy(staged, cell);
      if (loaded === undefined) return "given up";
      const layout = rows === undefined || loaded.isBare ? NO_LAYOUT : layoutOf(rows.columns);
      return {
        rows: loaded.rows,
        rejected: loaded.rejected || undefined,
        erased: loaded.erased?.removed || undefined,
        blanked: loaded.erased?.blanked || undefined,
        digest: checksums.get(cell.interval.startMs)?.digest,
        files: loaded.files,
        watched,
        isProvisional: behind.has(cell) || undefined,
        isVacant: (loaded === NO_FILES && isOpening(cell.interval) && !isWhole(step)) || undefined,
        warnings: checked?.get(cell.interval.startMs),
        layout: hasLayouts(step) ? layout : undefined,
        sought: cell.input?.sought === loaded.files[0]?.name ? undefined : cell.input?.sought,
        log: loaded.log,
      };
    };
  };
}

/** What is loaded may be a saved file, so to fix it where it came from is not enough. Its fault says what is. */
function withRemedy(error: unknown, step: Step, cells: readonly Cell[]): unknown {
  if (
    !(error instanceof DaybookError) ||
    error instanceof TransientError ||
    ["copies", "old_copy"].includes(error.code)
  )
    return error;
  const file = cells.flatMap(filesOf).find(({ name }) => error.message.startsWith(name));
  const remedy = file && sourceOf(step).remedyFor?.(file);
  return remedy ? failure(error.code, error.message, `${error.hint ?? ""} ${remedy}`.trim()) : error;
}

/** Loads the files that a step's source has for its intervals. */
export const FILE_WRITER: TableWriter = {
  async prepare(task, batch, commit): Promise<void> {
    const step = await erasing(task.step);
    const inputs = batch.cells
      .map((cell) => ({ interval: cell.interval, files: filesOf(cell) }))
      .filter(({ files }) => files.length > 0);
    const load = async (staged?: StagedFiles): Promise<void> =>
      commit(await prepareWrite(task, batch, staged, step.erasure));
    if (inputs.length === 0) return load();
    const { files } = batch.connection;
    const reader = async (): Promise<FileReader> => ({
      ...(await files.reader()),
      ...(batch.isRetriedAlone && { isInTransaction: false }),
    });
    return stageInput({ reader }, step, inputs, task.signal, load).catch((error: unknown) =>
      Promise.reject(withRemedy(error, task.step, batch.cells)),
    );
  },
};
