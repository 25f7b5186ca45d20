import { groupBy, inParallel } from "../collections.ts";
import { refusal } from "../errors.ts";
import type { Entry } from "../ledger/records.ts";
import { compareFiles, type FoundFile, type Input } from "../plan/inputs.ts";
import { awaitsFiles, type Step, templateContext } from "../project/step.ts";
import { escapeGlob } from "../project/template/escape.ts";
import { nameOf } from "../time/format.ts";
import { type Interval, isOpening } from "../time/interval.ts";
import { hashFile } from "./bytes.ts";
import { describePattern, type FilePattern, locationOf, patternFor, patternOf } from "./locations.ts";
import { Scratch } from "./scratch.ts";
import { isRemote, storeOf } from "./stores/choose.ts";
import { literalPrefix } from "./stores/glob.ts";
import { statFile } from "./stores/local.ts";
import type { Stat } from "./stores/store.ts";

/** Several at once, since each request to S3 takes a while. */
const LOOKS_AT_ONCE = 8;

/** Notices two intervals that would read, or write, the same file. */
export class PathOwners {
  private readonly owners = new Map<string, Interval>();
  private readonly step: Step;

  /** `entries` brings in the files of intervals that are not being looked at now. */
  constructor(step: Step, entries: Iterable<Entry> = []) {
    this.step = step;
    for (const entry of entries) {
      if (entry.built?.definition !== step.definition) continue;
      for (const file of entry.built.files ?? []) this.owners.set(file.name, entry);
    }
  }

  claim(name: string, interval: Interval): void {
    const owner = this.owners.get(name) ?? interval;
    this.owners.set(name, owner);
    if (owner.startMs === interval.startMs) return;
    const { zone } = this.step.grid;
    throw refusal(
      "same-path",
      `Step "${this.step.name}": ${nameOf(owner, zone)} and ${nameOf(interval, zone)} both have the path ${name}.`,
      isOpening(owner) || isOpening(interval)
        ? "Make `history` match only the files from before `start`."
        : "Give each interval a path of its own, with {{ ds }} for days or {{ ts_nodash }} for hours. For one fixed file, use table({ path }).",
    );
  }
}

async function withHash(stat: Stat, name: string, entry: Entry | undefined): Promise<FoundFile> {
  const loaded = entry?.built?.files;
  const { location, size, stamp } = stat;
  const known = loaded?.find((file) => file.name === name && file.stamp === stamp);
  if (loaded === undefined || known !== undefined) return { location, size, stamp, name, hash: known?.hash };
  const store = await storeOf(location);
  const hash = await Scratch.during(async (scratch) =>
    hashFile(await store.localCopy(location, () => scratch.path(), undefined)),
  );
  return { location, size, stamp, name, hash };
}

function markerFor(step: Step, interval: Interval, files: FilePattern): FilePattern | undefined {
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
    !/[*?[{]/.test(path.source.replace(/\{\{.*?\}\}/g, ""))
  );
}

/** The usual case, found without rendering a template: the file that was loaded is there as it was. */
function asLoaded(step: Step, entry: Entry | undefined, interval: Interval): Input | undefined {
  const file =
    entry?.built?.definition === step.definition && entry.endMs === interval.endMs ? entry.built.files?.[0] : undefined;
  if (file === undefined || isOpening(interval) || isRemote(file.name)) return undefined;
  const stat = statFile(file.name.startsWith("/") ? file.name : `${step.pipeline.dir}/${file.name}`);
  if (stat?.stamp !== file.stamp) return undefined;
  return {
    sought: file.name,
    files: [{ location: stat.location, size: stat.size, stamp: file.stamp, name: file.name, hash: file.hash }],
  };
}

/** A file that was moved to another interval's pattern would otherwise have its rows in both. A move keeps its time. */
async function noticeMoves(inputs: Map<number, Input>, entries: ReadonlyMap<number, Entry>): Promise<void> {
  const sizeAndTime = (stamp: string): string => stamp.replace(/:[^:]*$/, "");
  const gone = [...inputs].flatMap(([startMs, input]) => {
    const built = entries.get(startMs)?.built;
    const names = built?.rows ? compareFiles(built.files ?? [], input.files).gone : [];
    return (built?.files ?? [])
      .filter(({ name, stamp }) => names.includes(name) && stamp.includes(":"))
      .map((file) => ({ startMs, input, file }));
  });
  if (gone.length === 0) return;
  const found = groupBy(
    [...inputs.values()].flatMap(({ files }) => files),
    ({ stamp }) => sizeAndTime(stamp),
  );
  for (const { startMs, input, file } of gone) {
    for (const other of found.get(sizeAndTime(file.stamp)) ?? []) {
      if ((other.hash ?? (await hashFile(other.location))) === file.hash)
        inputs.set(startMs, { ...input, movedTo: other.name });
    }
  }
}

/** Looks at what is there for each interval. A file's content is read only if it was loaded and its stamp changed. */
export async function listInputs(
  step: Step,
  intervals: readonly Interval[],
  entries: ReadonlyMap<number, Entry>,
): Promise<Map<number, Input>> {
  const inputs = new Map<number, Input>();
  const listings = new Map<string, unknown>();
  const isFixed = hasFixedNames(step);
  const rest = intervals.filter((interval) => {
    const input = isFixed ? asLoaded(step, entries.get(interval.startMs), interval) : undefined;
    if (input !== undefined) inputs.set(interval.startMs, input);
    return input === undefined;
  });
  const owners = new PathOwners(step, rest.length === 0 ? [] : entries.values());
  await inParallel(rest, LOOKS_AT_ONCE, async (interval) => {
    const pattern = patternFor(step, interval);
    if (pattern === undefined) return void inputs.set(interval.startMs, { sought: "`history`", files: [] });
    const sought = describePattern(pattern);
    owners.claim(sought, interval);
    const marker = markerFor(step, interval, pattern);
    const markerAt = marker && locationOf(marker);
    if (markerAt !== undefined && (await (await storeOf(markerAt)).stat(markerAt)) === undefined) {
      return void inputs.set(interval.startMs, { sought, files: [], absentMarker: marker && describePattern(marker) });
    }
    const files: FoundFile[] = [];
    for (const stat of await (await storeOf(pattern.glob)).match(pattern.glob, listings)) {
      if (stat.location === markerAt) continue;
      const name = pattern.show(stat.location);
      owners.claim(name, interval);
      files.push(await withHash(stat, name, entries.get(interval.startMs)));
    }
    inputs.set(interval.startMs, { sought, files });
  });
  if (rest.length > 0) await noticeMoves(inputs, entries);
  return inputs;
}
