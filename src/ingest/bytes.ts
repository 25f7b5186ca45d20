import { createHash, type Hash } from "node:crypto";
import { closeSync, createReadStream, createWriteStream, fstatSync, openSync, readSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { setImmediate } from "node:timers/promises";
import { createGunzip } from "node:zlib";
import { codeOf, failure, messageOf } from "../errors.ts";
import { LIMITS } from "./limits.ts";

const CHUNK_BYTES = 1024 * 1024;

/** Reads synchronously, which is several times quicker for small files, and lets timers run between chunks. */
export async function* chunksOf(path: string, signal?: AbortSignal): AsyncGenerator<Buffer> {
  const file = openSync(path, "r");
  try {
    const { size } = fstatSync(file);
    for (let at = 0; at < size; ) {
      if (at > 0) await setImmediate();
      signal?.throwIfAborted();
      const chunk = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, size - at));
      const length = readSync(file, chunk, 0, chunk.length, at);
      if (length === 0) return;
      at += length;
      yield chunk.subarray(0, length);
    }
  } finally {
    closeSync(file);
  }
}

export function newHash(): Hash {
  return createHash("sha256");
}

export function digestOf(hash: Hash): string {
  return hash.digest("hex").slice(0, 32);
}

export async function hashFile(path: string): Promise<string> {
  const hash = newHash();
  for await (const chunk of chunksOf(path)) hash.update(chunk);
  return digestOf(hash);
}

/** What one file may still unpack to, however its archives are nested. */
export class GrowthLimit {
  private bytesLeft: number;

  constructor(size: number) {
    this.bytesLeft = Math.max(LIMITS.freeGrowthBytes, size * LIMITS.growth);
  }

  spend(bytes: number): void {
    this.bytesLeft -= bytes;
    if (this.bytesLeft < 0)
      throw failure(
        "limit",
        `It unpacks to more than ${LIMITS.growth} times its size.`,
        "If it is real data, unpack it first.",
      );
  }
}

/** Where the first byte that is not zero stands, from `start` on. */
async function pastZeros(path: string, start: number): Promise<number | undefined> {
  let at = start;
  for await (const chunk of createReadStream(path, { start }) as AsyncIterable<Buffer>) {
    const found = chunk.findIndex((byte) => byte !== 0);
    if (found >= 0) return at + found;
    at += chunk.length;
  }
  return undefined;
}

/** Node checks the length and the checksum that end a gzip file, as DuckDB does not. */
export async function gunzip(
  from: string,
  to: string,
  limit: GrowthLimit,
  signal: AbortSignal | undefined,
): Promise<void> {
  async function* unpacked(): AsyncGenerator<Buffer> {
    // Node stops without a word at zeros between two members, so it is started again after them.
    for (let start: number | undefined = 0; start !== undefined; ) {
      const input = createReadStream(from, { start });
      const member = createGunzip({ chunkSize: 256 * 1024 });
      try {
        for await (const chunk of input.on("error", (error) => member.destroy(error)).pipe(member)) {
          limit.spend(chunk.length);
          yield chunk;
        }
      } finally {
        input.destroy();
      }
      start = await pastZeros(from, start + member.bytesWritten);
    }
  }
  try {
    await pipeline(unpacked, createWriteStream(to), { signal });
  } catch (error) {
    if (codeOf(error)?.startsWith("Z_") !== true) throw error;
    throw failure(
      "bad_file",
      `It is a cut or corrupt gzip file (${messageOf(error)}).`,
      "Replace it with a whole copy.",
    );
  }
}
