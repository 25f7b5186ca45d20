import { createReadStream, createWriteStream } from "node:fs";
import { basename } from "node:path";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { failure } from "../../errors.ts";
import { describePattern } from "../../ingest/locations.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Origin } from "../../origins/origin.ts";
import { type Cell, filesOf } from "../../plan/planner.ts";
import type { IsoDuration } from "../../project/options.ts";
import type { Extracts } from "../../project/source.ts";
import type { StepTraits } from "../../project/step.ts";
import { Scratch } from "../../scratch.ts";
import { redact } from "../../secrets.ts";
import type { TaskContext } from "../../tables/task-context.ts";
import { formatCount, plural } from "../../text.ts";
import { describeInterval } from "../../time/interval.ts";
import { withLocalCopy } from "../listing.ts";
import { losesMost, refuseLoss } from "../loss.ts";
import { sandboxOf } from "../owners/folders.ts";
import { Ownership, ownershipToWrite } from "../owners/ownership.ts";
import type { Question } from "../owners/requests.ts";
import { requestOf, watchingVars } from "../owners/requests.ts";
import type { Source } from "../source.ts";
import { tryLoading } from "../trial.ts";
import { type Disowned, Shelf } from "./shelf.ts";

export interface ExtractSettings extends Extracts {
  readonly question: Question;
  readonly recheck: IsoDuration | undefined;
  /** Even a first answer is saved only if it loads. Others' are kept, to be loaded once `columns` is fixed. */
  readonly savesOnlyWhatLoads?: boolean | undefined;
}

/** An extract may be the only one there is, so a new one must be shown to load before it takes its place. */
async function vetAnswer(task: TaskContext, cell: Cell, path: string, name: string): Promise<void> {
  const loaded = await tryLoading({ ...task, interval: cell.interval }, path, name);
  const replaced = task.store.ledger.entry(task.id.live, cell.interval.startMs);
  const built = cell.entry?.built ?? (replaced?.endMs === cell.interval.endMs ? replaced.built : undefined);
  if (!task.allowLoss && built !== undefined && filesOf(cell).length > 0)
    refuseLoss(task.step, { ...built, files: loaded?.files }, loaded);
}

/** An extract that a former owner fetched may be right after all, as when only a key differs, and the origin may have forgotten it. */
async function refuseFewerThanFormer(task: TaskContext, cell: Cell, path: string, former: Disowned): Promise<void> {
  const rowsIn = async (file: string): Promise<number> =>
    (await tryLoading({ ...task, interval: cell.interval }, file, basename(former.location)).catch(() => undefined))
      ?.rows ?? 0;
  const [before, now] = [await withLocalCopy(former, rowsIn), await rowsIn(path)];
  if (before > 0 && (now === 0 || losesMost(before, now)))
    throw failure(
      "would_lose_rows",
      `The origin now gives ${plural(now, "row")} that load, and the extract that was fetched with other vars or environment values has ${formatCount(before)}.`,
      `If that is this pipeline's answer, remove ${redact(former.record)} to load it. If it is not, pass --allow-loss.`,
    );
}

async function save(origin: Origin, settings: ExtractSettings, task: TaskContext, cell: Cell): Promise<void> {
  const { step, signal } = task;
  const shelf = new Shelf(step, settings.question);
  const isShared = (await ownershipToWrite(step, task)) !== undefined;
  const place = shelf.placeOf(cell.interval, isShared ? undefined : await sandboxOf(step, task.warehouse));
  const varsRead = new Set<string>();
  const fetch = (path: string): Promise<void> =>
    origin.fetch(step.runsFunction ? watchingVars(task, varsRead) : task, cell.interval, path);
  await shelf.put(place, isShared, async (path) => {
    if (/\.gz$/i.test(place.glob)) {
      await Scratch.during(async (scratch) => {
        const plain = scratch.path();
        await fetch(plain);
        await pipeline(createReadStream(plain), createGzip(), createWriteStream(path), { signal });
      });
    } else await fetch(path);
    if ((filesOf(cell).length > 0 && cell.wasBuilt) || settings.savesOnlyWhatLoads)
      await vetAnswer(task, cell, path, describePattern(place));
    const former = task.allowLoss ? undefined : await shelf.disownedAt(place);
    if (former !== undefined) await refuseFewerThanFormer(task, cell, path, former);
    // Another warehouse may have adopted them while the origin was asked.
    if (isShared) await (await Ownership.of(step, task.warehouse)).claim();
    return requestOf(step, settings.question, [...varsRead]);
  });
}

/** A `saveAs` need not hold both bounds, so after a boundary has moved it can name the copy of another interval. */
function refuseOldExtract({ step, id }: TaskContext, ledger: Ledger, cell: Cell): void {
  if (cell.entry?.built !== undefined) return;
  const fix = "Give `saveAs` a new place, or pass --refetch to replace the copy.";
  const { sought, savedUnder } = cell.input ?? {};
  if (!id.isRebuild && savedUnder !== undefined)
    throw failure("old_copy", `${sought} was saved under another timetable (${savedUnder}).`, fix);
  if (!id.isRebuild) return;
  for (const old of ledger.entriesOf(step.id).values()) {
    const [copy] = old.built?.files ?? [];
    if (
      copy === undefined ||
      step.grid.has(old) ||
      !filesOf(cell).some(({ name, stamp }) => name === copy.name && stamp === copy.stamp)
    )
      continue;
    throw failure("old_copy", `${copy.name} was saved for ${describeInterval(old)}, which is not this interval.`, fix);
  }
}

/** The traits of a step that saves its origin's answer for each interval as an extract, and loads that. */
export function extractTraits(
  origin: Origin,
  settings: ExtractSettings,
): Pick<StepTraits, "origin" | "extracts"> & { source: Source } {
  const { question, recheck, format, refresh, retention } = settings;
  return {
    extracts: { format, refresh, retention },
    origin: {
      // An extract that was loaded and then removed is not replaced unasked: the origin may have changed.
      isOwed: (input, wasBuilt) => input?.files.length === 0 && (!wasBuilt || input.answersOther === true),
      mayAskAgain: () => true,
    },
    source: {
      origin,
      question,
      recheck,
      list: (step, intervals, look) => new Shelf(step, question).list(intervals, look),
      fetch: (task, cell) => save(origin, settings, task, cell),
      whenOwned: (step, entries) => new Shelf(step, question).settle(entries),
      beforeAdoption: (step, _, entries) => new Shelf(step, question).disownOthers(entries),
      takeIn: (step, sandbox) => new Shelf(step, question).takeIn(sandbox),
      vet: refuseOldExtract,
      remedyFor: () => "That is the saved answer. If the origin has been mended, pass --refetch.",
    },
  };
}
