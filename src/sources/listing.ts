import { groupBy, inParallel } from "../collections.ts";
import { refusal } from "../errors.ts";
import { hashFile } from "../ingest/bytes.ts";
import { LIMITS } from "../ingest/limits.ts";
import {
  absentFolderOf,
  describePattern,
  type FilePattern,
  locationOf,
  patternFor,
  patternOf,
} from "../ingest/locations.ts";
import { isRemote, storeOf } from "../ingest/stores/choose.ts";
import { literalPrefix } from "../ingest/stores/glob.ts";
import { statFile } from "../ingest/stores/local.ts";
import type { Stat } from "../ingest/stores/store.ts";
import type { CompactedRange } from "../ledger/compacted.ts";
import type { Entry, FileRecord } from "../ledger/records.ts";
import { StepEntries } from "../ledger/step-entries.ts";
import { compareFiles, inputAsLoaded, pathOfLoaded } from "../plan/inputs.ts";
import type { FoundFile, Input } from "../project/source.ts";
import { awaitsFiles, type Step, templateContext } from "../project/step.ts";
import { escapeGlob } from "../project/template/escape.ts";
import { Scratch } from "../scratch.ts";
import { formatCount } from "../text.ts";
import { nameOf } from "../time/format.ts";
import { type Interval, isOpening } from "../time/interval.ts";
import type { Look } from "./source.ts";

/** Several at once, since each request to S3 takes a while. */
export const LOOKS_AT_ONCE = 8;

/** Notices two intervals that would read, or write, the same file. */
export class PathOwners {
  private readonly owners = new Map<string, Interval>();
  private readonly step: Step;
  /** Each is unpacked only for a name that may be in it. */
  private readonly compactedRanges: Set<CompactedRange>;

  /** `entries` brings in the files of intervals that are not being looked at now. */
  constructor(step: Step, entries: StepEntries = new StepEntries()) {
    this.step = step;
    this.compactedRanges = new Set(entries.compactedRanges);
    this.learn(entries.loose.values());
  }

  private learn(entries: Iterable<Entry>): void {
    for (const entry of entries) {
      if (entry.built?.definition !== this.step.definition) continue;
      for (const file of entry.built.files ?? []) this.owners.set(file.name, entry);
    }
  }

  claim(name: string, interval: Interval): void {
    for (const compacted of this.compactedRanges) {
      const { files } = compacted.record;
      if (files === undefined || name < files.first || name > files.last) continue;
      this.compactedRanges.delete(compacted);
      this.learn(compacted.entries());
    }
    const owner = this.owners.get(name) ?? interval;
    this.owners.set(name, owner);
    if (owner.startMs === interval.startMs) return;
    const { zone } = this.step.grid;
    throw refusal(
      "same-path",
      `Step "${this.step.name}": ${nameOf(owner, zone)} and ${nameOf(interval, zone)} both have the path ${name}.`,
      isOpening(owner) || isOpening(interval)
        ? "Make `history` match only the files from before `start`."
        : "Give each interval a path of its own, with {{ ds }} for days or {{ ts_nodash }} for hours. For names with no date, set `byArrival`. To load one fixed file, use table({ path }); to write one, read only with ref().",
    );
  }
}

export async function hashAt(location: string): Promise<string> {
  const store = await storeOf(location);
  return Scratch.during(async (scratch) => hashFile(await store.localCopy(location, () => scratch.path(), undefined)));
}

const recordsByName = new WeakMap<readonly FileRecord[], Map<string, FileRecord>>();

/** A file's content is read only if its interval was loaded, and it is new there or its stamp changed. */
export async function withHash(
  { location, size, stamp }: Stat,
  name: string,
  entry: Entry | undefined,
): Promise<FoundFile> {
  const loaded = entry?.built?.files;
  if (loaded === undefined) return { location, size, stamp, name };
  if (!recordsByName.has(loaded)) recordsByName.set(loaded, new Map(loaded.map((file) => [file.name, file])));
  const known = recordsByName.get(loaded)?.get(name);
  return { location, size, stamp, name, hash: known?.stamp === stamp ? known.hash : await hashAt(location) };
}

