import { createReadStream, createWriteStream } from "node:fs";
import { basename } from "node:path";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { failure, present } from "../../errors.ts";
import type { Erasure } from "../../ingest/erasure.ts";
import { describePattern, type FilePattern, locationOf } from "../../ingest/locations.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { erasureOf } from "../../lifecycle/erased-list.ts";
import { scrubBeforeSaving, scrubSaved } from "../../lifecycle/scrub.ts";
import { askForEach, basisOfItems, type Item, type ItemOrigin, itemsOf } from "../../origins/items.ts";
import type { Origin } from "../../origins/origin.ts";
import { type Cell, filesOf } from "../../plan/planner.ts";
import { mayFollow, type ReasonToAsk } from "../../plan/request.ts";
import type { IsoDuration } from "../../project/options.ts";
import type { Basis, Extracts } from "../../project/source.ts";
import type { StepTraits } from "../../project/step.ts";
import { Scratch } from "../../scratch.ts";
import { redact } from "../../secrets.ts";
import type { TaskContext } from "../../tables/task-context.ts";
import { formatCount, plural } from "../../text.ts";
import { describeInterval, type Interval } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { basisOfDependencies, followsErasure, followsRedone, hasChanged, shareLeft } from "../basis.ts";
import { withLocalCopy } from "../listing.ts";
import { losesMost, refuseLoss } from "../loss.ts";
import { sandboxOf } from "../owners/folders.ts";
import { Ownership, ownershipToWrite } from "../owners/ownership.ts";
import type { Question } from "../owners/requests.ts";
import { requestHashOf, requestOf, watchingVars } from "../owners/requests.ts";
import type { Source } from "../source.ts";
import { tryLoading } from "../trial.ts";
import { KnownAnswers } from "./answers.ts";
import { type Disowned, Shelf } from "./shelf.ts";

export interface ExtractSettings extends Extracts {
  readonly question: Question;
  readonly recheck: IsoDuration | undefined;
  /** Even a first answer is saved only if it loads. Others' are kept, to be loaded once `columns` is fixed. */
  readonly savesOnlyWhatLoads?: boolean | undefined;
  /** It has a `dependsOn`. */
  readonly hasDependencies: boolean;
  /** Present if it is asked about each of some rows. */
  readonly itemOrigin?: ItemOrigin | undefined;
}

/** What an interval's answer would rest on now. */
async function groundsOf(
  { itemOrigin }: ExtractSettings,
  task: TaskContext,
  connection: Connection,
  ledger: Ledger,
  interval: Interval,
): Promise<{ basis: Basis | undefined; items?: readonly Item[]; others?: Basis | undefined }> {
  const others = await basisOfDependencies(task, connection, ledger, interval);
  if (itemOrigin === undefined || task.step.items === undefined) return { basis: others };
  const items = await itemsOf(task, connection, ledger, interval);
  return { items, others, basis: basisOfItems(items, others) };
}

