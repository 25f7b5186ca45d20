// Manifests and their lists, as Iceberg's format 2 has them. Names and field ids are the specification's.

import { sum } from "../../../collections.ts";
import { failure } from "../../../errors.ts";
import { readAvro, writeAvro } from "./avro.ts";

/** A Parquet file of rows, or of the positions of rows that are deleted. Its statistics go by field id. */
export interface LakeFile {
  readonly location: string;
  readonly isDeletes: boolean;
  readonly rows: number;
  readonly bytes: number;
  readonly nulls: ReadonlyMap<number, bigint>;
  readonly lower: ReadonlyMap<number, Buffer>;
  readonly upper: ReadonlyMap<number, Buffer>;
  /** Absent until it is committed. */
  readonly origin?: Origin | undefined;
}

interface Origin {
  readonly snapshotId: bigint;
  readonly sequence: bigint;
  readonly fileSequence: bigint;
}

/** A row of a manifest list. */
export interface ManifestFile {
  readonly manifest_path: string;
  readonly partition_spec_id: number;
  readonly content?: number;
  readonly sequence_number?: bigint;
  readonly added_snapshot_id: bigint;
}

export interface Manifest {
  readonly listed: ManifestFile;
  /** Those that are live. */
  readonly files: readonly LakeFile[];
}

/** The snapshot that is being written. */
export interface NewSnapshot {
  readonly id: bigint;
  readonly sequence: bigint;
  readonly schema: { readonly "schema-id": number };
}

export const FILE_PATH_ID = 2147483546;
export const POSITION_ID = 2147483545;

const STATUS = { existing: 0, added: 1, deleted: 2 };
const EQUALITY_DELETES = 2;

type Pairs<T> = readonly { readonly key: number; readonly value: T }[] | null | undefined;

interface Entry {
  readonly status: number;
  readonly snapshot_id: bigint | null;
  readonly sequence_number?: bigint | null;
  readonly file_sequence_number?: bigint | null;
  readonly data_file: {
    readonly content?: number;
    readonly file_path: string;
    readonly file_format: string;
    readonly partition: object;
    readonly record_count: bigint;
    readonly file_size_in_bytes: bigint;
    readonly column_sizes: Pairs<bigint>;
    readonly nan_value_counts: Pairs<bigint>;
    readonly value_counts: Pairs<bigint>;
    readonly null_value_counts: Pairs<bigint>;
    readonly lower_bounds: Pairs<Buffer>;
    readonly upper_bounds: Pairs<Buffer>;
  };
}

const field = (id: number, name: string, type: unknown): object => ({ name, type, "field-id": id });
const optional = (id: number, name: string, type: unknown): object => ({
  ...field(id, name, ["null", type]),
  default: null,
});
const record = (name: string, fields: object[]): object => ({ type: "record", name, fields });
const byFieldId = (key: number, type: string): object => ({
  type: "array",
  logicalType: "map",
  items: record(`k${key}_v${key + 1}`, [field(key, "key", "int"), field(key + 1, "value", type)]),
});

const ENTRY = record("manifest_entry", [
  field(0, "status", "int"),
  optional(1, "snapshot_id", "long"),
  optional(3, "sequence_number", "long"),
  optional(4, "file_sequence_number", "long"),
  field(
    2,
    "data_file",
    record("r2", [
      field(134, "content", "int"),
      field(100, "file_path", "string"),
      field(101, "file_format", "string"),
      field(102, "partition", record("r102", [])),
      field(103, "record_count", "long"),
      field(104, "file_size_in_bytes", "long"),
      optional(108, "column_sizes", byFieldId(117, "long")),
      optional(109, "value_counts", byFieldId(119, "long")),
      optional(110, "null_value_counts", byFieldId(121, "long")),
      optional(137, "nan_value_counts", byFieldId(138, "long")),
      optional(125, "lower_bounds", byFieldId(126, "bytes")),
      optional(128, "upper_bounds", byFieldId(129, "bytes")),
    ]),
  ),
]);

const LISTED = record("manifest_file", [
  field(500, "manifest_path", "string"),
  field(501, "manifest_length", "long"),
  field(502, "partition_spec_id", "int"),
  field(517, "content", "int"),
  field(515, "sequence_number", "long"),
  field(516, "min_sequence_number", "long"),
  field(503, "added_snapshot_id", "long"),
  field(504, "added_files_count", "int"),
  field(505, "existing_files_count", "int"),
  field(506, "deleted_files_count", "int"),
  field(512, "added_rows_count", "long"),
  field(513, "existing_rows_count", "long"),
  field(514, "deleted_rows_count", "long"),
  optional(507, "partitions", {
    type: "array",
    "element-id": 508,
    items: record("r508", [field(509, "contains_null", "boolean")]),
  }),
]);

