// DuckDB reads a Parquet decimal of more than 38 digits, such as BigQuery's BIGNUMERIC, as a double. To get at its digits,
// it is given a copy of the file in which such a column is plain bytes.

import { copyFile, open } from "node:fs/promises";

export interface WideDecimal {
  readonly name: string;
  readonly precision: number;
  readonly scale: number;
}

/** A number as Thrift's compact protocol writes it. */
function varint(value: number): string {
  const zigzag = value * 2;
  return zigzag < 128 ? String.fromCharCode(zigzag) : String.fromCharCode((zigzag & 127) | 128, zigzag >> 7);
}

/**
 * Hides both of the footer's marks of a decimal, with no change of length. A reader skips a field of the wrong type, so
 * `converted_type` becomes a 16-bit integer, and one of an unknown number, so `logicalType` gets the unused 9.
 */
function unmark(footer: string, { precision, scale }: WideDecimal): string {
  const digits = `\x15${varint(scale)}\x15${varint(precision)}`;
  return footer
    .replaceAll(`\x25\x0a${digits}`, () => `\x24\x0a${digits}`)
    .replaceAll(`\x5c${digits}\0`, () => `\x9c${digits}\0`);
}

export async function copyAsBytes(from: string, to: string, columns: readonly WideDecimal[]): Promise<void> {
  await copyFile(from, to);
  const file = await open(to, "r+");
  try {
    const read = async (length: number, position: number): Promise<Buffer> =>
      (await file.read(Buffer.alloc(length), 0, length, position)).buffer;
    const end = (await file.stat()).size - 8;
    const length = (await read(4, end)).readUInt32LE();
    const footer = columns.reduce(unmark, (await read(length, end - length)).toString("latin1"));
    await file.write(Buffer.from(footer, "latin1"), 0, length, end - length);
  } finally {
    await file.close();
  }
}

/** The digits of a decimal that is given as `<scale> <its bytes in hex>`, with no zeros at the end of its fraction. */
export function decimalText(given: string): string {
  const [scale = "", hex = ""] = given.split(" ");
  const value = BigInt.asIntN(hex.length * 4, BigInt(`0x${hex}`));
  const digits = String(value < 0n ? -value : value).padStart(Number(scale) + 1, "0");
  const point = digits.length - Number(scale);
  return `${value < 0n ? "-" : ""}${digits.slice(0, point)}.${digits.slice(point)}`
    .replace(/0*$/, "")
    .replace(/\.$/, "");
}
