// Finds the files that hold erased people, and writes again those that Daybook has saved.

import { chunks, groupBy } from "../../collections.ts";
import { codeOf, explain, FatalError, present } from "../../errors.ts";
import { asFatal } from "../../faults.ts";
import type { Erasure } from "../../ingest/erasure.ts";
import { stageFiles } from "../../ingest/stage.ts";
import { scrubSaved } from "../../lifecycle/scrub.ts";
import { type Cell, filesOf } from "../../plan/planner.ts";
import type { FoundFile } from "../../project/source.ts";
import type { Step } from "../../project/step.ts";
import { sandboxOf } from "../../sources/owners/folders.ts";
import { sourceOf } from "../../sources/source.ts";
import type { Interval } from "../../time/interval.ts";
import { batchesOf } from "../execute/batches.ts";
import type { Run } from "../run.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";

/** The reason given with a saved file that could not be written again. */
export const ERASURE = "erasure";
const INTERVALS_AT_ONCE = 200;

interface Holding {
  readonly by: Step;
  readonly interval: Interval;
  readonly file: FoundFile;
  readonly isUnread: boolean;
}

/** Those of some intervals' files that have rows of the people, or cannot be read. */
export async function filesHolding(
  snapshot: LiveSnapshot,
  step: Step,
  erasure: Erasure,
  cells: readonly Cell[],
  signal: AbortSignal | undefined,
): Promise<Holding[]> {
  const found: Holding[] = [];
  const read = async (by: Step, batch: readonly Cell[]): Promise<void> => {
    const lenient = {
      ...by,
      erasure: { ...erasure, isThorough: true as const },
      copies: "all" as const,
      reading: { ...present(by.reading, "the step's reading"), rejects: true as const },
    };
    const inputs = batch.map((cell) => ({
      interval: cell.interval,
      files: filesOf(cell).map((file) => ({ ...file, isCopy: undefined })),
    }));
    const loaded = await snapshot.deployment.warehouse
      .use({ write: false, signal }, (connection) =>
        stageFiles(connection.files, lenient, inputs, signal, async (staged) => staged.loaded),
      )
      .catch((error: unknown) =>
        asFatal(error) instanceof FatalError || signal?.aborted || codeOf(error) === "bad_sql"
          ? Promise.reject(error)
          : undefined,
      );
    if (loaded === undefined && batch.length > 1)
      for (const part of chunks(batch, Math.ceil(batch.length / 4))) await read(by, part);
    for (const { interval, files } of inputs)
      for (const file of files)
        if (loaded?.get(interval.startMs)?.erased?.files.includes(file.name) ?? (!loaded && batch.length === 1))
          found.push({ by, interval, file, isUnread: !loaded });
  };
  const { definitionAt } = snapshot.finder.lookAt(step);
  for (const [by, own] of groupBy(
    cells.filter((cell) => filesOf(cell).length > 0),
    ({ interval }) => definitionAt(interval),
  ))
    for (const batch of batchesOf(snapshot, step, own, INTERVALS_AT_ONCE)) await read(by, batch);
  return found;
}

/** Says whether any of them may have changed. */
export async function scrubFiles(
  { snapshot, journal, signal }: Run,
  step: Step,
  erasure: Erasure,
  isOwner: boolean,
): Promise<boolean> {
  const source = sourceOf(step);
  if (source.revise !== undefined) {
    if (isOwner) await source.revise(step, { erasure }, snapshot.finder.lookAt(step));
    return true;
  }
  if (source.hasSaved === undefined) return false;
  await snapshot.finder.listAll(undefined, [step]);
  const sandbox = `${await sandboxOf(step, snapshot.deployment.warehouse)}/`;
  const isOwn = (file: FoundFile): boolean =>
    source.hasSaved?.(file) === true && (isOwner || file.location.startsWith(sandbox));
  const cells = snapshot
    .planner()
    .cellsOf(step)
    .filter((cell) => filesOf(cell).some(isOwn));
  const holding = (await filesHolding(snapshot, step, erasure, cells, signal)).filter(
    ({ file, isUnread }) => isOwn(file) && !isUnread,
  );
  for (const { by, interval, file } of holding)
    await scrubSaved(by, interval, file, signal).catch((error: unknown) => {
      if (codeOf(error) !== "cannot_erase") throw error;
      journal.upkeepFailed(step, ERASURE, explain(error));
    });
  return holding.length > 0;
}
