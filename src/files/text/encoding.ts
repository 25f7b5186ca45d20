import { isAscii, isUtf8 } from "node:buffer";
import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { codeOf, failure } from "../../errors.ts";
import { chunksOf } from "../bytes.ts";

const UTF8_SEQUENCE = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}/;

const MARKS: Readonly<Record<string, readonly number[]>> = {
  "utf-32le": [0xff, 0xfe, 0, 0],
  "utf-32be": [0, 0, 0xfe, 0xff],
  "utf-16le": [0xff, 0xfe],
  "utf-16be": [0xfe, 0xff],
  "utf-8": [0xef, 0xbb, 0xbf],
};

/** Watches a file's bytes go by, to learn how it is encoded. */
export class TextProbe {
  head: Buffer = Buffer.alloc(0);
  hasNul = false;
  /** DuckDB would keep the quotes of a field that has more than one space before them. */
  hasPaddedQuote = false;
  private isValid = true;
  private hasSequences = false;
  private carry: Buffer = Buffer.alloc(0);

  see(chunk: Buffer): void {
    if (this.head.length === 0) this.head = chunk;
    this.hasNul ||= chunk.includes(0);
    this.hasPaddedQuote ||= chunk.includes('  "');
    if (this.carry.length === 0 && isAscii(chunk)) return;
    const bytes = Buffer.concat([this.carry, chunk]);
    // The last character may go on in the next chunk.
    let cut = bytes.length;
    while (cut > 0 && cut > bytes.length - 4 && (bytes[cut - 1] as number) >= 0x80 && (bytes[cut] ?? 0) < 0xc0) cut--;
    this.isValid &&= isUtf8(bytes.subarray(0, cut));
    this.hasSequences ||= UTF8_SEQUENCE.test(bytes.toString("latin1"));
    this.carry = bytes.subarray(cut);
  }

  startsWith(...bytes: number[]): boolean {
    return bytes.every((byte, at) => this.head[at] === byte);
  }

  /** Whether it is text whose bytes do not show its encoding, as a byte order mark or valid UTF-8 would. */
  get lacksEncoding(): boolean {
    return this.marked === undefined && !this.hasNul && !(this.isValid && isUtf8(this.carry));
  }

  private get marked(): string | undefined {
    return Object.keys(MARKS).find((encoding) => this.startsWith(...(MARKS[encoding] ?? [])));
  }

  /** A byte order mark decides, then `declared`, then the bytes themselves. */
  encoding(declared: string | undefined): string {
    const stated = this.marked ?? (declared && new TextDecoder(declared).encoding);
    if (stated?.startsWith("utf-32")) throw failure("bad_file", "It is in UTF-32.", "Save it as UTF-8.");
    if (stated !== undefined && stated !== "utf-8") return stated;
    if (this.hasNul) return this.wideEncoding();
    if (this.isValid && isUtf8(this.carry)) return "utf-8";
    if (stated === undefined && !this.hasSequences) return "windows-1252";
    throw failure(
      "bad_file",
      "It is UTF-8 in part only, so it is cut, corrupt or in another encoding.",
      "Replace it, or name its `encoding`.",
    );
  }

  private wideEncoding(): string {
    const sample = this.head.subarray(0, 256);
    const zerosAt = (parity: number): number => sample.filter((byte, at) => byte === 0 && at % 2 === parity).length;
    if (zerosAt(1) > sample.length / 8 && zerosAt(0) < zerosAt(1) / 4) return "utf-16le";
    if (zerosAt(0) > sample.length / 8 && zerosAt(1) < zerosAt(0) / 4) return "utf-16be";
    throw failure("bad_file", "It holds zero bytes, so it is corrupt or is not text.", "Replace it with a whole copy.");
  }
}

export async function lacksEncoding(path: string, signal: AbortSignal | undefined): Promise<boolean> {
  const probe = new TextProbe();
  for await (const chunk of chunksOf(path, signal)) probe.see(chunk);
  return probe.lacksEncoding;
}

/** A file's text, without its byte order mark. */
export async function* textOf(path: string, encoding: string, signal: AbortSignal | undefined): AsyncGenerator<string> {
  try {
    const decoder = new TextDecoder(encoding, { fatal: true });
    // Without `stream`, some versions of Node take Windows-1252 for Latin-1.
    for await (const chunk of chunksOf(path, signal)) yield decoder.decode(chunk, { stream: true });
    decoder.decode();
  } catch (error) {
    if (codeOf(error) === "ERR_ENCODING_NOT_SUPPORTED")
      throw failure("bad_file", `Its charset, "${encoding}", is not known.`, "Name its `encoding`.");
    if (codeOf(error) !== "ERR_ENCODING_INVALID_ENCODED_DATA") throw error;
    throw failure(
      "bad_file",
      `It is not whole ${encoding} text, so it is cut or corrupt.`,
      "Replace it with a whole copy.",
    );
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
