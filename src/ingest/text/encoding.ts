import { isAscii, isUtf8 } from "node:buffer";
import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { codeOf, failure } from "../../errors.ts";
import { chunksOf } from "../bytes.ts";

const BYTE_ORDER_MARKS: Readonly<Record<string, string>> = { fffe: "utf-16le", feff: "utf-16be", efbbbf: "utf-8" };

/** The encoding that a file's byte order mark names. */
export function markedEncoding(head: Buffer): string | undefined {
  return BYTE_ORDER_MARKS[head.toString("hex", 0, 2)] ?? BYTE_ORDER_MARKS[head.toString("hex", 0, 3)];
}

export function notText(encoding: string): Error {
  return failure(
    "bad_encoding",
    `It is not ${encoding.toUpperCase()} text, so it is in another encoding, or is cut or corrupt.`,
    'Name its `encoding`, such as "windows-1252" or "utf-16le", or replace it with a whole copy.',
  );
}

/** Checks bytes as they go by, so that a file in UTF-8 need not be decoded and written out again. */
export class Utf8Check {
  isAscii = true;
  hasNul = false;
  private isValidSoFar = true;
  /** The last character, which may go on in the next chunk. */
  private carry: Buffer = Buffer.alloc(0);

  see(chunk: Buffer): void {
    this.hasNul ||= chunk.includes(0);
    this.isAscii &&= isAscii(chunk);
    if (this.isAscii || !this.isValidSoFar) return;
    const bytes = Buffer.concat([this.carry, chunk]);
    const cut = bytes.findLastIndex((byte) => byte >> 6 !== 0b10);
    this.isValidSoFar = cut >= 0 && isUtf8(bytes.subarray(0, cut));
    this.carry = bytes.subarray(cut);
  }

  get isValid(): boolean {
    return this.isValidSoFar && isUtf8(this.carry);
  }

  /** Text in another encoding is hardly ever valid UTF-8 as well, unless it is ASCII. */
  get isSurelyUtf8(): boolean {
    return !this.isAscii && !this.hasNul && this.isValid;
  }
}

/** A file's text, without its byte order mark. */
export async function* textOf(path: string, encoding: string, signal: AbortSignal | undefined): AsyncGenerator<string> {
  const decoder = new TextDecoder(encoding, { fatal: true });
  try {
    // Without `stream`, some versions of Node take Windows-1252 for Latin-1.
    for await (const chunk of chunksOf(path, signal)) yield decoder.decode(chunk, { stream: true });
    decoder.decode();
  } catch (error) {
    throw codeOf(error) === "ERR_ENCODING_INVALID_ENCODED_DATA" ? notText(encoding) : error;
  }
}

export async function transcode(
  from: string,
  encoding: string,
  to: string,
  signal: AbortSignal | undefined,
): Promise<void> {
  await pipeline(textOf(from, encoding, signal), createWriteStream(to));
}
