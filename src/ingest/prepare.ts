import { createReadStream, createWriteStream, readFileSync } from "node:fs";
import { truncate } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { sum } from "../collections.ts";
import { DaybookError, failure, TransientError } from "../errors.ts";
import { raiseDoubt, type Silence } from "../project/doubts.ts";
import type { FoundFile } from "../project/source.ts";
import type { FileReading } from "../project/step.ts";
import type { Scratch } from "../scratch.ts";
import { ANSWERS, joinAnswers } from "./answers.ts";
import { digestOf, GrowthLimit, gunzip, hashFile, newHash } from "./bytes.ts";
import { chooseMembers } from "./members.ts";
import { type Probe, probe } from "./probe.ts";
import { storeOf } from "./stores/choose.ts";
import type { RecordCount } from "./text/count.ts";
import { markedEncoding, notText, transcode } from "./text/encoding.ts";
import type { Merge } from "./workbook/sheet.ts";
import type { Member } from "./zip.ts";

/** The whole of an extract that stands for an answer with no body, which has no header or schema to show. */
export const NO_CONTENT = "204 No Content\n";

/** A file, or a member of an archive, made ready to read: on this machine, unpacked, and in UTF-8 if it is text. */
export interface Prepared {
  readonly name: string;
  readonly path: string;
  readonly size: number;
  readonly kind: "csv" | "json" | "jsonl" | "parquet" | "sheet";
  readonly head: string;
  /** Of its content once it is unpacked. */
  readonly hash: string;
  /** Present for text. */
  readonly count?: RecordCount | undefined;
  /** For a sheet: its own name. */
  readonly sheet?: string;
  readonly merges?: readonly Merge[] | undefined;
  /** For a sheet that was taken for being the first: the first rows of the others. */
  readonly otherSheets?: readonly Prepared[];
}

export interface Preparation {
  readonly reading: FileReading;
  readonly silence?: Silence;
  readonly scratch: Scratch;
  readonly signal?: AbortSignal | undefined;
}

const SMALL_BYTES = 64 * 1024 * 1024;

const FILE_FAULTS = ["bad_file", "bad_encoding", "doubtful_input", "miscount", "limit"];

/** Says which file a fault is in. */
export async function inFile<T>(file: { name: string }, action: () => Promise<T>): Promise<T> {
  try {
    return await action();
  } catch (error) {
    // A fault in an archive's member has the archive's name already.
    if (error instanceof DaybookError && FILE_FAULTS.includes(error.code) && !error.message.startsWith(`${file.name}/`))
      error.message = `${file.name}${/^line \d/.test(error.message) ? "," : ":"} ${error.message}`;
    throw error;
  }
}

/** A file on this machine, at some stage of being unpacked. */
interface Local extends Probe {
  readonly name: string;
  readonly path: string;
  readonly size: number;
  readonly limit: GrowthLimit;
  readonly isMember: boolean;
}

async function rewritten(file: Local, work: Preparation, write: (to: string) => Promise<void>): Promise<Local> {
  const path = work.scratch.path();
  await write(path);
  return { ...file, path, ...(await probe({ name: file.name, path }, work.reading, work.signal)) };
}

async function inUtf8(given: Local, work: Preparation): Promise<Local> {
  const encoding = markedEncoding(given.start) ?? new TextDecoder(work.reading.encoding).encoding;
  if (encoding !== "utf-8" && given.utf8.isSurelyUtf8)
    raiseDoubt(
      work.silence,
      "valid-utf8",
      `It is valid UTF-8, so its letters would be garbled if it were read as ${encoding}.`,
      `Set encoding: "utf-8", or, where files differ, have this one saved with a byte order mark. If it is ${encoding}`,
    );
  const file =
    encoding === "utf-8"
      ? given
      : await rewritten(given, work, (to) => transcode(given.path, encoding, to, work.signal));
  if (file.utf8.hasNul)
    throw failure(
      "bad_encoding",
      "It holds zero bytes, so it is corrupt, is not text, or is UTF-16 with no byte order mark.",
      'Replace it with a whole copy, or name its `encoding`, such as "utf-16le".',
    );
  if (!file.utf8.isValid) throw notText(encoding);
  const { endMarkAt } = file;
  if (endMarkAt !== undefined)
    return rewritten(file, work, (to) =>
      pipeline(createReadStream(file.path), createWriteStream(to)).then(() => truncate(to, endMarkAt)),
    );
  // Without its mark, as text that was decoded is, so that it is known for a twin of the same text.
  const isMarked = markedEncoding(file.start) !== undefined && file.size < SMALL_BYTES;
  return isMarked ? { ...file, hash: digestOf(newHash().update(readFileSync(file.path).subarray(3))) } : file;
}

