import type { Hash } from "node:crypto";
import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { sum } from "../collections.ts";
import { DaybookError, failure, messageOf, TransientError } from "../errors.ts";
import type { FoundFile } from "../plan/inputs.ts";
import type { InputFormat } from "../project/options.ts";
import type { FileReading } from "../project/step.ts";
import { chunksOf, digestOf, GrowthLimit, gunzip, newHash } from "./bytes.ts";
import { formatOfName } from "./endings.ts";
import { chooseMembers } from "./members.ts";
import type { Remarks } from "./remarks.ts";
import type { Scratch } from "./scratch.ts";
import { storeOf } from "./stores/choose.ts";
import { TextProbe, transcode } from "./text/encoding.ts";
import type { Member } from "./zip.ts";

/** With the rest of the first line, enough for a header, and small enough to hold for every file of a batch. */
const HEAD_BYTES = 4096;

/** The whole of a saved copy that stands for an answer with no body, which has no header or schema to show. */
export const NO_CONTENT = "204 No Content\n";

/** A file, or a member of an archive, made ready to read: on this machine, unpacked, and in UTF-8 if it is text. */
export interface Prepared {
  readonly name: string;
  readonly path: string;
  readonly size: number;
  readonly kind: "csv" | "json" | "jsonl" | "parquet" | "sheet";
  readonly head: string;
  readonly hasPaddedQuote: boolean;
}

export interface Preparation {
  readonly reading: FileReading;
  readonly scratch: Scratch;
  readonly remarks: Remarks;
  readonly signal?: AbortSignal | undefined;
}

/** Says which file a fault is in. */
export async function inFile<T>(file: { name: string }, action: () => Promise<T>): Promise<T> {
  try {
    return await action();
  } catch (error) {
    if (!(error instanceof DaybookError) || !["bad_file", "limit"].includes(error.code)) throw error;
    const text = messageOf(error);
    // A fault in an archive's member has the archive's name already.
    if (text.startsWith(`${file.name}/`)) throw error;
    throw failure(error.code, /^line \d/.test(text) ? `${file.name}, ${text}` : `${file.name}: ${text}`, error.hint);
  }
}

async function probe(path: string, signal: AbortSignal | undefined, hash?: Hash): Promise<TextProbe> {
  const probed = new TextProbe();
  let isText = true;
  for await (const chunk of chunksOf(path, signal)) {
    hash?.update(chunk);
    if (isText) probed.see(chunk);
    isText &&= !isParquet(probed) && !isPacked(probed);
  }
  return probed;
}

function isParquet(probed: TextProbe): boolean {
  return probed.startsWith(0x50, 0x41, 0x52, 0x31, 0x15);
}

function isPacked(probed: TextProbe): boolean {
  return probed.startsWith(0x1f, 0x8b) || isZip(probed);
}

function isZip(probed: TextProbe): boolean {
  return probed.startsWith(0x50, 0x4b, 3, 4) || probed.startsWith(0x50, 0x4b, 5, 6);
}

/** A file on this machine, at some stage of being unpacked. */
interface Local {
  readonly name: string;
  readonly path: string;
  readonly size: number;
  readonly probed: TextProbe;
  readonly limit: GrowthLimit;
  readonly isMember: boolean;
}

async function rewritten(
  file: Local,
  { scratch, signal }: Preparation,
  write: (to: string) => Promise<void>,
): Promise<Local> {
  const path = scratch.path();
  await write(path);
  return { ...file, path, probed: await probe(path, signal) };
}

