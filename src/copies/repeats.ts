// With `byArrival` a file has nothing but its name and its bytes to be told by, so neither may come twice unexplained.

import type { LoadedFiles } from "../engines/staged-files.ts";
import { failure } from "../errors.ts";
import { refuseTwins } from "../files/twins.ts";
import type { Entry, FileRecord } from "../ledger/records.ts";
import type { Step } from "../project/step.ts";
import { listSome } from "../text.ts";

export const givesRows = ({ isEmpty, isCopy }: FileRecord): boolean => !isEmpty && !isCopy;

export function refuseReusedNames(step: Step, before: Entry | undefined, now: LoadedFiles | undefined): void {
  if (step.reusedNames !== undefined) return;
  const hashes = new Map(before?.built?.files?.map(({ name, hash }) => [name, hash]));
  const reused = (now?.files ?? []).filter(({ name, hash }) => (hashes.get(name) ?? hash) !== hash);
  if (reused.length === 0) return;
  throw failure(
    "reused_name",
    `${listSome(
      reused.map(({ name }) => name),
      3,
    )} came again with other bytes, so the rows that had come under that name were left as they are.`,
    'Set `reusedNames: "correction"` if it replaces them, or "delivery" if it adds to them.',
  );
}

/** `loading` has the files of some intervals, by their starts, and `entries` those of all. */
export function refuseResent(step: Step, entries: Iterable<Entry>, loading: ReadonlyMap<number, LoadedFiles>): void {
  if (step.copies !== undefined) return;
  const own = [...loading.values()].flatMap(({ files }) => files).filter(givesRows);
  const hashes = new Set(own.map(({ hash }) => hash));
  const others = [...entries].flatMap(({ startMs, built }) => (loading.has(startMs) ? [] : (built?.files ?? [])));
  refuseTwins([...others.filter((file) => givesRows(file) && hashes.has(file.hash)), ...own]);
}
