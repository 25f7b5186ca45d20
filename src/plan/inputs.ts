import type { FileRecord } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";

export interface FoundFile {
  /** An absolute path or an `s3://` URL. */
  readonly location: string;
  readonly name: string;
  readonly size: number;
  readonly stamp: string;
  /** Known when the ledger vouches for it, or when it had to be compared. */
  readonly hash?: string | undefined;
}

/** What is there for one interval of a source. */
export interface Input {
  /** Where it was looked for. */
  readonly sought: string;
  readonly files: readonly FoundFile[];
  /** The new name of a file that it loaded, and that is now another interval's. */
  readonly movedTo?: string | undefined;
  /** A marker that does not exist yet. Until it does, `files` is empty. */
  readonly absentMarker?: string | undefined;
}

/** By step, then by the interval's start. An interval that is not here was not looked at. */
export type Inputs = ReadonlyMap<StepId, ReadonlyMap<number, Input>>;

export interface FileChanges {
  readonly added: string[];
  readonly changed: string[];
  readonly gone: string[];
}

/** Files are known by their content: one that was only touched or moved has not changed. */
export function compareFiles(
  loaded: readonly FileRecord[],
  listed: readonly Omit<FoundFile, "location" | "size">[],
): FileChanges {
  if (loaded.length === listed.length && loaded.every((file, at) => file.hash === listed[at]?.hash))
    return { added: [], changed: [], gone: [] };
  // Another command may have loaded a file since it was listed, and so know its hash.
  const found = listed.map((file) =>
    file.hash === undefined
      ? (loaded.find(({ name, stamp }) => name === file.name && stamp === file.stamp) ?? file)
      : file,
  );
  const changes: FileChanges = { added: [], changed: [], gone: [] };
  const unmatched = new Map(loaded.map((file) => [file.name, file]));
  const rest = found.filter((file) => unmatched.get(file.name)?.hash !== file.hash || !unmatched.delete(file.name));
  const moved = rest.filter((file) => {
    if (!unmatched.delete(file.name)) return true;
    changes.changed.push(file.name);
    return false;
  });
  for (const file of moved) {
    const origin = [...unmatched.values()].find(({ hash }) => hash === file.hash);
    if (origin === undefined) changes.added.push(file.name);
    else unmatched.delete(origin.name);
  }
  changes.gone.push(...unmatched.keys());
  return changes;
}
