import type { Hash } from "node:crypto";
import { DaybookError, failure, messageOf, TransientError } from "../errors.ts";
import type { FileRecord } from "../ledger/records.ts";
import type { FoundFile } from "../plan/inputs.ts";
import type { FileReading } from "../project/step.ts";
import { chunksOf, digestOf, gunzip, newHash } from "./bytes.ts";
import { formatOfName } from "./locations.ts";
import type { Scratch } from "./scratch.ts";
import { storeOf } from "./stores/choose.ts";
import { TextProbe, transcode } from "./text/encoding.ts";

/** Enough for a header, and small enough to hold for every file of a batch. */
const HEAD_BYTES = 4096;

/** A file made ready to read: on this machine, unpacked, and in UTF-8 if it is text. */
export interface Prepared extends FileRecord {
  readonly location: string;
  readonly path: string;
  readonly size: number;
  readonly kind: "csv" | "json" | "jsonl" | "parquet";
  readonly head: string;
  readonly hasPaddedQuote: boolean;
}

/** Says which file a fault is in. */
export async function inFile<T>(file: { name: string }, action: () => Promise<T>): Promise<T> {
  try {
    return await action();
  } catch (error) {
    if (!(error instanceof DaybookError) || !["bad_file", "limit"].includes(error.code)) throw error;
    const text = messageOf(error);
    throw failure(error.code, /^line \d/.test(text) ? `${file.name}, ${text}` : `${file.name}: ${text}`, error.hint);
  }
}

async function probe(path: string, signal: AbortSignal | undefined, hash?: Hash): Promise<TextProbe> {
  const probed = new TextProbe();
  let isText = true;
  for await (const chunk of chunksOf(path, signal)) {
    hash?.update(chunk);
    if (isText) probed.see(chunk);
    isText &&= !isParquet(probed) && !probed.startsWith(0x1f, 0x8b);
  }
  return probed;
}

function isParquet(probed: TextProbe): boolean {
  return probed.startsWith(0x50, 0x41, 0x52, 0x31, 0x15);
}

export async function prepare(
  file: FoundFile,
  reading: FileReading,
  scratch: Scratch,
  signal?: AbortSignal,
): Promise<Prepared> {
  return inFile(file, async () => {
    let path = await (await storeOf(file.location)).localCopy(file.location, () => scratch.path(), signal);
    const hash = newHash();
    let probed = await probe(path, signal, hash);
    const convert = async (write: (to: string) => Promise<void>): Promise<void> => {
      const to = scratch.path();
      await write(to);
      path = to;
      probed = await probe(path, signal);
    };
    if (probed.startsWith(0x1f, 0x8b)) await convert((to) => gunzip(path, to, file.size, signal));
    else if (/\.gz$/i.test(file.name) && file.size < 2)
      throw failure("bad_file", "It is a cut gzip file.", "Replace it with a whole copy.");
    if (probed.startsWith(0x50, 0x4b, 3, 4) || probed.startsWith(0xd0, 0xcf, 0x11, 0xe0)) {
      throw failure("bad_file", "It is a workbook or a zip archive.", "Save the sheet as CSV, or unpack it.");
    }
    const named = reading.format ?? formatOfName(file.name);
    const record = {
      name: file.name,
      stamp: file.stamp,
      hash: digestOf(hash),
      location: file.location,
      size: file.size,
    };
    if (named === "parquet" || isParquet(probed))
      return { ...record, path, kind: "parquet", head: "", hasPaddedQuote: false };

    const encoding = probed.encoding(reading.encoding);
    if (encoding !== "utf-8") await convert((to) => transcode(path, encoding, to, signal));
    if (probed.hasNul)
      throw failure(
        "bad_file",
        "It holds zero bytes, so it is corrupt or is not text.",
        "Replace it with a whole copy.",
      );
    const head = probed.head.toString("utf8", 0, HEAD_BYTES).replace(/^\uFEFF/, "");
    const kind = named === "tsv" ? "csv" : (named ?? (/^\s*[[{]/.test(head) ? "json" : "csv"));
    return { ...record, path, kind, head, hasPaddedQuote: probed.hasPaddedQuote };
  });
}

/** The rows that were read, and the hash beside them, are good only if no file changed in the meantime. */
export async function confirmUnchanged(
  files: readonly Pick<FoundFile, "name" | "location" | "stamp">[],
): Promise<void> {
  for (const file of files) {
    if ((await (await storeOf(file.location)).stat(file.location))?.stamp === file.stamp) continue;
    throw new TransientError({
      code: "file_changed",
      message: `${file.name} changed while it was being read, so nothing was loaded from it.`,
      hint: "Run again once it is whole. A `marker` makes Daybook wait for the writer.",
    });
  }
}
