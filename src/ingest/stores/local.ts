import { randomBytes } from "node:crypto";
import { constants, existsSync, lstatSync, readdirSync, realpathSync, type Stats, statSync } from "node:fs";
import { copyFile, link, mkdir, open, rename, rm, writeFile } from "node:fs/promises";
import { hostname } from "node:os";
import { basename, dirname, join } from "node:path";
import { cached } from "../../collections.ts";
import { codeOf, failure } from "../../errors.ts";
import { asFatal } from "../../faults.ts";
import { shortHash } from "../../hash.ts";
import { isProcessAlive } from "../../scratch.ts";
import { hasWildcard, isData, literalPrefix, matching } from "./glob.ts";
import type { Stat, Store } from "./store.ts";

const ASIDE = `.daybook-${shortHash(hostname()).slice(0, 6)}-`;
const MAX_DEPTH = 32;

/** A path that is not there is no fault. One that may not be read is, or it would pass for missing. */
function unlessAbsent<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch (error) {
    if (codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR") return undefined;
    throw error;
  }
}

function statsOf(path: string): Stats | undefined {
  return unlessAbsent(() => statSync(path, { throwIfNoEntry: false }));
}

export function statFile(location: string): Stat | undefined {
  const stats = statsOf(location);
  if (stats === undefined || !stats.isFile()) return undefined;
  // A copy can keep the size and the modified time of the file that it replaces, but not the changed time.
  return { location, size: stats.size, stamp: `${stats.size}:${stats.mtimeMs}:${stats.ctimeMs}` };
}

function namesIn(folder: string, listings: Map<string, unknown>): string[] {
  return cached(listings, folder, () => unlessAbsent(() => readdirSync(folder).sort()) ?? []) as string[];
}

/** A wildcard would pass over it, and so over whatever is on a disk that is not mounted. */
function refuseBrokenLink(path: string): undefined {
  if (statsOf(path) === undefined && unlessAbsent(() => lstatSync(path))?.isSymbolicLink())
    throw failure("bad_file", `${path} is a link to something that is not there.`, "Mount that, or remove the link.");
  return undefined;
}

function expand(folder: string, segments: readonly string[], listings: Map<string, unknown>, depth: number): string[] {
  const [segment, ...rest] = segments;
  if (segment === undefined) return [folder];
  if (segment !== "**") {
    const names = hasWildcard(segment) ? matching(namesIn(folder, listings), segment) : [literalPrefix(segment)];
    const paths = names.map((name) => join(folder, name));
    if (rest.length > 0 && hasWildcard(segment)) for (const path of paths) refuseBrokenLink(path);
    return paths.flatMap((path) => expand(path, rest, listings, depth));
  }
  const inner = depth > MAX_DEPTH ? [] : matching(namesIn(folder, listings), "*").map((name) => join(folder, name));
  return [
    ...expand(folder, rest.length === 0 ? ["*"] : rest, listings, depth),
    ...inner
      .filter((path) => statsOf(path)?.isDirectory())
      .flatMap((path) => expand(path, segments, listings, depth + 1)),
  ];
}

async function flush(path: string): Promise<void> {
  const file = await open(path, "r");
  await file.sync().finally(() => file.close());
}

const swept = new Set<string>();

/** Removes the half-written files of killed processes, once for each folder. */
async function sweep(folder: string): Promise<void> {
  if (swept.has(folder)) return;
  swept.add(folder);
  for (const name of readdirSync(folder)) {
    const isOrphan = name.startsWith(ASIDE) && !isProcessAlive(Number.parseInt(name.slice(ASIDE.length), 10));
    if (isOrphan) await rm(join(folder, name), { force: true });
  }
}

/** Gives `use` a hidden path beside `location`, on the same disk, and removes whatever is left there. */
export async function aside<T>(location: string, use: (path: string) => Promise<T>): Promise<T> {
  const folder = dirname(location);
  await mkdir(folder, { recursive: true });
  await sweep(folder);
  const path = join(
    folder,
    `${ASIDE}${process.pid}-${randomBytes(4).toString("hex")}-${basename(location).slice(-100)}`,
  );
  try {
    return await use(path);
  } catch (error) {
    throw asFatal(error, folder);
  } finally {
    await rm(path, { force: true });
  }
}

export const localStore: Store = {
  stat: async (location) => statFile(location),

  async match(glob, listings): Promise<Stat[]> {
    const paths = hasWildcard(glob)
      ? [...new Set(expand("/", glob.split("/"), listings, 0))].filter((path) => isData(path, glob)).sort()
      : [literalPrefix(glob)];
    return paths.flatMap((path) => statFile(path) ?? (hasWildcard(glob) ? refuseBrokenLink(path) : undefined) ?? []);
  },

  hasFolder: async (location) => existsSync(`${location}/`),

  localCopy: async (location) => location,

  publish: (location, write) =>
    aside(location, async (path) => {
      const result = await write(path);
      await flush(path);
      await rename(path, location);
      await flush(dirname(location));
      return result;
    }),

  async put(location, path): Promise<void> {
    const folder = dirname(location);
    const made = await mkdir(folder, { recursive: true });
    await copyFile(path, location, constants.COPYFILE_FICLONE);
    await flush(location);
    for (
      let each = folder;
      each.length >= (made === undefined ? folder : dirname(made)).length && each !== "/";
      each = dirname(each)
    )
      await flush(each);
  },

  remove: (location) => rm(location, { force: true, recursive: location.endsWith("/") }),

  create: (location, text) =>
    aside(location, async (path) => {
      await writeFile(path, text);
      await flush(path);
      try {
        // Some file systems have no links.
        await link(path, location).catch(() => copyFile(path, location, constants.COPYFILE_EXCL));
      } catch (error) {
        if (codeOf(error) === "EEXIST") return false;
        throw error;
      }
      await flush(dirname(location));
      return true;
    }),
};

/** An absolute path with its links resolved, as far as it exists. */
export function realPath(path: string): string {
  return existsSync(path) || dirname(path) === path
    ? realpathSync(path)
    : join(realPath(dirname(path)), basename(path));
}
