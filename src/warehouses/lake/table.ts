// A table as a transaction sees it: a stored version, and the files that have been added and removed since.

import { cached, groupBy } from "../../collections.ts";
import { plainName, quoteName, tokenize } from "../../sql/text.ts";
import { FILE_PATH_ID, type LakeFile } from "./iceberg/manifests.ts";
import type { Layout } from "./layout.ts";
import type { StoredTable } from "./stored.ts";

export interface LakeTable {
  /** Absent for one that is new. */
  readonly stored: StoredTable | undefined;
  readonly uuid: string;
  /** Where its new files go. */
  readonly folder: string;
  readonly layout: Layout;
  readonly added: readonly LakeFile[];
  readonly removed: ReadonlySet<string>;
  /** Its files have changed, and its rows have not. */
  readonly isCompacted?: boolean;
  /** Its next version is to have no trace of the files that it once had: a manifest keeps their least and greatest values. */
  readonly forgetsPast?: boolean;
  /** The manifest lists of the snapshots that it is to give up. */
  readonly expired?: ReadonlySet<string>;
}

/** A file of rows, with the files that may name some of them as deleted. */
export interface DataFile {
  readonly file: LakeFile;
  readonly deletes: readonly LakeFile[];
}

/** A table's quoted name in lower case, which is how the catalog has Daybook's: Trino can name no other. */
export type TableName = string & { readonly isTableName: true };

export function nameIn(namespace: string, name: string): TableName {
  return `${quoteName(namespace)}.${quoteName(name)}`.toLowerCase() as TableName;
}

export function partsOf(table: string): [namespace: string, name: string] {
  const [namespace = "", name = ""] = tokenize(table.toLowerCase())
    .filter(({ text }) => text !== ".")
    .map(plainName);
  return [namespace, name];
}

export function tableName(table: string): TableName {
  return nameIn(...partsOf(table));
}

/**
 * How the folders of a warehouse's tables begin, or with `prefix` those of an environment's. A namespace's name cannot tell whose a table is,
 * since anyone may use one that begins like an environment's.
 */
export function homeOf(root: string, prefix: string | undefined): string {
  return prefix === undefined ? `${root}/` : `${root}/env-${prefix}-`;
}

export function folderFor(home: string, name: TableName, uuid: string): string {
  return `${home}${partsOf(name)[1].replace(/\W/g, "_")}-${uuid}`;
}

export function isAtHome(home: string, location: string | undefined): boolean {
  return location?.startsWith(home) === true && /^\w+-[\da-f]{8}(-[\da-f]+){4}\//.test(location.slice(home.length));
}

/** Whether it lies in the folder of a table that Daybook made. Other engines may keep theirs in the lake too. */
export function isOwnFile(root: string, location: string): boolean {
  return isAtHome(homeOf(root, /^\/env-(\w+__)-/.exec(location.slice(root.length))?.[1]), location);
}

const unchanged = new WeakMap<StoredTable, LakeTable>();

export function asStored(stored: StoredTable): LakeTable {
  const { metadata, layout } = stored;
  return cached(unchanged, stored, () => ({
    stored,
    uuid: metadata["table-uuid"],
    folder: metadata.location.replace(/\/$/, ""),
    layout,
    added: [],
    removed: new Set<string>(),
  }));
}

export async function filesOf({ stored, added, removed }: LakeTable): Promise<LakeFile[]> {
  return [...((await stored?.files()) ?? []).filter(({ location }) => !removed.has(location)), ...added];
}

export function withFiles(table: LakeTable, added: readonly LakeFile[], removed: readonly LakeFile[]): LakeTable {
  const gone = new Set(removed.map(({ location }) => location));
  const own = new Set(table.added.map(({ location }) => location));
  return {
    ...table,
    added: [...table.added.filter(({ location }) => !gone.has(location)), ...added],
    removed: new Set([...table.removed, ...[...gone].filter((location) => !own.has(location))]),
  };
}

/** The one file whose rows a file of deletes names. Daybook writes no other kind, and other engines may. */
export function targetOf({ lower, upper }: LakeFile): string | undefined {
  const [first, last] = [lower, upper].map((bounds) => bounds.get(FILE_PATH_ID)?.toString());
  return first === last ? first : undefined;
}

function mayName({ lower, upper }: LakeFile, { location }: LakeFile): boolean {
  const path = Buffer.from(location);
  return (lower.get(FILE_PATH_ID)?.compare(path) ?? 0) <= 0 && (upper.get(FILE_PATH_ID)?.compare(path) ?? 0) >= 0;
}

const paired = new WeakMap<LakeTable, readonly DataFile[]>();

/** Oldest first. */
export async function dataFilesOf(table: LakeTable): Promise<readonly DataFile[]> {
  const files = paired.has(table) ? [] : await filesOf(table);
  return cached(paired, table, () => {
    const deletes = groupBy(
      files.filter(({ isDeletes }) => isDeletes),
      targetOf,
    );
    const age = ({ origin }: LakeFile): number => Number(origin?.sequence ?? Number.MAX_SAFE_INTEGER);
    return files
      .filter(({ isDeletes }) => !isDeletes)
      .sort((a, b) => age(a) - age(b))
      .map((file) => ({
        file,
        deletes: [
          ...(deletes.get(file.location) ?? []),
          ...(deletes.get(undefined) ?? []).filter((each) => mayName(each, file)),
        ],
      }));
  });
}

/** The files that go when this one does. */
export function withOwnDeletes({ file, deletes }: DataFile): LakeFile[] {
  return [file, ...deletes.filter((each) => targetOf(each) !== undefined)];
}
