// A file's least and greatest value of a column, in Iceberg's binary form. Daybook keeps them for whole numbers, times and text.

import type { IcebergType } from "./types.ts";

/** A whole number, or days or microseconds since 1970, or the bytes of a text. */
export type Bound = bigint | Buffer;

/** Longer text has no upper bound, and its lower one is cut. */
export const MOST_BOUND_LENGTH = 64;

const BYTES: Readonly<Record<string, number>> = { int: 4, date: 4, long: 8, timestamp: 8, timestamptz: 8 };

export function hasBounds(type: IcebergType): type is string {
  return typeof type === "string" && (type in BYTES || type === "string");
}

/** SQL for a stored value as a BIGINT, or as text, that sorts as its bound does. */
export function boundSql(value: string, type: string): string {
  if (type === "date") return `(${value} - date '1970-01-01')`;
  return type.startsWith("timestamp") ? `epoch_us(${value})` : value;
}

export function parseBound(text: string, type: string): Bound {
  return type === "string" ? Buffer.from(text) : BigInt(text);
}

/** From a text's own bytes, or a number's digits. */
export function encodeBound(text: Buffer, type: string): Buffer {
  if (type === "string") return text;
  const bytes = Buffer.alloc(8);
  bytes.writeBigInt64LE(BigInt(String(text)));
  return bytes.subarray(0, BYTES[type]);
}

/** A file may be older than its column's promotion, so a number goes by its length. */
export function decodeBound(bytes: Buffer | undefined, type: string): Bound | undefined {
  if (bytes === undefined || type === "string") return bytes;
  return bytes.length === 4 ? BigInt(bytes.readInt32LE()) : bytes.readBigInt64LE();
}

export function compareBounds(a: Bound, b: Bound): number {
  return typeof a === "bigint" ? Number(a - (b as bigint)) : Buffer.compare(a, b as Buffer);
}
