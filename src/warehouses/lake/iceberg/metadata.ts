// A table's metadata file. What another writer has put in it, and Daybook has no use for, is kept as it is.

import { gunzipSync } from "node:zlib";
import { isInteger, isSafeNumber, parse, stringify } from "lossless-json";
import type { Field } from "./types.ts";

/** A number, where that holds it exactly. */
type Long = number | bigint;

export interface Schema {
  readonly type: "struct";
  readonly "schema-id": number;
  readonly fields: readonly Field[];
}

export interface Snapshot {
  readonly "snapshot-id": Long;
  readonly "parent-snapshot-id"?: Long | undefined;
  readonly "sequence-number": number;
  readonly "timestamp-ms": number;
  readonly "manifest-list": string;
  readonly "schema-id"?: number;
  readonly summary: Readonly<Record<string, string>>;
}

export interface Metadata {
  readonly "format-version": number;
  readonly "table-uuid": string;
  readonly location: string;
  readonly "last-sequence-number": number;
  readonly "last-updated-ms": number;
  readonly "last-column-id": number;
  readonly "current-schema-id": number;
  readonly schemas: readonly Schema[];
  readonly "default-spec-id": number;
  readonly "partition-specs": readonly { readonly "spec-id": number; readonly fields: readonly unknown[] }[];
  readonly "last-partition-id": number;
  readonly "default-sort-order-id": number;
  readonly "sort-orders": readonly {
    readonly "order-id": number;
    readonly fields: readonly { readonly "source-id": number }[];
  }[];
  readonly properties?: Readonly<Record<string, string | undefined>>;
  readonly "current-snapshot-id"?: Long | null | undefined;
  readonly refs?: Readonly<Record<string, { readonly "snapshot-id": Long; readonly type: string }>>;
  readonly snapshots?: readonly Snapshot[];
  readonly "snapshot-log"?: readonly { readonly "snapshot-id": Long; readonly "timestamp-ms": number }[];
  readonly "metadata-log"?: readonly object[];
  readonly statistics?: readonly { readonly "snapshot-id": Long }[];
}

const UNSORTED = { "order-id": 0, fields: [] };

export function parseMetadata(bytes: Buffer, location: string): Metadata {
  const text = String(location.includes(".gz.metadata.") ? gunzipSync(bytes) : bytes);
  const number = (digits: string): Long =>
    isInteger(digits) && !isSafeNumber(digits) ? BigInt(digits) : Number(digits);
  return parse(text, null, number) as Metadata;
}

export function printMetadata(metadata: Metadata): Buffer {
  return Buffer.from(stringify(metadata) as string);
}

/** A table with no columns yet, no partitions and no order. */
export function newMetadata(uuid: string, location: string): Metadata {
  return {
    "format-version": 2,
    "table-uuid": uuid,
    location,
    "last-sequence-number": 0,
    "last-updated-ms": 0,
    "last-column-id": 0,
    "current-schema-id": -1,
    schemas: [],
    "default-spec-id": 0,
    "partition-specs": [{ "spec-id": 0, fields: [] }],
    "last-partition-id": 999,
    "default-sort-order-id": 0,
    "sort-orders": [UNSORTED],
    properties: { "write.format.default": "PARQUET" },
  };
}

export function currentSchemaOf(metadata: Metadata): Schema | undefined {
  return metadata.schemas?.find((schema) => schema["schema-id"] === metadata["current-schema-id"]);
}

export function currentSnapshotOf({ snapshots, "current-snapshot-id": id }: Metadata): Snapshot | undefined {
  return snapshots?.find((snapshot) => snapshot["snapshot-id"] === id);
}

/** The same with these fields as its current schema. */
export function withFields(metadata: Metadata, fields: readonly Field[]): Metadata {
  if (JSON.stringify(currentSchemaOf(metadata)?.fields) === JSON.stringify(fields)) return metadata;
  const id = Math.max(-1, ...metadata.schemas.map((schema) => schema["schema-id"])) + 1;
  // Another engine may have given it an order, and would not open a table whose order names a field that is gone.
  const orders = metadata["sort-orders"].filter(
    (order) =>
      order.fields.length > 0 && order.fields.every((by) => fields.some((each) => each.id === by["source-id"])),
  );
  return {
    ...metadata,
    "sort-orders": [UNSORTED, ...orders],
    "default-sort-order-id":
      orders.find((order) => order["order-id"] === metadata["default-sort-order-id"])?.["order-id"] ?? 0,
    "current-schema-id": id,
    schemas: [...metadata.schemas, { type: "struct", "schema-id": id, fields }],
  };
}

export function withSnapshot(metadata: Metadata, snapshot: Snapshot): Metadata {
  const { "snapshot-id": id, "timestamp-ms": ms } = snapshot;
  return {
    ...metadata,
    "last-sequence-number": snapshot["sequence-number"],
    "current-snapshot-id": id,
    refs: { ...metadata.refs, main: { "snapshot-id": id, type: "branch" } },
    snapshots: [...(metadata.snapshots ?? []), snapshot],
    "snapshot-log": [...(metadata["snapshot-log"] ?? []), { "snapshot-id": id, "timestamp-ms": ms }],
  };
}

/** The snapshots that a branch or a tag names, which never expire. */
export function namedSnapshotsOf(metadata: Metadata): Snapshot[] {
  const ids = [metadata["current-snapshot-id"], ...Object.values(metadata.refs ?? {}).map((ref) => ref["snapshot-id"])];
  return (metadata.snapshots ?? []).filter((snapshot) => ids.includes(snapshot["snapshot-id"]));
}

/** Without the snapshots that have expired, and the schemas that only they had. */
export function expiring(metadata: Metadata, hasExpired: (snapshot: Snapshot, age: number) => boolean): Metadata {
  const [all, named] = [metadata.snapshots ?? [], namedSnapshotsOf(metadata)];
  const snapshots = all.filter((each, at) => named.includes(each) || !hasExpired(each, all.length - 1 - at));
  if (snapshots.length === all.length) return metadata;
  const ids = new Set(snapshots.map((each) => each["snapshot-id"]));
  const schemaIds = [metadata["current-schema-id"], ...snapshots.map((each) => each["schema-id"])];
  const log = metadata["snapshot-log"] ?? [];
  return {
    ...metadata,
    snapshots,
    schemas: metadata.schemas.filter((schema) => schemaIds.includes(schema["schema-id"])),
    // With a gap in the log, a reader would take an earlier snapshot for the table at that time.
    "snapshot-log": log.slice(log.findLastIndex((each) => !ids.has(each["snapshot-id"])) + 1),
    statistics: metadata.statistics?.filter((each) => ids.has(each["snapshot-id"])) ?? [],
  };
}