/** An extract may be the only one there is, so a new one must be shown to load before it takes its place. `share` of its rows are expected to stay. */
async function vetAnswer(task: TaskContext, cell: Cell, path: string, name: string, share: number): Promise<void> {
  const loaded = await tryLoading({ ...task, interval: cell.interval }, path, name);
  const replaced = task.store.ledger.entry(task.id.live, cell.interval.startMs);
  const built = cell.entry?.built ?? (replaced?.endMs === cell.interval.endMs ? replaced.built : undefined);
  const expected = Math.floor((built?.rows ?? 0) * share);
  const isExplained = share < 1 && !losesMost(expected, loaded?.rows ?? 0);
  if (!task.allowLoss && built !== undefined && filesOf(cell).length > 0 && !isExplained)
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

async function writeExtract(place: FilePattern, path: string, fetch: (to: string) => Promise<void>): Promise<void> {
  if (!/\.gz$/i.test(place.glob)) return fetch(path);
  await Scratch.during(async (scratch) => {
    const plain = scratch.path();
    await fetch(plain);
    await pipeline(createReadStream(plain), createGzip(), createWriteStream(path));
  });
}

async function save(
  origin: Origin,
  settings: ExtractSettings,
  task: TaskContext,
  cell: Cell,
  reason: ReasonToAsk,
): Promise<void> {
  const { step, signal, warehouse } = task;
  const { interval, input } = cell;
  const {
    basis = undefined,
    items = undefined,
    others = undefined,
  } = step.origin?.follows
    ? await warehouse.use({ write: false, signal }, async (connection) =>
        groundsOf(settings, task, connection, await task.store.refresh(connection), interval),
      )
    : {};
  const isRedone = followsRedone(cell);
  if (reason === "if changed" && !isRedone && !hasChanged(cell, basis)) return;
  const shelf = new Shelf(step, settings.question);
  const isShared = (await ownershipToWrite(step, task)) !== undefined;
  const sandbox = isShared ? undefined : await sandboxOf(step, warehouse);
  const place = shelf.placeOf(interval, sandbox);
  if (reason === "if changed" && items === undefined && followsErasure(task, cell, basis))
    return shelf.rebase(place, basis);
  const varsRead = new Set<string>();
  const watched = step.runsFunction ? watchingVars(task, varsRead) : task;
  const asked = JSON.stringify([requestHashOf(step, settings.question), others?.hash]);
  const known = items && (await KnownAnswers.of(task, asked, interval, reason === "again" || isRedone));
  const fetch = async (path: string): Promise<void> => {
    if (known === undefined || items === undefined) return origin.fetch(watched, interval, path);
    await known.using(
      (near) => shelf.usableAt(near, sandbox),
      () => askForEach(watched, interval, present(settings.itemOrigin, "the origin"), items, known, path),
    );
  };
  // Answers that are kept cannot shrink, and those of other items are no loss.
  const share =
    items !== undefined && reason === "if changed" && !input?.answersOther && others === undefined && !isRedone
      ? 0
      : shareLeft(input?.basis, basis);
  let erasure: Erasure | undefined;
  await shelf.put(place, isShared, async (path) => {
    await writeExtract(place, path, fetch);
    try {
      erasure = await scrubBeforeSaving(step, interval, path, describePattern(place), signal);
      if ((filesOf(cell).length > 0 && cell.wasBuilt) || settings.savesOnlyWhatLoads)
        await vetAnswer(task, cell, path, describePattern(place), share);
      const former = task.allowLoss ? undefined : await shelf.disownedAt(place);
      if (former !== undefined) await refuseFewerThanFormer(task, cell, path, former);
    } catch (error) {
      // They are to be asked for again once the origin is mended.
      if (!signal.aborted) known?.forget();
      throw error;
    }
    // Another warehouse may have adopted them while the origin was asked.
    if (isShared) await (await Ownership.of(step, warehouse)).claim();
    // An answer that is kept was made with vars that were not seen this time.
    const vars = items && step.runsFunction ? Object.keys(step.pipeline.vars) : [...varsRead];
    const mayShrink = (share < 1 && filesOf(cell).length > 0) || undefined;
    return { ...requestOf(step, settings.question, vars), basis, mayShrink };
  });
  known?.forget();
  // Someone may have been erased since, by a command that did not see this file yet.
  if ((await erasureOf(step))?.number !== erasure?.number)
    await scrubSaved(step, interval, { location: locationOf(place), name: describePattern(place) }, signal);
}

/** A `saveAs` need not hold both bounds, so after a boundary has moved it can name the copy of another interval. */
function refuseOldExtract({ step, id }: TaskContext, ledger: Ledger, cell: Cell): void {
  if (cell.entry?.built !== undefined) return;
  const fix = "Give `saveAs` a new place, or pass --refetch to replace the extract.";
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
      follows: settings.hasDependencies || settings.itemOrigin !== undefined,
    },
    source: {
      origin,
      question,
      recheck,
      list: (step, intervals, look) => new Shelf(step, question).list(intervals, look),
      fetch: (task, cell, reason) => save(origin, settings, task, cell, reason),
      isBehind: async (task, connection, ledger, cell): Promise<boolean> =>
        cell.input?.basis !== undefined &&
        mayFollow(cell, { nowMs: task.nowMs, realNowMs: Date.now() }) &&
        hasChanged(
          { ...cell, entry: undefined },
          (await groundsOf(settings, task, connection, ledger, cell.interval)).basis,
        ),
      whenOwned: (step, entries) => new Shelf(step, question).settle(entries),
      beforeAdoption: (step, _, entries) => new Shelf(step, question).disownOthers(entries),
      takeIn: (step, sandbox) => new Shelf(step, question).takeIn(sandbox),
      forget: (step, intervals) => new Shelf(step, question).remove(intervals),
      hasSaved: () => true,
      vet: refuseOldExtract,
      remedyFor: () => "That is the extract. If the origin has been fixed, pass --refetch.",
    },
  };
}