/** Marks each file that has the bytes of an earlier one, or of one that is `archived` and still has its rows loaded. */
export async function markCopies(
  files: readonly FoundFile[],
  archived: readonly FileRecord[] = [],
): Promise<FoundFile[]> {
  const seen = new Set(archived.filter(({ isCopy }) => !isCopy).map(({ hash, arrivedAs = hash }) => arrivedAs));
  const bySize = groupBy(files, ({ size }) => size);
  const marked: FoundFile[] = [];
  for (const file of files) {
    const isAlone = archived.length === 0 && bySize.get(file.size)?.length === 1;
    const hash = isAlone ? undefined : (file.hash ?? (await hashAt(file.location)));
    marked.push(hash === undefined ? file : { ...file, hash, isCopy: seen.has(file.arrivedAs ?? hash) || undefined });
    if (hash !== undefined) seen.add(file.arrivedAs ?? hash);
  }
  return marked;
}

/** What a move leaves of a stamp: a local file's size and modified time, or the whole of an ETag. */
export function sizeAndTime(stamp: string): string {
  return stamp.replace(/:[^:]*$/, "");
}

export function markerFor(step: Step, interval: Interval, files: FilePattern): FilePattern | undefined {
  const { marker } = step.templates;
  if (marker === undefined || isOpening(interval)) return undefined;
  const pattern = patternOf(step.pipeline, marker, templateContext(step, interval), false);
  const name = pattern.show(locationOf(pattern));
  if (name.includes("/") || marker.source.includes("/")) return pattern;
  const folder = literalPrefix(files.glob).replace(/[^/]*$/, "");
  return { ...files, glob: escapeGlob(folder + name) };
}

