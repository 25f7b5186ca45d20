// Avro's container files. `avsc` would drop the field ids from a schema that it writes, so the container is put together here.

import { randomBytes } from "node:crypto";
import { deflateRawSync, inflateRawSync } from "node:zlib";
import avro from "avsc";
import { cached } from "../../../collections.ts";
import { failure } from "../../../errors.ts";

const SYNC_BYTES = 16;

/** Snapshots' ids use all 64 bits. */
const LONG = avro.types.LongType.__with({
  fromBuffer: (bytes: Buffer): bigint => bytes.readBigInt64LE(),
  toBuffer(value: bigint): Buffer {
    const bytes = Buffer.alloc(8);
    bytes.writeBigInt64LE(value);
    return bytes;
  },
  fromJSON: BigInt,
  toJSON: Number,
  isValid: (value: unknown): boolean => typeof value === "bigint",
  compare: (a: bigint, b: bigint): number => Math.sign(Number(a - b)),
});

const types = new Map<string, avro.Type>();

function typeOf(schema: string): avro.Type {
  return cached(types, schema, () => avro.Type.forSchema(JSON.parse(schema), { registry: { long: LONG } }));
}

function record(name: string, fields: Record<string, unknown>): avro.Type {
  return typeOf(
    JSON.stringify({
      type: "record",
      name,
      fields: Object.entries({ ...fields, sync: { type: "fixed", name: "sync", size: SYNC_BYTES } }).map(
        ([field, type]) => ({ name: field, type }),
      ),
    }),
  );
}

const HEADER = record("header", {
  magic: { type: "fixed", name: "magic", size: 4 },
  meta: { type: "map", values: "bytes" },
});
const BLOCK = record("block", { count: "long", data: "bytes" });

export function writeAvro(schema: object, meta: Readonly<Record<string, string>>, rows: readonly object[]): Buffer {
  const [text, sync] = [JSON.stringify(schema), randomBytes(SYNC_BYTES)];
  const all = Object.entries({ ...meta, "avro.schema": text, "avro.codec": "deflate" });
  const header = {
    magic: Buffer.from("Obj\x01"),
    meta: Object.fromEntries(all.map(([name, value]) => [name, Buffer.from(value)])),
    sync,
  };
  const type = typeOf(text);
  const data = deflateRawSync(Buffer.concat(rows.map((row) => type.toBuffer(row))));
  const blocks = rows.length === 0 ? [] : [BLOCK.toBuffer({ count: BigInt(rows.length), data, sync })];
  return Buffer.concat([HEADER.toBuffer(header), ...blocks]);
}

export function readAvro<T>(bytes: Buffer, location: string): T[] {
  const decode = <V>(type: avro.Type, from: Buffer, at: number): { value: V; offset: number } => {
    const found = type.decode(from, at);
    if (found.offset >= 0) return found;
    throw failure("bad_lake", `${location} is cut short.`, "Restore it from a backup.");
  };
  const header = decode<{ meta: Record<string, Buffer> }>(HEADER, bytes, 0);
  const { "avro.schema": schema, "avro.codec": codec = "null" } = header.value.meta;
  if (!["null", "deflate"].includes(String(codec)))
    throw failure(
      "bad_lake",
      `${location} is compressed with ${codec}, which Daybook does not read.`,
      "Have the table's writer use gzip, and rewrite its manifests.",
    );
  const [type, rows] = [typeOf(String(schema)), [] as T[]];
  for (let { offset } = header; offset < bytes.length; ) {
    const block = decode<{ count: bigint; data: Buffer }>(BLOCK, bytes, offset);
    const data = String(codec) === "null" ? block.value.data : inflateRawSync(block.value.data);
    for (let [left, at] = [Number(block.value.count), 0]; left > 0; left--) {
      const row = decode<T>(type, data, at);
      rows.push(row.value);
      at = row.offset;
    }
    offset = block.offset;
  }
  return rows;
}
