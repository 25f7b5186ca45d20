import { inParallel } from "../collections.ts";
import { refusal } from "../errors.ts";
import { type Pipeline, type Step, scopeOf } from "../pipeline/model.ts";
import { escapeGlob } from "../pipeline/template/escape.ts";
import type { FoundFile, Input } from "../plan/inputs.ts";
import type { Entry } from "../plan/ledger.ts";
import { nameOf } from "../time/format.ts";
import { type Interval, isOpening } from "../time/interval.ts";
import { hashFile } from "./bytes.ts";
import { describePlace, locationOf, type Place, placeFor, placeOf } from "./locations.ts";
import { Scratch } from "./scratch.ts";
import { literalPrefix } from "./stores/glob.ts";
import { type Stat, storeOf } from "./stores/store.ts";

/** Hides the wait for a remote store. */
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

function markerFor(pipeline: Pipeline, step: Step, interval: Interval, files: Place): Place | undefined {
  const { marker } = step.templates;
  if (marker === undefined || isOpening(interval)) return undefined;
  const place = placeOf(pipeline, marker, scopeOf(pipeline, step, interval), false);
  const name = place.show(locationOf(place));
  if (name.includes("/") || marker.source.includes("/")) return place;
  const folder = literalPrefix(files.glob).replace(/[^/]*$/, "");
  return { ...files, glob: escapeGlob(folder + name) };
}

/** Looks at what is there for each interval. A file's content is read only if it was loaded and its stamp changed. */
export async function listInputs(
  pipeline: Pipeline,
  step: Step,
  intervals: readonly Interval[],
  entries: ReadonlyMap<number, Entry>,
): Promise<Map<number, Input>> {
  const inputs = new Map<number, Input>();
  const owners = new PathOwners(step, entries.values());
  const listings = new Map<string, unknown>();
  await inParallel(intervals, LOOKS_AT_ONCE, async (interval) => {
    const place = placeFor(pipeline, step, interval);
    if (place === undefined) return void inputs.set(interval.startMs, { sought: "`history`", files: [] });
    const sought = describePlace(place);
    owners.claim(sought, interval);
    const marker = markerFor(pipeline, step, interval, place);
    const markerAt = marker && locationOf(marker);
    if (markerAt !== undefined && (await (await storeOf(markerAt)).stat(markerAt)) === undefined) {
      return void inputs.set(interval.startMs, { sought, files: [], absentMarker: marker && describePlace(marker) });
    }
    const files: FoundFile[] = [];
    for (const stat of await (await storeOf(place.glob)).match(place.glob, listings)) {
      if (stat.location === markerAt) continue;
      const name = place.show(stat.location);
      owners.claim(name, interval);
      files.push(await withHash(stat, name, entries.get(interval.startMs)));
    }
    inputs.set(interval.startMs, { sought, files });
  });
  return inputs;
}
