// With `byArrival`, a file belongs for good to the interval in which it was first seen. This is the record of that.

import { groupBy } from "../../collections.ts";
import { codeOf, failure, messageOf, refusal } from "../../errors.ts";
import { absentFolderOf, describePattern, undatedPatternOf } from "../../ingest/locations.ts";
import { storeOf } from "../../ingest/stores/choose.ts";
import type { Stat } from "../../ingest/stores/store.ts";
import type { FileRecord } from "../../ledger/records.ts";
import type { StepEntries } from "../../ledger/step-entries.ts";
import { dueAtMs, dueCount } from "../../plan/due.ts";
import type { ExpiredFiles } from "../../plan/fates.ts";
import type { FoundFile, Input } from "../../project/source.ts";
import type { Step } from "../../project/step.ts";
import { listSome } from "../../text.ts";
import { OPENING } from "../../time/grid.ts";
import { ALL_TIME, formatInstant, type Interval, OPENING_MS } from "../../time/interval.ts";
import type { Warehouse } from "../../warehouses/warehouse.ts";
import { Chain } from "../chain.ts";
import { hashAt, markCopies, sizeAndTime, withHash } from "../listing.ts";
import { faultyInputs, type Look } from "../source.ts";
import { hasGrownFrom, listExtracts, numberedName, saveExtract } from "./deliveries.ts";
import { type Arrival, isLink, type Link, pathOf } from "./links.ts";
import { answersOther, foreignIn, soughtBy } from "./others.ts";

export interface ArrivalOptions {
  /** What new bytes under the name of a file that has arrived are. */
  readonly reusedNames?: "correction" | "delivery" | undefined;
  readonly history?: string | boolean | undefined;
}

const savesDeliveries = ({ options }: Step): boolean => (options as ArrivalOptions).reusedNames === "delivery";

interface Placed extends Arrival {
  readonly startMs: number;
}

/** One look at a step's folder and at its record. */
class Arrivals {
  /** By name, in the order of arrival. */
  readonly placed = new Map<string, Placed>();
  /** By the name that they came under: the last delivery of each, unless it has been moved. */
  readonly latest = new Map<string, Placed>();
  /** Names that a file has been moved away from. */
  readonly vacated = new Set<string>();
  /** Each interval's start with each name that it has had. A vacated name may be taken by a new file. */
  readonly everPlaced = new Set<string>();
  readonly step: Step;
  readonly present: ReadonlyMap<string, Stat>;
  readonly entries: StepEntries;
  readonly links: Link[] = [];
  private readonly expired: readonly ExpiredFiles[];
  private lastMs = OPENING_MS;
  private loadedByPlace: Map<string, FileRecord> | undefined;

  constructor(step: Step, present: ReadonlyMap<string, Stat>, entries: StepEntries, expired: readonly ExpiredFiles[]) {
    this.expired = expired;
    this.step = step;
    this.present = present;
    this.entries = entries;
  }

  add(link: Link): void {
    const { interval, files } = link;
    this.links.push(link);
    this.lastMs = interval === null ? OPENING_MS : this.step.grid.holding(Date.parse(interval)).startMs;
    for (const file of files) {
      const before = file.was === undefined ? undefined : this.placed.get(file.was);
      if (before !== undefined) {
        this.vacated.add(before.name);
        this.latest.delete(pathOf(before));
      }
      const startMs = before?.startMs ?? this.lastMs;
      this.vacated.delete(file.name);
      this.placed.set(file.name, { ...file, startMs });
      this.latest.set(pathOf(file), { ...file, startMs });
      this.everPlaced.add(`${startMs} ${file.name}`);
    }
  }

  get unrecorded(): [string, Stat][] {
    return [...this.present].filter(([name, { stamp }]) => {
      const known = this.latest.get(name);
      return known === undefined || (savesDeliveries(this.step) && !(known.extract && known.stamp === stamp));
    });
  }

