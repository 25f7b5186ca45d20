// Files that lie among a source's own, and that no interval of any step takes.

import { groupBy } from "../../collections.ts";
import type { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { DaybookError, present } from "../../errors.ts";
import { type FilePattern, patternFor } from "../../ingest/locations.ts";
import { storeOf } from "../../ingest/stores/choose.ts";
import { hasWildcard, literalPrefix, matching } from "../../ingest/stores/glob.ts";
import { dueCount } from "../../plan/due.ts";
import type { FoundFile } from "../../project/source.ts";
import { awaitsFiles, intervalAt, isWhole, type Step } from "../../project/step.ts";
import { markerFor } from "../../sources/listing.ts";
import { listSome } from "../../text.ts";
import { OPENING } from "../../time/grid.ts";
import { DAY_MS } from "../../time/interval.ts";

export interface UnclaimedFile {
  readonly pipeline: string;
  readonly step: string;
  readonly file: string;
}

/** A file that came early is taken by its interval in time. This many of those to come are tried. */
const INTERVALS_AHEAD = 1000;
/** Two intervals that differ in every part of their dates. */
const PROBES = [Date.UTC(2001, 1, 3, 4, 5, 6), Date.UTC(2012, 9, 27, 13, 47, 36)].map((startMs) => ({
  startMs,
  endMs: startMs + DAY_MS,
}));
const OWN_FILES = /\/(package(-lock)?|tsconfig)\.json$/;

function endingOf(name: string): string | undefined {
  return /\.[a-z]\w*(\.gz)?$/i.exec(name)?.[0];
}

/** A glob for the folders in which a step's files may lie, whatever their dates. */
function foldersOf([first, second]: FilePattern[]): string {
  const others = second?.glob.split("/") ?? [];
  const anyDate = (part: string): string => part.replace(/\d+/g, "[0-9]*");
  const parts = (first?.glob.split("/") ?? []).slice(0, -1).map((part, at) => {
    const other = others[at] ?? "";
    return part === other ? part : anyDate(part) === anyDate(other) && !part.includes("[") ? anyDate(part) : "*";
  });
  return parts.join("/");
}

/** Every glob that a step takes, writes or waits for. */
function* globsOf(step: Step, nowMs: number): Generator<string> {
  if (step.templates.path === undefined) return;
  const count = isWhole(step) || step.source?.isUndated ? 1 : dueCount(step, nowMs) + INTERVALS_AHEAD;
  for (let index = step.hasHistory ? OPENING : 0; index < count; index++) {
    const interval = intervalAt(step, index);
    if (interval.startMs >= step.grid.limitMs) return;
    const pattern = patternFor(step, interval, step.output === "file" || step.origin !== undefined);
    if (pattern === undefined) continue;
    yield pattern.glob;
    const marker = markerFor(step, interval, pattern);
    if (marker !== undefined) yield marker.glob;
  }
}

async function filesAround(step: Step, own: readonly FoundFile[]): Promise<Map<string, string>> {
  const patterns = PROBES.map((probe) => present(patternFor(step, probe), "the step's path"));
  const [pattern] = patterns as [FilePattern];
  const stated = endingOf(pattern.glob);
  const endings = new Set(
    (stated === undefined ? own.flatMap(({ name }) => endingOf(name) ?? []) : [stated]).map((ending) =>
      ending.toLowerCase(),
    ),
  );
  const glob = `${foldersOf(patterns)}/*`;
  const stats = await (await storeOf(glob)).match(glob, new Map());
  const taken = new Set(own.map(({ location }) => location));
  return new Map(
    stats
      .filter(
        ({ location }) =>
          !taken.has(location) && endings.has(endingOf(location)?.toLowerCase() ?? "") && !OWN_FILES.test(location),
      )
      .map(({ location }) => [location, pattern.show(location)]),
  );
}

/** `everyStep` is all in the file, since a neighbour may be another pipeline's. */
export async function unclaimedFiles(snapshot: LiveSnapshot, everyStep: readonly Step[]): Promise<UnclaimedFile[]> {
  const strays = new Map<string, UnclaimedFile>();
  for (const step of [...snapshot.pipeline.steps.values()].filter(awaitsFiles)) {
    const own = [...(snapshot.inputs.get(step.id)?.values() ?? [])].flatMap(({ files }) => files);
    for (const [location, file] of await filesAround(step, own))
      if (!strays.has(location)) strays.set(location, { pipeline: step.pipeline.name, step: step.name, file });
  }
  const locations = [...strays.keys()].sort();
  for (const step of everyStep) {
    try {
      for (const glob of strays.size === 0 ? [] : globsOf(step, snapshot.nowMs))
        for (const location of hasWildcard(glob) ? matching(locations, glob) : [literalPrefix(glob)])
          strays.delete(location);
    } catch (error) {
      // Another pipeline's path may need a variable that is not set here. It then claims nothing.
      if (!(error instanceof DaybookError)) throw error;
    }
  }
  return [...strays.values()];
}

export function describeUnclaimed(files: readonly UnclaimedFile[]): string[] {
  return [...groupBy(files, ({ step }) => step)].map(
    ([step, own]) =>
      `"${step}" has unclaimed files among its own, which no interval takes: ${listSome(
        own.map(({ file }) => file),
        10,
      )}. To load them, fix \`path\`, \`start\` or the timetable, or set \`history\` or \`byArrival\`.`,
  );
}
