import { crc32 } from "node:zlib";
import yauzl from "yauzl";
import { DaybookError, failure, messageOf } from "../errors.ts";
import { formatCount } from "../text.ts";
import { LIMITS } from "./limits.ts";

export interface Member {
  /** Only ever shown and matched. Nothing is written under it. */
  readonly name: string;
  /** As the archive states it. Reading fails if it holds any other number. */
  readonly size: number;
  readonly read: () => AsyncGenerator<Buffer>;
}

const STORED = 0;
const DEFLATED = 8;

function corruption(error: unknown): unknown {
  const isSystems = (error as { syscall?: string }).syscall !== undefined;
  if (error instanceof DaybookError || isSystems) return error;
  const reason = messageOf(error).replace(/\. .*|\.$/s, "");
  return failure(
    "bad_file",
    `It is a cut or corrupt zip archive or workbook (${reason}).`,
    "Replace it with a whole copy.",
  );
}

function memberOf(zip: yauzl.ZipFile, entry: yauzl.Entry): Member {
  const name = yauzl.getFileNameLowLevel(entry.generalPurposeBitFlag, entry.fileNameRaw, entry.extraFields, false);
  async function* read(): AsyncGenerator<Buffer> {
    if (entry.isEncrypted()) throw failure("bad_file", `Its member ${name} needs a password.`, "Unpack it first.");
    if (![STORED, DEFLATED].includes(entry.compressionMethod))
      throw failure(
        "bad_file",
        `Its member ${name} is packed by method ${entry.compressionMethod}, and only Deflate is read.`,
        "Unpack it first.",
      );
    try {
      let checksum = 0;
      for await (const chunk of await zip.openReadStreamPromise(entry)) {
        checksum = crc32(chunk, checksum);
        yield chunk;
      }
      // The library leaves this to its caller.
      if (checksum !== entry.crc32) throw new Error(`the checksum of ${name} is wrong`);
    } catch (error) {
      throw corruption(error);
    }
  }
  return { name, size: entry.uncompressedSize, read };
}

/** Gives `use` the files in a zip archive, in the archive's order. */
export async function withMembers<T>(path: string, use: (members: readonly Member[]) => Promise<T>): Promise<T> {
  const zip = await yauzl
    .openPromise(path, { autoClose: false, decodeStrings: false })
    .catch((error: unknown) => Promise.reject(corruption(error)));
  const list = async (): Promise<Member[]> => {
    if (zip.entryCount > LIMITS.members)
      throw failure("limit", `It has more than ${formatCount(LIMITS.members)} members.`, "Unpack it first.");
    const members: Member[] = [];
    for await (const entry of zip.eachEntry()) members.push(memberOf(zip, entry));
    return members.filter(({ name }) => !name.endsWith("/"));
  };
  try {
    return await use(await list().catch((error: unknown) => Promise.reject(corruption(error))));
  } finally {
    zip.close();
  }
}