  /** The link that a run would add now. There is none before the opening interval is due, nor for an interval before the last one recorded. */
  async next(givenMs: number): Promise<Link | undefined> {
    const { step, unrecorded } = this;
    const isFirst = this.links.length === 0;
    // A link is for good, and one for a day to come would hold back every file until then.
    const nowMs = Math.min(givenMs, Date.now());
    if (dueAtMs(step, step.grid.at(OPENING)) > nowMs || (!isFirst && unrecorded.length === 0)) return undefined;
    const isHistory = isFirst && (step.options as ArrivalOptions).history === true;
    const due = isHistory ? 0 : dueCount(step, nowMs);
    // The first link shows a worker that the record is there.
    if (due === 0 && !isHistory) return isFirst ? { interval: null, files: [] } : undefined;
    const { startMs } = step.grid.at(due === 0 ? OPENING : due - 1);
    if (startMs < this.lastMs) return undefined;
    const stampOf = (file: Placed): string => sizeAndTime((file.extract ? file : (this.loaded(file) ?? file)).stamp);
    // A file that was moved may have another under its old name already.
    const gone = groupBy(
      [...this.latest.values()].filter(
        (file) => sizeAndTime(this.present.get(pathOf(file))?.stamp ?? "") !== stampOf(file),
      ),
      stampOf,
    );
    const files: Arrival[] = [];
    const left = new Set<string>();
    for (const [name, stat] of unrecorded.toSorted(
      ([a], [b]) => Number(this.latest.has(a)) - Number(this.latest.has(b)),
    )) {
      if (left.has(name)) continue;
      const known = this.latest.get(name);
      const alike = known ? [] : (gone.get(sizeAndTime(stat.stamp)) ?? []);
      const hash = alike.length === 0 ? undefined : await hashAt(stat.location);
      const at = alike.findIndex((file) => (this.loaded(file)?.hash ?? hash) === hash);
      const same = known && (await this.isSameDelivery(known, stat)) ? known : undefined;
      const own = same?.name ?? this.freeName(name);
      const moved = at < 0 ? undefined : alike.splice(at, 1)[0];
      const was = known ? same : (moved ?? (await this.takeRotated(gone, name, stat)));
      files.push({ name: own, stamp: stat.stamp, was: was?.name, cameAs: own === name ? undefined : name });
      const successor = was && !same ? this.present.get(pathOf(was)) : undefined;
      if (was === undefined || successor === undefined) continue;
      left.add(pathOf(was));
      files.push({ name: was.name, stamp: successor.stamp, cameAs: was.cameAs });
    }
    return { interval: startMs === OPENING_MS ? null : formatInstant(startMs), files };
  }

  /** Of one that was neither saved nor loaded nothing is known, so it is what is there now. */
  private async isSameDelivery(known: Placed, stat: Stat): Promise<boolean> {
    const hash = (known.extract ?? this.loaded(known))?.hash;
    return hash === undefined || hash === (await hashAt(stat.location)) || this.hasGrown(known, stat);
  }

  private async hasGrown(known: Placed, stat: Stat): Promise<boolean> {
    const hash = (known.extract ?? this.loaded(known))?.hash ?? "";
    const size = known.extract?.size ?? Number.parseInt(this.loaded(known)?.stamp ?? "", 10);
    return stat.size > size && hasGrownFrom(stat, { hash, size });
  }

  /** Takes from `gone` the file that grew and was then rotated to this name, as "log.csv" is to "log.1.csv". */
  private async takeRotated(
    gone: ReadonlyMap<string, Placed[]>,
    name: string,
    stat: Stat,
  ): Promise<Placed | undefined> {
    for (const alike of gone.values())
      for (const [at, file] of alike.entries()) {
        const isKin =
          name.startsWith(pathOf(file).replace(/(\.\w+)?(\.gz)?$/, "")) && (file.extract ?? this.loaded(file));
        if (!isKin || !(await this.hasGrown(file, stat))) continue;
        // One that has grown under its own name is still there, and the other is a copy of it.
        const inPlace = this.present.get(pathOf(file));
        if (inPlace === undefined || !(await this.hasGrown(file, inPlace))) return alike.splice(at, 1)[0];
      }
    return undefined;
  }

  private freeName(name: string): string {
    const isTaken = (each: string): boolean => this.placed.has(each) && !this.vacated.has(each);
    let number = 1;
    while (isTaken(numberedName(name, number))) number++;
    return numberedName(name, number);
  }

  /** What the ledger has of a file. */
  loaded({ name, startMs }: Placed): FileRecord | undefined {
    this.loadedByPlace ??= new Map(
      [
        ...this.expired,
        ...this.entries.values().map(({ startMs, built }) => ({ startMs, files: built?.files ?? [] })),
      ].flatMap(({ startMs, files }) => files.map((file) => [`${startMs} ${file.name}`, file] as const)),
    );
    return this.loadedByPlace.get(`${startMs} ${name}`);
  }
}

export const RECORD_FOLDER = "arrivals";