/** Older versions of Iceberg's Java library have "data" in three of the names. */
export function readManifestList(bytes: Buffer, location: string): ManifestFile[] {
  return readAvro<object>(bytes, location).map(
    (row) =>
      Object.fromEntries(
        Object.entries(row).map(([name, value]) => [name.replace("_data_files_", "_files_"), value]),
      ) as ManifestFile,
  );
}

export function writeManifestList(manifests: readonly Manifest[], { id, sequence }: NewSnapshot): Buffer {
  const meta = { "snapshot-id": String(id), "sequence-number": String(sequence), "format-version": "2" };
  return writeAvro(
    LISTED,
    meta,
    manifests.map(({ listed }) => listed),
  );
}

export function readManifest(bytes: Buffer, listed: ManifestFile): Manifest {
  const mapOf = <T>(pairs: Pairs<T>): Map<number, T> => new Map(pairs?.map(({ key, value }) => [key, value]));
  const inherited = listed.sequence_number ?? 0n;
  const live = readAvro<Entry>(bytes, listed.manifest_path).filter(({ status }) => status !== STATUS.deleted);
  const files = live.map(({ data_file: file, ...entry }): LakeFile => {
    if (file.content === EQUALITY_DELETES || file.file_format.toUpperCase() !== "PARQUET")
      throw failure(
        "bad_lake",
        `${file.file_path} is ${file.content === EQUALITY_DELETES ? "a file of equality deletes" : file.file_format}, which Daybook does not read.`,
        "Have the table's writer compact it into Parquet.",
      );
    return {
      location: file.file_path,
      isDeletes: file.content === 1,
      rows: Number(file.record_count),
      bytes: Number(file.file_size_in_bytes),
      nulls: mapOf(file.null_value_counts),
      lower: mapOf(file.lower_bounds),
      upper: mapOf(file.upper_bounds),
      origin: {
        snapshotId: entry.snapshot_id ?? listed.added_snapshot_id,
        sequence: entry.sequence_number ?? inherited,
        fileSequence: entry.file_sequence_number ?? inherited,
      },
    };
  });
  return { listed, files };
}

/** All the files must be of one kind, rows or deletes. */
export function writeManifest(
  location: string,
  files: Readonly<Record<keyof typeof STATUS, readonly LakeFile[]>>,
  { id, sequence, schema }: NewSnapshot,
): [Buffer, Manifest] {
  const added = files.added.map((file) => ({ ...file, origin: { snapshotId: id, sequence, fileSequence: sequence } }));
  const live = [...files.existing, ...added];
  const pairs = <T>(map: ReadonlyMap<number, T>): Pairs<T> => [...map].map(([key, value]) => ({ key, value }));
  const entryOf = (file: LakeFile, status: number): Entry => ({
    status,
    snapshot_id: status === STATUS.deleted ? id : (file.origin?.snapshotId ?? id),
    sequence_number: file.origin?.sequence ?? sequence,
    file_sequence_number: file.origin?.fileSequence ?? sequence,
    data_file: {
      content: Number(file.isDeletes),
      file_path: file.location,
      file_format: "PARQUET",
      partition: {},
      record_count: BigInt(file.rows),
      file_size_in_bytes: BigInt(file.bytes),
      // The format lets these be absent, and some readers do not.
      column_sizes: [],
      nan_value_counts: [],
      value_counts: [...file.nulls.keys()].map((key) => ({ key, value: BigInt(file.rows) })),
      null_value_counts: pairs(file.nulls),
      lower_bounds: pairs(file.lower),
      upper_bounds: pairs(file.upper),
    },
  });
  const isDeletes = [...live, ...files.deleted].some((file) => file.isDeletes);
  const meta = {
    schema: JSON.stringify(schema),
    "schema-id": String(schema["schema-id"]),
    "partition-spec": "[]",
    "partition-spec-id": "0",
    "format-version": "2",
    content: isDeletes ? "deletes" : "data",
  };
  const groups = Object.entries({ ...files, added }) as [keyof typeof STATUS, readonly LakeFile[]][];
  const bytes = writeAvro(
    ENTRY,
    meta,
    groups.flatMap(([status, some]) => some.map((file) => entryOf(file, STATUS[status]))),
  );
  const counts = groups.flatMap(([status, some]) => [
    [`${status}_files_count`, some.length],
    [`${status}_rows_count`, BigInt(sum(some, ({ rows }) => rows))],
  ]);
  const listed = {
    manifest_path: location,
    manifest_length: BigInt(bytes.length),
    partition_spec_id: 0,
    content: Number(isDeletes),
    sequence_number: sequence,
    min_sequence_number: live.reduce(
      (least, { origin }) => (origin && origin.sequence < least ? origin.sequence : least),
      sequence,
    ),
    added_snapshot_id: id,
    partitions: [],
    ...Object.fromEntries(counts),
  };
  return [bytes, { listed, files: live }];
}