/** Whether each interval has one file, whose name the definition alone decides. */
function hasFixedNames(step: Step): boolean {
  const { path, marker } = step.templates;
  return (
    awaitsFiles(step) &&
    marker === undefined &&
    path?.scan.names.has("env_var") === false &&
    // A tag may print a wildcard too.
    !/[*?[{]|\bsafe\b/.test(path.source.replace(/\{\{(.*?)\}\}/g, "$1"))
  );
}

/** The usual case, found without rendering a template: the file that was loaded is there as it was. */
function asLoaded(step: Step, entry: Entry | undefined, interval: Interval): Input | undefined {
  if (entry?.built?.definition !== step.definition || entry.endMs !== interval.endMs || isOpening(interval))
    return undefined;
  const input = inputAsLoaded(step.pipeline.dir, entry);
  const file = input?.files[0];
  return file !== undefined && !isRemote(file.name) && statFile(file.location)?.stamp === file.stamp
    ? input
    : undefined;
}

/** Whether that holds for each interval of a compacted range. */
export function isAsLoaded(step: Step, compacted: CompactedRange): boolean {
  const stampOf = (name: string): string | undefined =>
    isRemote(name) ? undefined : statFile(pathOfLoaded(step.pipeline.dir, name))?.stamp;
  return hasFixedNames(step) && compacted.record.definition === step.definition && compacted.hasStamps(stampOf);
}

/** A file that was moved to another interval's pattern would otherwise have its rows in both. A move keeps its time. */
async function noticeMoves(
  step: Step,
  inputs: Map<number, Input>,
  entries: StepEntries,
  unchanged: readonly CompactedRange[],
): Promise<void> {
  const gone = [...inputs].flatMap(([startMs, input]) => {
    const built = entries.get(startMs)?.built;
    const names = new Set(built?.rows ? compareFiles(built.files ?? [], input.files).gone : []);
    return (built?.files ?? [])
      .filter(({ name, stamp }) => names.has(name) && stamp.includes(":"))
      .map((file) => ({ startMs, input, file }));
  });
  if (gone.length === 0) return;
  const others = unchanged
    .flatMap((compacted) => compacted.entries())
    .flatMap((entry) => inputAsLoaded(step.pipeline.dir, entry) ?? []);
  const found = groupBy(
    [...inputs.values(), ...others].flatMap(({ files }) => files),
    ({ stamp }) => sizeAndTime(stamp),
  );
  for (const { startMs, input, file } of gone) {
    for (const other of found.get(sizeAndTime(file.stamp)) ?? []) {
      if ((other.hash ?? (await hashAt(other.location))) === file.hash)
        inputs.set(startMs, { ...input, movedTo: other.name });
    }
  }
}

function refuseTooManyFiles({ name }: Step, sought: string, count: number): void {
  if (count <= LIMITS.filesInInterval) return;
  const message = `Step "${name}": ${sought} matches ${formatCount(count)} files, and one interval takes at most ${formatCount(LIMITS.filesInInterval)}.`;
  throw refusal("limit", message, "Use a finer timetable, or join the files into larger ones.");
}

/** Looks at what is there for each interval. The files of the `unchanged` compacted ranges have just been found. */
export async function listInputs(
  step: Step,
  intervals: readonly Interval[],
  { entries, unchanged }: Look,
): Promise<Map<number, Input>> {
  const inputs = new Map<number, Input>();
  const listings = new Map<string, unknown>();
  const isFixed = hasFixedNames(step);
  const rest = intervals.filter((interval) => {
    const input = isFixed ? asLoaded(step, entries.get(interval.startMs), interval) : undefined;
    if (input !== undefined) inputs.set(interval.startMs, input);
    return input === undefined;
  });
  const owners = new PathOwners(step, rest.length === 0 ? undefined : entries);
  await inParallel(rest, LOOKS_AT_ONCE, async (interval) => {
    const pattern = patternFor(step, interval);
    if (pattern === undefined) return void inputs.set(interval.startMs, { sought: "`history`", files: [] });
    const sought = describePattern(pattern);
    owners.claim(sought, interval);
    const marker = markerFor(step, interval, pattern);
    const markerAt = marker && locationOf(marker);
    const lacksMarker = markerAt !== undefined && (await (await storeOf(markerAt)).stat(markerAt)) === undefined;
    const mayBeEmpty = !isOpening(interval) && step.source?.isOptionalAt?.(interval.startMs, step.grid.zone) === true;
    const matches = lacksMarker && !mayBeEmpty ? [] : await (await storeOf(pattern.glob)).match(pattern.glob, listings);
    refuseTooManyFiles(step, sought, matches.length);
    const stats = matches.filter(({ location }) => location !== markerAt);
    // Files that await their marker are not the same as no files.
    const isEmpty = mayBeEmpty && stats.length === 0;
    const absentFolder =
      isEmpty && entries.get(interval.startMs)?.built === undefined ? await absentFolderOf(step, interval) : undefined;
    if (absentFolder !== undefined) return void inputs.set(interval.startMs, { sought, files: [], absentFolder });
    const isOptional = isEmpty || undefined;
    if (lacksMarker)
      return void inputs.set(interval.startMs, {
        sought,
        files: [],
        isOptional,
        absentMarker: marker && describePattern(marker),
      });
    const files: FoundFile[] = [];
    for (const stat of stats) {
      const name = pattern.show(stat.location);
      owners.claim(name, interval);
      files.push(await withHash(stat, name, entries.get(interval.startMs)));
    }
    // Of "a.csv" and "a (1).csv", the shorter name is the original's.
    const own =
      step.copies === "once" ? await markCopies(files.toSorted((a, b) => a.name.length - b.name.length)) : files;
    inputs.set(interval.startMs, { sought, files: own, isOptional });
  });
  if (rest.length > 0) await noticeMoves(step, inputs, entries, unchanged);
  return inputs;
}

export function withLocalCopy<T>({ location }: Pick<Stat, "location">, use: (path: string) => Promise<T>): Promise<T> {
  return Scratch.during(async (scratch) =>
    use(await (await storeOf(location)).localCopy(location, () => scratch.path(), undefined)),
  );
}