async function fromWorkbook(file: Local, members: readonly Member[], work: Preparation): Promise<Prepared[]> {
  const { extractSheets } = await import("./workbook/workbook.ts");
  const { chosen, others } = await extractSheets(members, { ...work, name: work.reading.sheet, limit: file.limit });
  const partOf = ({ name: sheet, path, merges }: Pick<Prepared, "name" | "path" | "merges">): Prepared => {
    const name = chosen.length > 1 ? `${file.name}/${sheet}` : file.name;
    return { name, path, size: file.size, kind: "sheet", head: "", hash: "", sheet, merges };
  };
  // By its cells, since each export of a workbook has other bytes.
  return Promise.all(
    chosen.map(async (sheet) => ({
      ...partOf(sheet),
      hash: await hashFile(sheet.path),
      otherSheets: others.map(partOf),
    })),
  );
}

async function fromZip(file: Local, members: readonly Member[], work: Preparation): Promise<Prepared[]> {
  const has = (part: string): boolean => members.some((member) => member.name === part);
  if (has("[Content_Types].xml")) return fromWorkbook(file, members, work);
  if (has("mimetype") && has("content.xml"))
    throw failure("bad_file", "It is an OpenDocument file.", "Save it as .xlsx or CSV.");
  if (file.isMember) throw failure("bad_file", "It is an archive inside an archive.", "Unpack the outer one first.");
  const chosen = chooseMembers(members, work.reading.member);
  file.limit.spend(sum(chosen, (member) => member.size));
  const parts: Prepared[] = [];
  for (const member of chosen) {
    const inner = { ...file, name: `${file.name}/${member.name}`, size: member.size, isMember: true };
    const write = (to: string): Promise<void> =>
      pipeline(member.read(), createWriteStream(to), { signal: work.signal });
    const local = await rewritten(inner, work, write);
    parts.push(...(await inFile(inner, () => unpack(local, work))));
  }
  return parts;
}

async function unpack(given: Local, work: Preparation): Promise<Prepared[]> {
  if (/\.gz$/i.test(given.name) && given.size < 2)
    throw failure("bad_file", "It is a cut gzip file.", "Replace it with a whole copy.");
  const plain =
    given.kind === "gzip"
      ? await rewritten(given, work, (to) => gunzip(given.path, to, given.limit, work.signal))
      : given;
  if (plain.kind === "zip")
    return (await import("./zip.ts")).withMembers(plain.path, (members) => fromZip(plain, members, work));
  if (plain.start.length === NO_CONTENT.length && String(plain.start) === NO_CONTENT) return [];
  const joined = plain.head.startsWith(ANSWERS)
    ? await rewritten(plain, work, (to) =>
        joinAnswers(plain.path, to, { ...work.reading, format: plain.kind === "jsonl" ? "jsonl" : "json" }),
      )
    : plain;
  const { name, path, size, kind, head, hash, count } =
    joined.count === undefined ? joined : await inUtf8(joined, work);
  if (kind === "xls")
    throw failure(
      "bad_file",
      "It is a workbook in the old .xls format, or one with a password.",
      "Save it as .xlsx with no password, or as CSV.",
    );
  if (kind === "gzip" || kind === "zip") throw failure("bad_file", "It is packed twice.", "Unpack it first.");
  return [{ name, path, size, kind, head, hash, count }];
}

/** Gives a file's hash, and the parts of it that hold rows: itself, its sheets or its members. */
export function prepare(file: FoundFile, work: Preparation): Promise<{ hash: string; parts: Prepared[] }> {
  return inFile(file, async () => {
    const { name, location, size } = file;
    const path = await (await storeOf(location)).localCopy(location, () => work.scratch.path(), work.signal);
    const probed = await probe({ name, path }, work.reading, work.signal);
    const parts = await unpack({ ...probed, name, path, size, limit: new GrowthLimit(size), isMember: false }, work);
    return { hash: probed.hash, parts };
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