function chainOf(step: Step, warehouse: Warehouse): Promise<Chain<Link>> {
  return Chain.of(step, RECORD_FOLDER, warehouse, isLink);
}

/** Fails with the code `broken_record` unless the record has every file that is loaded. */
async function look(
  step: Step,
  chain: Chain<Link>,
  entries: StepEntries,
  expired: readonly ExpiredFiles[],
): Promise<Arrivals> {
  const links = await chain.read();
  const pattern = undatedPatternOf(step);
  const stats = await (await storeOf(pattern.glob)).match(pattern.glob, new Map());
  const arrivals = new Arrivals(
    step,
    new Map(stats.map((stat) => [pattern.show(stat.location), stat])),
    entries,
    expired,
  );
  const isForeign = foreignIn(step, chain.isBorrowed ? links : [], entries);
  for (const link of links) arrivals.add({ ...link, files: link.files.filter((file) => !isForeign(file)) });
  for (const { startMs, built } of entries.values()) {
    const stray = built?.files?.find(({ name }) => !arrivals.everPlaced.has(`${startMs} ${name}`));
    if (stray !== undefined)
      throw failure(
        "broken_record",
        `${chain.place} ${links.length === 0 ? "is gone" : `does not place ${stray.name} where it was loaded`}`,
      );
  }
  return arrivals;
}

/** Adds the files that are new to the record. Gives the names of any that it may not add. */
export async function recordArrivals(step: Step, { entries, nowMs, expiredFiles, ...actor }: Look): Promise<string[]> {
  for (;;) {
    const chain = await chainOf(step, actor.warehouse);
    // The intervals' own states tell of a broken record.
    const arrivals = await look(step, chain, entries, expiredFiles).catch((error: unknown) =>
      codeOf(error) === "broken_record" ? undefined : Promise.reject(error),
    );
    const last = arrivals?.links.at(-1);
    // An edit of the path is recorded at once, so that others with the same edit take the whole record.
    const edit = last && !chain.isBorrowed && answersOther(step, last) ? { ...last, files: [] } : undefined;
    const link =
      (await absentFolderOf(step, ALL_TIME)) === undefined ? ((await arrivals?.next(nowMs)) ?? edit) : undefined;
    if (arrivals === undefined || link === undefined) return arrivals?.unrecorded.map(([name]) => name) ?? [];
    await chain.readyToGrow(arrivals.links, actor);
    const files: Arrival[] = [];
    for (const file of link.files) {
      const stat = savesDeliveries(step) ? arrivals.present.get(pathOf(file)) : undefined;
      files.push({ ...file, extract: stat && (await saveExtract(chain, pathOf(file), stat, step)) });
    }
    if ((await chain.append(arrivals.links.length, { ...link, files, sought: soughtBy(step) })) && link !== edit)
      return [];
  }
}

/** A record is the step's past, so one of another folder's files cannot be taken over. */
export async function refuseOthersRecord(step: Step, warehouse: Warehouse, entries: StepEntries): Promise<void> {
  const chain = await chainOf(step, warehouse);
  chain.leaveFork();
  const links = await chain.read();
  const file = links.flatMap(({ files }) => files).find(foreignIn(step, links, entries));
  if (file === undefined) return;
  throw refusal(
    "not_owner",
    `The arrivals of "${step.name}", such as ${file.name}, were recorded with another \`path\`, or other values in it, than this warehouse has.`,
    `If they are not its past, move ${chain.place} away. If they are, replay them first, with the values that recorded them.`,
  );
}

