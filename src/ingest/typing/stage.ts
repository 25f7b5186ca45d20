import { groupBy, sum } from "../../collections.ts";
import type { Duck } from "../../drivers/duckdb/duck.ts";
import { present } from "../../errors.ts";
import type { FileRecord } from "../../ledger/records.ts";
import type { FoundFile } from "../../project/source.ts";
import type { FileReading } from "../../project/step.ts";
import { Scratch } from "../../scratch.ts";
import { clip, plural } from "../../text.ts";
import { confirmUnchanged, prepare } from "../prepare.ts";
import type { Remark } from "../remarks.ts";
import type { IntervalFiles, LoadedFiles, StagedFiles } from "../staged-files.ts";
import { refuseTwins, withoutTwins } from "../twins.ts";
import { type ErasedCount, siftErased } from "./erased.ts";
import { parquetFault } from "./parquet.ts";
import { type Reads, read } from "./read.ts";
import { hashesOfRows, refuseSameRows } from "./same-rows.ts";
import { COLUMNS_AT_ONCE } from "./survey.ts";
import {
  badRowsFault,
  countByFile,
  type FileCount,
  type Placed,
  type StagedStep,
  selectsOf,
  TABLE,
} from "./typed-table.ts";

/** Past this much input, DuckDB is told to spill to disk early, rather than take most of the machine's memory. */
const LARGE_BYTES = 128 * 1024 * 1024;
const LARGE_MEMORY_BYTES = 400e6;

function arrivedOtherwise({ arrivedAs }: FoundFile, hash: string | undefined): string | undefined {
  return arrivedAs === hash ? undefined : arrivedAs;
}

/** What each interval's files came to. `hashes` has those of the files that were read. */
function loadedOf(
  { source }: StagedStep,
  inputs: readonly IntervalFiles[],
  hashes: ReadonlyMap<FoundFile, string>,
  files: readonly Placed[],
  { counts, leftOut, erased = [] }: Pick<Reads, "counts" | "leftOut"> & { readonly erased?: readonly ErasedCount[] },
  rowHashes?: ReadonlyMap<number, string>,
): Map<number, LoadedFiles> {
  const byNumber = new Map(counts.map((count) => [count.file, count]));
  const partsOf = groupBy(files, (file) => file.source);
  const total = (parts: readonly Placed[], figure: "rows" | "bad"): number =>
    sum(parts, ({ number }) => byNumber.get(number)?.[figure] ?? 0);
  const logOf = ({ name, number }: Placed): string[] => {
    const kinds = Object.entries(leftOut?.get(number) ?? {}).flatMap(([kind, count]) =>
      count > 0 ? plural(count, kind) : [],
    );
    return kinds.length === 0 ? [] : [`${name}: left out ${kinds.join(", ")}.\n`];
  };
  const hashesOfParts = (file: FoundFile): string[] | undefined => {
    const own = (partsOf.get(file) ?? []).filter((part) => total([part], "rows") > 0).map(({ hash }) => hash);
    return own.length > 1 || (source?.isUndated && own.some((hash) => hash !== hashes.get(file))) ? own : undefined;
  };
  const recordOf = (file: FoundFile): FileRecord => ({
    name: file.name,
    stamp: file.stamp,
    hash: hashes.get(file) ?? present(file.hash, "a copy's hash"),
    isCopy: file.isCopy,
    arrivedAs: arrivedOtherwise(file, hashes.get(file) ?? file.hash),
    isEmpty: (!file.isCopy && total(partsOf.get(file) ?? [], "rows") === 0) || undefined,
    parts: hashesOfParts(file),
    rowHashes: source?.isUndated ? partsOf.get(file)?.flatMap(({ number }) => rowHashes?.get(number) ?? []) : undefined,
  });
  const erasedByNumber = new Map(erased.map((count) => [count.file, count]));
  const erasedOf = (parts: readonly Placed[]): LoadedFiles["erased"] => {
    const own = parts.filter(({ number }) => erasedByNumber.has(number));
    const totalOf = (figure: "removed" | "blanked"): number =>
      sum(own, ({ number }) => erasedByNumber.get(number)?.[figure] ?? 0);
    const names = [...new Set(own.map((part) => part.source.name))];
    return own.length === 0 ? undefined : { removed: totalOf("removed"), blanked: totalOf("blanked"), files: names };
  };
  return new Map(
    inputs.map(({ interval, files: found }) => {
      const parts = found.flatMap((file) => partsOf.get(file) ?? []);
      const rejected = total(parts, "bad");
      const log = parts.flatMap(logOf).slice(0, 100).join("") || undefined;
      return [
        interval.startMs,
        {
          rows: total(parts, "rows") - rejected,
          rejected,
          files: found.map(recordOf),
          erased: erasedOf(parts),
          log,
          isBare: parts.length === 0,
        },
      ];
    }),
  );
}

