// The people who have been erased, as salted hashes of their identifiers. The pipelines of a file share the list.

import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { groupBy } from "../collections.ts";
import { codeOf, present, refusal, TransientError } from "../errors.ts";
import { hashFile } from "../ingest/bytes.ts";
import { type Erasure, hashOfIdentifier } from "../ingest/erasure.ts";
import type { ErasingStep } from "../ingest/staged-files.ts";
import { storeOf } from "../ingest/stores/choose.ts";
import { readDocument, writeDocument } from "../ingest/stores/documents.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { jsonNote, type Note } from "../ledger/notes.ts";
import type { Fate } from "../plan/fates.ts";
import { silenceOption } from "../project/doubts.ts";
import type { Pipeline, PipelineSettings, Step } from "../project/step.ts";
import { Scratch, scratchPath } from "../scratch.ts";
import { lostRecord, recordsRootOf, shownFrom } from "./place.ts";

export interface Identifier {
  readonly kind: string;
  readonly value: string;
}

export interface ErasedList {
  /** Counts the erasures. */
  readonly number: number;
  readonly salt: string;
  readonly kinds: readonly string[];
  /** Those that people were erased from. Customer 2 of another is someone else. */
  readonly pipelines: readonly string[];
  /** The hash of its file of hashes. */
  readonly file: string;
}

/** The number of the list that a pipeline's ledger has followed, and whether what its tables held before is still to be cleared away. */
export const ERASING: Note<{ readonly number: number; readonly isOwed: boolean }> = jsonNote("erasing");

const WHAT = "the list of erased people";

function locate(pipeline: PipelineSettings, name: string): string {
  return `${recordsRootOf(pipeline)}/.erased/${name}`;
}

function lostList(pipeline: PipelineSettings): Error {
  return lostRecord(pipeline, locate(pipeline, "list.json"), WHAT);
}

/** Absent if nobody has been erased. */
async function erasedListOf(pipeline: PipelineSettings): Promise<ErasedList | undefined> {
  const list = await readDocument<ErasedList>(locate(pipeline, "list.json")).catch((error: unknown) =>
    Promise.reject(codeOf(error) === "broken_record" ? lostList(pipeline) : error),
  );
  if (list !== undefined && !(list?.number > 0 && list.salt && list.file)) throw lostList(pipeline);
  return list;
}

/** This process's own copies, since the next erasure removes the file. */
const copies = new Map<string, string>();

async function hashesOf(pipeline: PipelineSettings, { file }: ErasedList): Promise<string> {
  const location = locate(pipeline, `${file}.txt`);
  const store = await storeOf(location);
  if ((await store.stat(location)) === undefined) throw lostRecord(pipeline, location, WHAT);
  if (!copies.has(file)) {
    const path = scratchPath(".txt");
    const local = await store.localCopy(location, () => path, undefined);
    if (local !== path) await copyFile(local, path);
    if ((await hashFile(path)) !== file) throw lostRecord(pipeline, location, WHAT);
    copies.set(file, path);
  }
  return present(copies.get(file), "the copy");
}

/** The pipelines of its file that are open. */
function kinOf(pipeline: Pipeline): Pipeline[] {
  return [...new Set([pipeline, ...[...pipeline.graph.values()].map((step) => step.pipeline as Pipeline)])];
}

/** A pipeline's steps must follow the list that was made for its file, wherever that lies, and no other. */
async function refuseOtherList(pipeline: Pipeline, own: ErasedList | undefined): Promise<void> {
  const following = [...pipeline.steps.values()].filter(
    ({ personal, options }) => personal && !options.silence?.includes("erased-list"),
  );
  if (following.length === 0) return;
  const kin = kinOf(pipeline);
  const isOurs = (list: ErasedList | undefined): boolean => kin.some(({ name }) => list?.pipelines.includes(name));
  const otherwise = `set ${silenceOption("erased-list")} on each step that has \`personal\``;
  const folderOf = (each: PipelineSettings): string => shownFrom(pipeline, locate(each, ""));
  if (own !== undefined && !isOurs(own))
    throw refusal(
      "erased",
      `${folderOf(pipeline)} has people who were erased from "${own.pipelines[0]}", and the same identifiers may be other people's in "${pipeline.name}".`,
      `Give it \`records\` of its own. If they are the same people, ${otherwise}.`,
    );
  for (const [other] of own ? [] : groupBy([...kin, { ...pipeline, records: undefined }], recordsRootOf).values())
    if (other !== undefined && isOurs(await erasedListOf(other)))
      throw refusal(
        "erased",
        `People have been erased from this file's pipelines, and the \`records\` of "${pipeline.name}" lack the list, so their rows would load again.`,
        `Copy ${folderOf(other)} to ${folderOf(pipeline)}. If it has other people, ${otherwise}.`,
      );
}