async function inputsOf(
  arrivals: Arrivals,
  chain: Chain<Link>,
  intervals: readonly Interval[],
  sought: string,
  definitionAt: Look["definitionAt"],
): Promise<Map<number, Input>> {
  const { step, entries, present, latest, vacated } = arrivals;
  const placed = [...arrivals.placed.values()].filter(({ name }) => !vacated.has(name));
  const extracts = placed.some(({ extract }) => extract) ? await listExtracts(chain) : undefined;
  const statOf = (file: Placed): Stat | undefined => {
    const saved = file.extract && extracts?.get(file.extract.file);
    if (file.extract && savesDeliveries(step)) return saved;
    return (latest.get(pathOf(file))?.name === file.name ? present.get(pathOf(file)) : undefined) ?? saved;
  };
  const absentFolder = await absentFolderOf(step, ALL_TIME);
  const loadsOnce = (interval: Interval): boolean => definitionAt(interval).copies === "once";
  const isOnce = intervals.some(loadsOnce);
  const asked = new Set(intervals.map(({ startMs }) => startMs));
  const found = new Map<string, FoundFile>();
  for (const file of placed) {
    const stat = statOf(file);
    if (stat !== undefined && (isOnce || asked.has(file.startMs)))
      found.set(file.name, {
        ...stat,
        ...(await withHash(stat, file.name, entries.get(file.startMs))),
        was: file.was,
        arrivedAs: "extract" in stat ? file.extract?.hash : undefined,
      });
  }
  // A file that was loaded and then archived still has its rows in the table.
  const archived = placed.flatMap((file) => (statOf(file) ? [] : (arrivals.loaded(file) ?? [])));
  if (isOnce) for (const file of await markCopies([...found.values()], archived)) found.set(file.name, file);
  const byInterval = groupBy(placed, ({ startMs }) => startMs);
  return new Map(
    intervals.map((interval): [number, Input] => {
      const { startMs } = interval;
      const own = byInterval.get(startMs) ?? [];
      const files = own
        .flatMap(({ name }) => found.get(name) ?? [])
        .map((file) => (loadsOnce(interval) ? file : { ...file, isCopy: undefined }));
      const entry = entries.get(startMs);
      // A lone file that failed here, and was then taken away, leaves no table that is short of its rows.
      const isSettled = entry?.built !== undefined || (entry !== undefined && files.length === 0);
      const gone = isSettled ? [] : own.filter((file) => !statOf(file)).map(({ name }) => name);
      const isOptional =
        entry?.built !== undefined || (absentFolder === undefined && (gone.length === 0 || files.length > 0));
      return [startMs, { sought, files, isOptional, gone, absentFolder }];
    }),
  );
}

/** As `Source.strandedFiles`. A file belongs to its interval for good, and so do new bytes under its name, unless they are a delivery of their own. */
export async function strandedFiles(
  step: Step,
  { entries, expiredFiles, warehouse }: Look,
): Promise<string | undefined> {
  if (expiredFiles.length === 0) return undefined;
  const arrivals = await look(step, await chainOf(step, warehouse), entries, expiredFiles).catch((error: unknown) =>
    codeOf(error) === "broken_record" ? undefined : Promise.reject(error),
  );
  const expired = new Set(expiredFiles.map(({ startMs }) => startMs));
  const names: string[] = [];
  for (const [name, file] of arrivals?.latest ?? []) {
    const [stat, known] = [arrivals?.present.get(name), arrivals?.loaded(file)];
    if (stat === undefined || known === undefined || !expired.has(file.startMs)) continue;
    // Its copy may have lost an erased person, so a delivery is known by the size that it had when it was last recorded.
    const hasGrown =
      file.extract !== undefined &&
      file.was !== undefined &&
      stat.stamp === file.stamp &&
      file.extract.size > Number.parseInt(known.stamp, 10);
    if (savesDeliveries(step) ? hasGrown : stat.stamp !== known.stamp && (await hashAt(stat.location)) !== known.hash)
      names.push(name);
  }
  return names.length === 0
    ? undefined
    : `${listSome(names, 3)} has new bytes, and belongs to an interval that has expired, so they are not loaded. Put the new rows in a file with a new name, and remove that one.`;
}

/** What is there for each of a step's intervals, by its record. */
export async function listArrivals(
  step: Step,
  intervals: readonly Interval[],
  { entries, nowMs, unrecorded, warehouse, definitionAt, expiredFiles }: Look,
): Promise<Map<number, Input>> {
  const sought = describePattern(undatedPatternOf(step));
  try {
    const chain = await chainOf(step, warehouse);
    const arrivals = await look(step, chain, entries, expiredFiles);
    if (unrecorded === "refused" && arrivals.links.length === 0)
      throw refusal(
        "no_record",
        `A worker does not find ${chain.place}, the record of arrivals.`,
        "Give the step a `saveAs` that every machine can reach.",
      );
    const link = unrecorded === "foreseen" ? await arrivals.next(nowMs) : undefined;
    if (link !== undefined) arrivals.add(link);
    return await inputsOf(arrivals, chain, intervals, sought, definitionAt);
  } catch (error) {
    if (codeOf(error) !== "broken_record") throw error;
    const fault = `the record of which interval each file arrived in is not whole: ${messageOf(error)}. Restore it. To begin a new one, remove what is left of it, and run with --rebuild ${step.name} --allow-loss`;
    return faultyInputs(intervals, sought, fault);
  }
}