function remarksOnColumns({ typed }: Reads): Remark[] {
  return typed.padded.map(({ name, value }) => ({
    topic: `leading zero ${name}`,
    text: `The column "${name}" is a number, so the leading zero of ${clip(value, 40)} is dropped. If it holds codes, declare it as text.`,
  }));
}

const NOTHING = { columns: [], rows: "", rowsWithFile: "", rejects: "", undeclared: [], remarks: [] };

async function stage(
  duck: Duck,
  step: StagedStep,
  reading: FileReading,
  inputs: readonly IntervalFiles[],
  signal: AbortSignal | undefined,
): Promise<StagedFiles> {
  return Scratch.during(async (scratch) => {
    const files: Placed[] = [];
    const hashes = new Map<FoundFile, string>();
    const work = { reading, scratch, signal, silence: step.options.silence };
    for (const { interval, files: found } of inputs) {
      const sheet = step.sheetAt?.(interval) ?? reading.sheet;
      const own: Omit<Placed, "number">[] = [];
      for (const source of found.filter(({ isCopy }) => !isCopy)) {
        const { hash, parts } = await prepare(source, { ...work, reading: { ...reading, sheet } });
        hashes.set(source, hash);
        own.push(
          ...parts.map((part) => ({ ...part, hash: arrivedOtherwise(source, hash) ?? part.hash, interval, source })),
        );
      }
      for (const part of step.copies === "once" ? withoutTwins(own) : own)
        files.push({ ...part, number: files.length });
    }
    if (files.length === 0) return { ...NOTHING, loaded: loadedOf(step, inputs, hashes, files, { counts: [] }) };

    if (reading.columns === undefined && files.some((file) => file.kind !== "parquet"))
      throw await (await import("../guess/propose.ts")).columnsNeeded(step.name, files, work);
    await duck.setZone("UTC");
    const all = await read(duck, step, files, work).catch((error: unknown) => {
      throw files.some((file) => file.kind === "parquet") ? parquetFault(error, files) : error;
    });
    const erased = step.erasure === undefined ? [] : await siftErased(duck, step.erasure, all.typed, reading);
    const reads = erased.length === 0 ? all : { ...all, erased, counts: await countByFile(duck) };
    const isFatal = (count: FileCount): boolean => (reading.rejects ? count.ambiguous : count.bad) > 0;
    if (reads.counts.some(isFatal)) throw await badRowsFault(duck, files, reads.counts, reading.rejects === true);
    if (step.copies === undefined) {
      const filled = new Set(reads.counts.map(({ file }) => file));
      for (const own of groupBy(files, ({ interval }) => interval).values())
        refuseTwins(own.filter(({ number }) => filled.has(number)));
    }
    const rowHashes = await hashesOfRows(duck, step, files, reads);
    // Two files may have differed only in the rows of erased people.
    for (const { number, source } of files)
      if (erased.some(({ file }) => file === number) || arrivedOtherwise(source, hashes.get(source)))
        rowHashes.delete(number);
    refuseSameRows(files, rowHashes);
    return {
      ...selectsOf(reads.typed, files),
      loaded: loadedOf(step, inputs, hashes, files, reads, rowHashes),
      undeclared: reads.undeclared,
      remarks: [...(reads.remarks ?? []), ...remarksOnColumns(reads)],
    };
  });
}

/** Reads the files of some intervals, each of which has at least one, and gives `use` their rows. */
export async function withStagedFiles<T>(
  duck: Duck,
  step: StagedStep,
  inputs: readonly IntervalFiles[],
  signal: AbortSignal | undefined,
  use: (staged: StagedFiles) => Promise<T>,
): Promise<T> {
  const found = inputs.flatMap((delivery) => delivery.files);
  const isLarge = sum(found, (file) => (/\.(gz|zip|xlsx)$/i.test(file.name) ? file.size * 8 : file.size)) > LARGE_BYTES;

  // The cost of these two optimizers grows with the square of the columns.
  const isWide = (step.reading?.columns?.length ?? 0) > COLUMNS_AT_ONCE;
  const load = async (): Promise<T> => {
    try {
      if (isWide) await duck.run("set disabled_optimizers = 'common_subexpressions,in_clause'");
      // Checked after a fault too: a file in mid-write looks corrupt, and that would be the wrong thing to say.
      const staged = await stage(duck, step, step.reading as FileReading, inputs, signal).finally(async () => {
        if (isWide) await duck.runRegardless("reset disabled_optimizers");
        await confirmUnchanged(found);
      });
      return await use(staged);
    } finally {
      await duck.runRegardless(`drop table if exists ${TABLE}`);
    }
  };
  return isLarge ? duck.spillingPast(LARGE_MEMORY_BYTES, load) : load();
}
