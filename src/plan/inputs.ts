import { groupBy } from "../collections.ts";
import type { Entry, FileRecord } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";

export interface FoundFile {
  /** An absolute path or an `s3://` URL. */
  readonly location: string;
  readonly name: string;
  readonly size: number;
  readonly stamp: string;
  /** Known when the ledger vouches for it, or when it had to be compared. */
  readonly hash?: string | undefined;
  /** It is to be passed over, as an earlier file has the same bytes. */
  readonly isCopy?: true | undefined;
  /** For a delivery that was saved as it arrived: where that is, as a message gives it. */
  readonly extract?: string;
  /** For a copy in a mirror's chain: what its link says of it. */
  readonly link?: { readonly key: readonly string[]; readonly hash: string };
}

/** What is there for one interval of a source. */
export interface Input {
  /** Where it was looked for. */
  readonly sought: string;
  readonly files: readonly FoundFile[];
  /** The new name of a file that it loaded, and that is now another interval's. */
  readonly movedTo?: string | undefined;
  /** With no file, the interval is done and has no rows. */
  readonly isOptional?: boolean | undefined;
  /** Files that arrived for it, and went before this warehouse could load them. */
  readonly gone?: readonly string[];
  /** Why it cannot be told which files are the interval's. */
  readonly fault?: string | undefined;
  /** For a mirror: its origin is owed a read for this interval, may be read again, or is owed one that this command may not make. */
  readonly reading?: "owed" | "again" | "held" | undefined;
  /** What the user should know of it, and is no failure. */
  readonly warning?: string | undefined;
  /** The folder that all its files would be in, if that is not there. */
  readonly absentFolder?: string | undefined;
  /** A marker that does not exist yet. Until it does, `files` is empty. */
  readonly absentMarker?: string | undefined;
}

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
