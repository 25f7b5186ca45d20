// With `byArrival` a file has nothing but its name and its bytes to be told by, so neither may come twice unexplained.

import { failure } from "../../errors.ts";
import type { LoadedFiles } from "../../ingest/staged-files.ts";
import { describeTwins, givesRows, refuseTwins, sameRows, twinsAmong } from "../../ingest/twins.ts";
import type { Entry, FileRecord } from "../../ledger/records.ts";
import type { Step } from "../../project/step.ts";
import { listSome } from "../../text.ts";

export function refuseReusedNames(before: Entry | undefined, now: LoadedFiles | undefined): void {
  const hashes = new Map(before?.built?.files?.filter(({ isEmpty }) => !isEmpty).map(({ name, hash }) => [name, hash]));
  const reused = (now?.files ?? []).filter(({ name, hash }) => (hashes.get(name) ?? hash) !== hash);
  if (reused.length === 0) return;
  const fault = failure(
    "reused_name",
    `${listSome(
      reused.map(({ name }) => name),
      3,
    )} came again with other bytes, so the rows that had come under that name were left as they are.`,
    'Set `reusedNames: "correction"` if it replaces them, or "delivery" if it adds to them.',
  );
  // As a delivery it belongs to another interval, and this one is then as good as before.
  throw Object.assign(fault, { preservesRows: true });
}

/** `loading` has the files of some intervals, by their starts, and `entries` those of all. */
export function refuseResent(
  step: Step,
  entries: Iterable<{
    readonly startMs: number;
    readonly built?: { readonly files?: readonly FileRecord[] | undefined } | undefined;
  }>,
  loading: ReadonlyMap<number, LoadedFiles>,
): void {
  if (step.copies === "all") return;
  const contentsOf = (file: FileRecord): { name: string; hash: string }[] =>
    givesRows(file)
      ? [...new Set([file.arrivedAs ?? file.hash, ...(file.parts ?? [])])].map((hash) => ({ name: file.name, hash }))
      : [];
  const files = [...loading.values()].flatMap((loaded) => loaded.files);
  const own = files.flatMap(contentsOf);
  const hashes = new Set(own.map(({ hash }) => hash));
  const others = [...entries].flatMap(({ startMs, built }) => (loading.has(startMs) ? [] : (built?.files ?? [])));
  const all = [...others.flatMap(contentsOf).filter(({ hash }) => hashes.has(hash)), ...own];
  if (step.copies === undefined) refuseTwins(all);
  // Whole files that are the same have been passed over. Which part of a packed one is a copy shows only once it is read.
  const packed = new Set([...others, ...files].filter(({ parts }) => parts).map(({ name }) => name));
  const same = twinsAmong(all).find((twins) => twins.some(({ name }) => packed.has(name)));
  if (same !== undefined)
    throw failure(
      "copies",
      `${describeTwins(same)} once they are unpacked.`,
      "Move the later one out of `path`, or have it sent without what came before.",
    );
  const rowsOf = ({ name, rowHashes = [] }: FileRecord): { name: string; hash: string }[] =>
    rowHashes.map((hash) => ({ name, hash }));
  const isNew = ({ name }: { name: string }): boolean => files.some((file) => file.name === name);
  const alike = twinsAmong([...others, ...files].flatMap(rowsOf)).find((twins) => twins.some(isNew));
  if (alike !== undefined) throw sameRows(alike);
}
