// The files that Daybook has written for a pipeline, and which of them an erasure cannot vouch for.

import { existsSync, readdirSync } from "node:fs";
import { join, posix } from "node:path";
import { listOf } from "../../collections.ts";
import type { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { DaybookError } from "../../errors.ts";
import { copiesFolderOf, locationOf, recordFolderOf } from "../../ingest/locations.ts";
import { isRemote, storeOf } from "../../ingest/stores/choose.ts";
import { PLACES } from "../../ledger/notes.ts";
import { recordsFolderOf, shownFrom } from "../../lifecycle/place.ts";
import { scrubSaved } from "../../lifecycle/scrub.ts";
import { expiredInputsOf } from "../../plan/fates.ts";
import { filesOf } from "../../plan/planner.ts";
import { withAncestors } from "../../project/graph.ts";
import type { Pipeline, Step } from "../../project/step.ts";
import { escapeGlob } from "../../project/template/escape.ts";
import { locateExport } from "../../proof/audit/exports.ts";
import { sourceOf } from "../../sources/source.ts";

/** Whether people's rows may reach it. */
export function isReached(pipeline: Pick<Pipeline, "graph">, step: Step): boolean {
  return [...withAncestors(pipeline, [step])].some(({ personal }) => personal !== undefined);
}

async function matching(glob: string): Promise<string[]> {
  return (await (await storeOf(glob)).match(glob, new Map())).map(({ location }) => location);
}

async function filesUnder(folder: string): Promise<string[]> {
  if (isRemote(folder)) return matching(`${escapeGlob(folder)}/**`);
  const found = existsSync(folder) ? readdirSync(folder, { recursive: true, withFileTypes: true }) : [];
  return found.filter((each) => each.isFile()).map(({ parentPath, name }) => join(parentPath, name));
}

/** A hidden file is a record, and holds no rows. */
async function rowFilesUnder(folder: string): Promise<string[]> {
  return (await filesUnder(folder)).filter((location) => !location.slice(folder.length).includes("/."));
}

/** The saved input of a step's intervals, by whether it loads. */
async function inputsOf(snapshot: LiveSnapshot, step: Step): Promise<Map<string, boolean>> {
  if (step.source === undefined || sourceOf(step).hasSaved === undefined) return new Map();
  await snapshot.finder.listAll(undefined, [step]);
  const saved = snapshot
    .planner()
    .cellsOf(step)
    .flatMap((cell) =>
      filesOf(cell)
        .filter((file) => sourceOf(step).hasSaved?.(file))
        .map(({ location }) => [location, cell.state !== "failed"] as const),
    );
  return new Map(saved);
}

/**
 * Takes erased people out of what a source has saved and no interval uses, as after an edit of its timetable.
 * Gives the files that it could not read. A `saveAs` is left alone, since a file there may be the user's.
 */
export async function scrubUnused(snapshot: LiveSnapshot, signal: AbortSignal | undefined): Promise<string[]> {
  const { pipeline } = snapshot;
  const unread: string[] = [];
  for (const step of [...pipeline.steps.values()].filter(
    (each) => each.personal && each.source && sourceOf(each).hasSaved,
  )) {
    const used = await inputsOf(snapshot, step);
    const folder = step.extracts
      ? join(pipeline.dir, copiesFolderOf(pipeline.name, step.name))
      : `${locationOf(recordFolderOf(step, "arrivals"))}/files`;
    for (const location of (await rowFilesUnder(folder)).filter((each) => !used.has(each)))
      await scrubSaved(step, step.grid.at(0), { location, name: shownFrom(pipeline, location) }, signal).catch(
        (error: unknown) => {
          if (!(error instanceof DaybookError) || signal?.aborted) throw error;
          unread.push(location);
        },
      );
  }
  return unread;
}

/** By location. With each that the erasure has not been through, why not. */
export async function savedFilesOf(snapshot: LiveSnapshot): Promise<Map<string, string | undefined>> {
  const { pipeline, ledger } = snapshot;
  const files = new Map<string, string | undefined>();
  const add = (locations: readonly string[], why?: string): void => {
    for (const location of locations) files.set(location, why);
  };
  for (const folder of [join(pipeline.dir, ".daybook"), recordsFolderOf(pipeline)]) add(await filesUnder(folder));
  const extracts = join(pipeline.dir, copiesFolderOf(pipeline.name, ""));
  const folders = existsSync(extracts)
    ? readdirSync(extracts, { withFileTypes: true }).filter((each) => each.isDirectory())
    : [];
  for (const { name } of folders)
    if (/^\w+(\.(dropped|replaced)-.*)?$/.test(name) && !pipeline.steps.has(name))
      add(await rowFilesUnder(join(extracts, name)), "is no step's");
  for (const [glob, name] of Object.entries(ledger.note(PLACES) ?? {})) {
    const step = pipeline.steps.get(name);
    const found = await matching(isRemote(glob) ? glob : posix.resolve(escapeGlob(pipeline.dir), glob));
    add(found, step && !isReached(pipeline, step) ? undefined : "is no interval's");
  }
  for (const step of pipeline.steps.values()) {
    for (const name of step.templates.record === undefined ? [] : ["chain", "arrivals", "sent"])
      add(await filesUnder(locationOf(recordFolderOf(step, name))));
    for (const [location, loads] of await inputsOf(snapshot, step))
      add([location], loads || !step.personal ? undefined : "does not load");
    if (step.output !== "file") continue;
    const expiredInputAt = isReached(pipeline, step) ? expiredInputsOf(snapshot, step) : undefined;
    for (const entry of ledger.entriesOf(step.id).values())
      add(listOf(locateExport(step, entry)), expiredInputAt?.(entry) ? "cannot be written again" : undefined);
  }
  return files;
}