/** The list, if there is one. Throws if the ledger or the steps' fates show that there was a later one. */
export async function demandList(
  pipeline: PipelineSettings,
  ledger: Ledger,
  fates: readonly Fate[] = [],
): Promise<ErasedList | undefined> {
  const list = await erasedListOf(pipeline);
  const least = ledger.note(ERASING)?.number ?? Number(fates.some(({ erasedKinds }) => erasedKinds?.length));
  if ((list?.number ?? 0) < least) throw lostList(pipeline);
  if (list !== undefined) await hashesOf(pipeline, list);
  return list;
}

/** Absent unless someone has been erased by a kind of identifier that the step has. */
export async function erasureOf({
  personal,
  pipeline,
}: Pick<Step, "personal" | "pipeline">): Promise<Erasure | undefined> {
  const list = personal && (await erasedListOf(pipeline));
  const identifiers = personal?.identifiers.filter(({ kind }) => list?.kinds.includes(kind)) ?? [];
  if (personal === undefined || list === undefined || identifiers.length === 0) return undefined;
  return { ...personal, identifiers, number: list.number, salt: list.salt, path: await hashesOf(pipeline, list) };
}

/** The step, for reading its files without the people who have been erased. */
export async function erasing(step: Step): Promise<Step & ErasingStep> {
  return { ...step, erasure: await erasureOf(step) };
}

/** Throws if the list has grown since some rows were held against it, so that they are read again. */
export async function confirmList(step: Step, used: Erasure | undefined, ledger: Ledger): Promise<void> {
  if (step.personal === undefined) return;
  await demandList(step.pipeline, ledger);
  if ((await erasureOf(step))?.number !== used?.number)
    throw new TransientError({
      code: "file_changed",
      message: "Someone was erased while its input was being read.",
      hint: "Run again.",
    });
}

export function newSalt(): string {
  return randomBytes(12).toString("base64url");
}

export function writeHashes(
  path: string,
  salt: string,
  identifiers: readonly Identifier[],
  known: readonly string[] = [],
): void {
  const hashes = new Set([...known, ...identifiers.map(({ kind, value }) => hashOfIdentifier(salt, kind, value))]);
  // In order, so that the file does not show which were erased together.
  writeFileSync(path, `${[...hashes].sort().join("\n")}\n`);
}

/** Must run inside a transaction of the ledger, so that writers take turns. */
export async function addToList(pipeline: Pipeline, identifiers: readonly Identifier[]): Promise<void> {
  const old = await erasedListOf(pipeline);
  const { number = 0, salt = newSalt(), kinds = [], pipelines = [] } = old ?? {};
  const store = await storeOf(recordsRootOf(pipeline));
  const file = await Scratch.during(async (scratch) => {
    const path = scratch.path();
    writeHashes(
      path,
      salt,
      identifiers,
      old &&
        readFileSync(await hashesOf(pipeline, old), "utf8")
          .trim()
          .split("\n"),
    );
    const hash = await hashFile(path);
    await store.publish(locate(pipeline, `${hash}.txt`), (to) => copyFile(path, to));
    return hash;
  });
  const all = [...new Set([...kinds, ...identifiers.map(({ kind }) => kind)])];
  await writeDocument(locate(pipeline, "list.json"), {
    number: number + 1,
    salt,
    kinds: all,
    pipelines: [...new Set([...pipelines, ...kinOf(pipeline).map(({ name }) => name)])],
    file,
  } satisfies ErasedList);
  if (old !== undefined && old.file !== file) await store.remove(locate(pipeline, `${old.file}.txt`));
}

/** As `demandList`, before a run or an erasure. */
export async function demandOwnList(
  pipeline: Pipeline,
  ledger: Ledger,
  fates: readonly Fate[],
): Promise<ErasedList | undefined> {
  const list = await demandList(pipeline, ledger, fates);
  await refuseOtherList(pipeline, list);
  return list;
}
