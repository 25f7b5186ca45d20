import { createReadStream, createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { failure, present } from "../errors.ts";
import { locationOf, patternFor } from "../ingest/locations.ts";
import { storeOf } from "../ingest/stores/choose.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Origin } from "../origins/origin.ts";
import { type Cell, filesOf } from "../plan/planner.ts";
import type { IsoDuration } from "../project/options.ts";
import type { Extracts } from "../project/source.ts";
import type { StepTraits } from "../project/step.ts";
import { Scratch } from "../scratch.ts";
import type { TaskContext } from "../tables/task-context.ts";
import { describeInterval } from "../time/interval.ts";
import { listInputs } from "./listing.ts";
import { refuseLoss } from "./loss.ts";
import type { Source } from "./source.ts";
import { tryLoading } from "./trial.ts";

export interface ExtractSettings extends Extracts {
  readonly recheck: IsoDuration | undefined;
  /** Even a first answer is saved only if it loads. Others' are kept, to be loaded once `columns` is fixed. */
  readonly savesOnlyWhatLoads?: boolean | undefined;
}

/** An extract may be the only one there is, so a new one must be shown to load before it takes its place. */
async function vetAnswer(task: TaskContext, cell: Cell, path: string, name: string): Promise<void> {
  const loaded = await tryLoading({ ...task, interval: cell.interval }, path, name);
  const built = cell.entry?.built;
  if (!task.allowLoss && built !== undefined && filesOf(cell).length > 0)
    refuseLoss(task.step, { ...built, files: loaded?.files }, loaded);
}

async function save(origin: Origin, task: TaskContext, cell: Cell, isAlwaysTried: boolean): Promise<void> {
  const pattern = present(patternFor(task.step, cell.interval), "the extract's path");
  const location = locationOf(pattern);
  await (await storeOf(location)).publish(location, async (path) => {
    if (/\.gz$/i.test(location)) {
      await Scratch.during(async (scratch) => {
        const plain = scratch.path();
        await origin.fetch(task, cell.interval, plain);
        await pipeline(createReadStream(plain), createGzip(), createWriteStream(path), { signal: task.signal });
      });
    } else await origin.fetch(task, cell.interval, path);
    const isReplacing = filesOf(cell).length > 0 && cell.entry?.built !== undefined;
    if (isReplacing || isAlwaysTried) await vetAnswer(task, cell, path, pattern.show(location));
  });
}

/** A `saveAs` need not hold both bounds, so after a boundary has moved it can name the copy of another interval. */
function refuseOldExtract({ step, id }: TaskContext, ledger: Ledger, cell: Cell): void {
  if (!id.isRebuild || cell.entry?.built !== undefined) return;
  for (const old of ledger.entriesOf(step.id).values()) {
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

/** The traits of a step that saves its origin's answer for each interval as an extract, and loads that. */
export function extractTraits(
  origin: Origin,
  { recheck, savesOnlyWhatLoads = false, ...extracts }: ExtractSettings,
): Pick<StepTraits, "origin" | "extracts"> & { source: Source } {
  return {
    extracts,
    // An extract that was loaded and then removed is not replaced unasked: the origin may have changed.
    origin: { isOwed: (input, wasBuilt) => input?.files.length === 0 && !wasBuilt, mayAskAgain: () => true },
    source: {
      origin,
      recheck,
      list: listInputs,
      fetch: (task, cell) => save(origin, task, cell, savesOnlyWhatLoads),
      vet: refuseOldExtract,
      remedyFor: () => "That is the saved answer. If the origin has been mended, pass --refetch.",
    },
  };
}
