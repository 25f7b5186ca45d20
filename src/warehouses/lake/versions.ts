// The next version of a table: its manifests, their list and its metadata file.

import { randomBytes, randomUUID } from "node:crypto";
import { sum } from "../../collections.ts";
import { failure, present } from "../../errors.ts";
import { groupsToRewrite, NEEDS_COMPACTION } from "./compaction.ts";
import {
  type LakeFile,
  type Manifest,
  type NewSnapshot,
  writeManifest,
  writeManifestList,
} from "./iceberg/manifests.ts";
import {
  currentSchemaOf,
  currentSnapshotOf,
  expiring,
  type Metadata,
  newMetadata,
  printMetadata,
  withSnapshot,
} from "./iceberg/metadata.ts";
import { withLayout } from "./layout.ts";
import { StoredTable } from "./stored.ts";
import { dataFilesOf, type LakeTable } from "./table.ts";

/** With these, the work of a commit does not grow with the number before it. */
const MOST_SNAPSHOTS = 100;
const SMALL_MANIFEST = 200;
const MOST_SMALL_MANIFESTS = 8;

export interface Version {
  readonly table: StoredTable;
  /** The files of metadata that must be written for it, by location. */
  readonly files: ReadonlyMap<string, Buffer>;
}

function summaryOf(table: LakeTable, removed: readonly LakeFile[], live: readonly LakeFile[]): Record<string, string> {
  const [data, deletes] = [false, true].map((kind) => live.filter(({ isDeletes }) => isDeletes === kind)) as [
    LakeFile[],
    LakeFile[],
  ];
  const addsRows = table.added.some(({ isDeletes }) => !isDeletes);
  const removesRows = removed.length > 0 || table.added.some(({ isDeletes }) => isDeletes);
  return {
    operation: table.isCompacted ? "replace" : !removesRows ? "append" : addsRows ? "overwrite" : "delete",
    "total-records": String(sum(data, ({ rows }) => rows)),
    "total-data-files": String(data.length),
    "total-delete-files": String(deletes.length),
    "total-files-size": String(sum(live, ({ bytes }) => bytes)),
    "total-position-deletes": String(sum(deletes, ({ rows }) => rows)),
    "total-equality-deletes": "0",
  };
}

/** Those that lose a file are written again, and so are the small ones once there are many. */
function nextManifests(
  { folder, added, removed, forgetsPast }: LakeTable,
  old: readonly Manifest[],
  snapshot: NewSnapshot,
  out: Map<string, Buffer>,
): Manifest[] {
  const isRemoved = ({ location }: LakeFile): boolean => removed.has(location);
  const isSmall = ({ files }: Manifest): boolean => files.length < SMALL_MANIFEST;
  const merges = old.filter(isSmall).length >= MOST_SMALL_MANIFESTS;
  const kept = old.filter(
    (each) => !forgetsPast && each.files.length > 0 && !each.files.some(isRemoved) && !(merges && isSmall(each)),
  );
  const loose = old.filter((each) => !kept.includes(each)).flatMap(({ files }) => files);
  const fresh = [false, true].flatMap((kind) => {
    const ofKind = (files: readonly LakeFile[]): LakeFile[] => files.filter(({ isDeletes }) => isDeletes === kind);
    const files = {
      existing: ofKind(loose.filter((file) => !isRemoved(file))),
      added: ofKind(added),
      deleted: forgetsPast ? [] : ofKind(loose.filter(isRemoved)),
    };
    if (Object.values(files).flat().length === 0) return [];
    const location = `${folder}/metadata/${randomUUID()}-m.avro`;
    const [bytes, manifest] = writeManifest(location, files, snapshot);
    out.set(location, bytes);
    return manifest;
  });
  return [...kept, ...fresh];
}

function refuseUnwritable(metadata: Metadata): void {
  if (metadata["format-version"] === 2 && metadata["partition-specs"].every(({ fields }) => fields.length === 0))
    return;
  throw failure(
    "bad_lake",
    `Another engine has at some time partitioned the table at ${metadata.location}, or changed its format, so Daybook cannot write to it.`,
    "Delete its row from iceberg_tables, and rebuild it with `daybook run --apply-changes`.",
  );
}

export async function nextVersion(table: LakeTable): Promise<Version> {
  const { stored, folder, added, removed } = table;
  const files = new Map<string, Buffer>();
  let manifests = (await stored?.manifests()) ?? [];
  let metadata = withLayout(stored?.metadata ?? newMetadata(table.uuid, folder), table.layout);
  refuseUnwritable(metadata);
  // Readers refuse times that go back, as they would between machines whose clocks differ.
  const nowMs = Math.max(Date.now(), metadata["last-updated-ms"] + 1);
  if (added.length + removed.size > 0 || table.forgetsPast) {
    const sequence = metadata["last-sequence-number"] + 1;
    const schema = present(currentSchemaOf(metadata), "the table's schema");
    const snapshot = { id: (randomBytes(8).readBigUInt64LE() >> 2n) | (1n << 62n), sequence: BigInt(sequence), schema };
    const gone = manifests.flatMap((each) => each.files).filter(({ location }) => removed.has(location));
    manifests = nextManifests(table, manifests, snapshot, files);
    const list = `${folder}/metadata/snap-${snapshot.id}.avro`;
    files.set(list, writeManifestList(manifests, snapshot));
    const parent = currentSnapshotOf(metadata);
    metadata = withSnapshot(metadata, {
      "snapshot-id": snapshot.id,
      "parent-snapshot-id": parent?.["snapshot-id"],
      "sequence-number": sequence,
      "timestamp-ms": nowMs,
      "manifest-list": list,
      "schema-id": schema["schema-id"],
      summary: {
        ...summaryOf(
          table,
          gone,
          manifests.flatMap((each) => each.files),
        ),
        ...(groupsToRewrite(await dataFilesOf(table)).length > 0 && { [NEEDS_COMPACTION]: "true" }),
      },
    });
  }
  metadata = {
    ...expiring(
      metadata,
      (snapshot, age) =>
        age >= MOST_SNAPSHOTS || table.forgetsPast === true || table.expired?.has(snapshot["manifest-list"]) === true,
    ),
    "last-updated-ms": nowMs,
    "metadata-log": [],
  };
  const number = Number(/\/(\d+)-[^/]*$/.exec(stored?.location ?? "")?.[1] ?? -1) + 1;
  const location = `${folder}/metadata/${String(number).padStart(5, "0")}-${randomUUID()}.metadata.json`;
  files.set(location, printMetadata(metadata));
  return { table: new StoredTable(location, metadata, { own: manifests }), files };
}

/** Every file that a reader of a table's current snapshot may open. */
export async function locationsOf(table: StoredTable): Promise<string[]> {
  const list = currentSnapshotOf(table.metadata)?.["manifest-list"];
  return [table.location, ...(list === undefined ? [] : [list]), ...locationsIn(await table.manifests())];
}

export function locationsIn(manifests: readonly Manifest[]): string[] {
  return manifests.flatMap(({ listed, files }) => [listed.manifest_path, ...files.map(({ location }) => location)]);
}