async function asText(given: Local, named: InputFormat | undefined, work: Preparation): Promise<Prepared> {
  const { reading, remarks, signal } = work;
  const encoding = given.probed.encoding(reading.encoding);
  if (reading.encoding === undefined && given.probed.lacksEncoding) {
    const text =
      "It is not UTF-8, so it was read as Windows-1252. Name its `encoding`, to confirm that or to correct it.";
    remarks.on(given)({ topic: "encoding", text });
  }
  const { name, path, size, probed } =
    encoding === "utf-8" ? given : await rewritten(given, work, (to) => transcode(given.path, encoding, to, signal));
  if (probed.hasNul)
    throw failure("bad_file", "It holds zero bytes, so it is corrupt or is not text.", "Replace it with a whole copy.");
  const head = probed.head
    .toString("utf8", 0, Math.max(HEAD_BYTES, probed.head.indexOf("\n") + 1))
    .replace(/^\uFEFF/, "");
  const isJson = named === "json" || named === "jsonl";
  const kind = isJson ? named : named !== "csv" && named !== "tsv" && /^\s*[[{]/.test(head) ? "json" : "csv";
  return { name, path, size, kind, head, hasPaddedQuote: probed.hasPaddedQuote };
}

async function fromZip(file: Local, members: readonly Member[], work: Preparation): Promise<Prepared[]> {
  const { reading, scratch, remarks, signal } = work;
  const { name, size, limit } = file;
  const has = (part: string): boolean => members.some((member) => member.name === part);
  if (has("[Content_Types].xml")) {
    const path = scratch.path();
    const { extractSheet } = await import("./workbook/workbook.ts");
    await extractSheet(members, { name: reading.sheet, to: path, limit, remark: remarks.on(file), signal });
    return [{ name, path, size, kind: "sheet", head: "", hasPaddedQuote: false }];
  }
  if (has("mimetype") && has("content.xml"))
    throw failure("bad_file", "It is an OpenDocument file.", "Save it as .xlsx or CSV.");
  if (file.isMember) throw failure("bad_file", "It is an archive inside an archive.", "Unpack the outer one first.");
  const chosen = chooseMembers(members, reading.member, remarks.on(file));
  limit.spend(sum(chosen, (member) => member.size));
  const parts: Prepared[] = [];
  for (const member of chosen) {
    const inner = { ...file, name: `${name}/${member.name}`, size: member.size, isMember: true };
    const local = await rewritten(inner, work, (to) => pipeline(member.read(), createWriteStream(to), { signal }));
    parts.push(...(await inFile(inner, () => unpack(local, work))));
  }
  return parts;
}

/** A file's bytes say how it is packed, whatever its name says. */
async function unpack(given: Local, work: Preparation): Promise<Prepared[]> {
  const isGzip = given.probed.startsWith(0x1f, 0x8b);
  if (!isGzip && /\.gz$/i.test(given.name) && given.size < 2)
    throw failure("bad_file", "It is a cut gzip file.", "Replace it with a whole copy.");
  const file = isGzip ? await rewritten(given, work, (to) => gunzip(given.path, to, given.limit, work.signal)) : given;
  const { name, path, size, probed } = file;
  if (isZip(probed)) return (await import("./zip.ts")).withMembers(path, (members) => fromZip(file, members, work));
  if (probed.startsWith(0xd0, 0xcf, 0x11, 0xe0))
    throw failure(
      "bad_file",
      "It is a workbook in the old .xls format, or one with a password.",
      "Save it as .xlsx with no password, or as CSV.",
    );
  if (probed.head.length === NO_CONTENT.length && String(probed.head) === NO_CONTENT) return [];
  const { format } = work.reading;
  const named = format === undefined || format === "zip" ? formatOfName(name) : format;
  if (named === "parquet" || isParquet(probed))
    return [{ name, path, size, kind: "parquet", head: "", hasPaddedQuote: false }];
  return [await asText(file, named, work)];
}

/** Gives a file's hash, and the parts of it that hold rows: itself, its sheet or its members. */
export function prepare(file: FoundFile, work: Preparation): Promise<{ hash: string; parts: Prepared[] }> {
  return inFile(file, async () => {
    const { name, location, size } = file;
    const path = await (await storeOf(location)).localCopy(location, () => work.scratch.path(), work.signal);
    const hash = newHash();
    const probed = await probe(path, work.signal, hash);
    const parts = await unpack({ name, path, size, probed, limit: new GrowthLimit(size), isMember: false }, work);
    return { hash: digestOf(hash), parts };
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
