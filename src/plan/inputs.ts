import { groupBy } from "../collections.ts";
import type { Entry, FileRecord } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import type { FoundFile, Input } from "../project/source.ts";

/** By step, then by the interval's start. An interval that is not here was not looked at. */
export type Inputs = ReadonlyMap<StepId, ReadonlyMap<number, Input>>;

/** Where a local file is, by the name in its record. */
export function pathOfLoaded(dir: string, name: string): string {
  return name.startsWith("/") ? name : `${dir}/${name}`;
}

/** The input of an interval whose one local file is there just as it was loaded. `dir` is the pipeline's folder. */
export function inputAsLoaded(dir: string, entry: Entry | undefined): Input | undefined {
  const file = entry?.built?.files?.[0];
  if (file === undefined) return undefined;
  const { name, stamp, hash } = file;
  // A local file's stamp begins with its size.
  const size = Number.parseInt(stamp, 10);
  return {
    sought: name,
    files: [{ location: pathOfLoaded(dir, name), size, stamp, name, hash }],
  };
}

export interface FileChanges {
  readonly added: string[];
  readonly changed: string[];
  readonly gone: string[];
}

type Content = Pick<FoundFile, "hash" | "isCopy">;

function isSame(file: Content, other: Content | undefined): boolean {
  return file.hash === other?.hash && file.isCopy === other?.isCopy;
}

/** The files that have the same content under a new name, which matters only where a column holds the name. */
export function renamedFiles(loaded: readonly FileRecord[], listed: readonly FoundFile[]): string[] {
  const names = new Set(loaded.map(({ name }) => name));
  return listed.filter(({ name, isCopy }) => !names.has(name) && !isCopy).map(({ name }) => name);
}

/** Files are known by their content: one that was only touched or moved has not changed. */
export function compareFiles(
  loaded: readonly FileRecord[],
  listed: readonly Omit<FoundFile, "location" | "size">[],
): FileChanges {
  if (loaded.length === listed.length && loaded.every((file, at) => isSame(file, listed[at])))
    return { added: [], changed: [], gone: [] };
  // Another command may have loaded a file since it was listed, and so know its hash.
  const unmatched = new Map(loaded.map((file) => [file.name, file]));
  const found = listed.map((file) => {
    const known = unmatched.get(file.name);
    return file.hash === undefined && known?.stamp === file.stamp ? { ...file, hash: known.hash } : file;
  });
  const changes: FileChanges = { added: [], changed: [], gone: [] };
  const rest = found.filter((file) => !isSame(file, unmatched.get(file.name)) || !unmatched.delete(file.name));
  const moved = rest.filter((file) => {
    if (!unmatched.delete(file.name)) return true;
    changes.changed.push(file.name);
    return false;
  });
  const byContent = groupBy(unmatched.values(), ({ hash, isCopy }) => `${hash} ${isCopy}`);
  for (const file of moved) {
    const origin = byContent.get(`${file.hash} ${file.isCopy}`)?.shift();
    if (origin === undefined) changes.added.push(file.name);
    else unmatched.delete(origin.name);
  }
  // A copy gave no rows, and one that is still there can stand in for the file that did.
  const spare = new Set(loaded.filter(({ name, isCopy }) => isCopy && !unmatched.has(name)).map(({ hash }) => hash));
  for (const { name, hash, isCopy } of unmatched.values()) if (!isCopy && !spare.has(hash)) changes.gone.push(name);
  return changes;
}
