// The lake's files. None is ever changed, so a copy of one is good for as long as it is kept.

import { linkSync, rmSync, statSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { cached, inParallel, sum } from "../../collections.ts";
import { type DaybookError, failure } from "../../errors.ts";
import { isRemote, storeOf } from "../../ingest/stores/choose.ts";
import { statFile } from "../../ingest/stores/local.ts";
import { insisting } from "../../ingest/stores/s3-faults.ts";
import { Scratch, scratchPath } from "../../scratch.ts";
import { report } from "./measures.ts";

export const AT_ONCE = 8;
const MOST_CACHED_BYTES = 10 * 1024 ** 3;

interface Copy {
  readonly path: Promise<string>;
  bytes: number;
  users: number;
}

/** This process's copies of remote files, those used longest ago first. */
const copies = new Map<string, Copy>();

/** Iceberg's metadata has URLs, and stores take a local file by its path. */
export function inStore(location: string): string {
  return location.replace(/^file:(\/\/)?/, "").replace(/^s3[an]:/, "s3:");
}

export function lostFile(location: string, how: string = ""): DaybookError {
  return failure(
    "lost_file",
    `The lake has lost ${how}${inStore(location)}.`,
    location.endsWith(".parquet")
      ? "Restore it, or build its table again with `daybook run --rebuild <step>`."
      : "Restore it. Or delete its table's row from iceberg_tables, and build that again with `daybook run --apply-changes`, which needs all its input.",
  );
}

async function download(location: string, path: string): Promise<string> {
  const store = await storeOf(location);
  try {
    await insisting(location, () => store.localCopy(location, () => path, undefined));
  } catch (error) {
    rmSync(path, { force: true });
    throw (await store.stat(location)) === undefined ? lostFile(location) : error;
  }
  report({ readBytes: statSync(path).size });
  return path;
}

function copyOf(location: string): Copy {
  const copy = cached(copies, location, () => {
    const fresh: Copy = { path: download(location, scratchPath(".parquet")), bytes: 0, users: 0 };
    fresh.path.then(
      (path) => Object.assign(fresh, { bytes: statSync(path).size }),
      () => copies.delete(location),
    );
    return fresh;
  });
  copies.delete(location);
  copies.set(location, copy);
  return copy;
}

async function evict(): Promise<void> {
  let total = sum(copies.values(), ({ bytes }) => bytes);
  for (const [location, { path, bytes, users }] of copies) {
    if (total <= MOST_CACHED_BYTES) return;
    if (users > 0 || !copies.delete(location)) continue;
    total -= bytes;
    rmSync(await path, { force: true });
  }
}

/** Gives `action` a path on this machine for each file. */
export async function withLocalFiles<T>(
  locations: Iterable<string>,
  action: (paths: ReadonlyMap<string, string>) => Promise<T>,
): Promise<T> {
  const [paths, held] = [new Map<string, string>(), [] as Copy[]];
  try {
    await inParallel(new Set(locations), AT_ONCE, async (location) => {
      const place = inStore(location);
      if (!isRemote(place)) {
        if (statFile(place) === undefined) throw lostFile(location);
        return void paths.set(location, place);
      }
      const copy = copyOf(place);
      copy.users++;
      held.push(copy);
      paths.set(location, await copy.path);
    });
    return await action(paths);
  } finally {
    for (const copy of held) copy.users--;
    if (held.length > 0) await evict();
  }
}

export function readLakeFile(location: string): Promise<Buffer> {
  const place = inStore(location);
  if (!isRemote(place)) return withLocalFiles([location], () => readFile(place));
  return Scratch.during(async (scratch) => readFile(await download(place, scratch.path())));
}

/** Puts a file of rows in the lake, and keeps a copy for the steps that read it next. */
export async function upload(location: string, path: string): Promise<void> {
  await (await storeOf(location)).put(inStore(location), path);
  if (!isRemote(location)) return;
  const kept = scratchPath(".parquet");
  linkSync(path, kept);
  copies.set(location, { path: Promise.resolve(kept), bytes: statSync(kept).size, users: 0 });
  await evict();
}

export function writeLakeFile(location: string, bytes: Buffer): Promise<void> {
  return Scratch.during(async (scratch) => {
    const path = scratch.path();
    await writeFile(path, bytes);
    await (await storeOf(location)).put(inStore(location), path);
  });
}

/** One that ends with a slash is a folder. */
export async function removeLakeFile(location: string): Promise<void> {
  await (await storeOf(location)).remove(inStore(location));
}
