import { deflateRawSync, inflateRawSync } from "node:zlib";
import { chunks, runsOf, sum } from "../collections.ts";
import { shortHash } from "../hash.ts";
import { type Interval, isOpening } from "../time/interval.ts";
import type { Entry } from "./records.ts";

/** Fewer entries are not worth packing, and more would make a change to one of them slow. */
export const COMPACTED_SIZE: { least: number; most: number } = { least: 64, most: 256 };

function pack(items: readonly unknown[]): string {
  return deflateRawSync(JSON.stringify(items), { level: 3 }).toString("base64");
}

function unpack<T>(packed: string): T[] {
  return JSON.parse(inflateRawSync(Buffer.from(packed, "base64")).toString()) as T[];
}

/** As it is stored: one row of the ledger, in place of a row for each entry. */
export interface CompactedRecord extends Interval {
  readonly definition: string;
  /** How many rows its intervals wrote. */
  readonly rows: number;
  /** Its intervals in order, as how long they are and how many in a row are so. */
  readonly lengths: readonly (readonly [lengthMs: number, count: number])[];
  /** The first and last names of its files, in sorted order, and the most files of any one interval. */
  readonly files?: { readonly first: string; readonly last: string; readonly most: number } | undefined;
  /** If each interval has one file: their names, packed, and a hash of their stamps. Checking them then needs no entry. */
  readonly soleFiles?: { readonly names: string; readonly stamps: string } | undefined;
  /** Its entries. */
  readonly packed: string;
}

/**
 * Intervals in a row that one definition built, and that need no attention. Planning passes over them as one, so a
 * command costs little more on years of them than on days. A write to any of them makes them all loose entries again.
 */
export class CompactedRange implements Interval {
  readonly startMs: number;
  readonly endMs: number;
  readonly record: CompactedRecord;
  /** Equal for compacted ranges of the same intervals. */
  readonly layout: string;
  /** Held weakly, so that a look at all of history does not keep it in memory. */
  private unpacked: WeakRef<ReadonlyMap<number, Entry>> | undefined;

  constructor(record: CompactedRecord) {
    this.startMs = record.startMs;
    this.endMs = record.endMs;
    this.record = record;
    this.layout = `${record.startMs} ${record.lengths}`;
  }

  intervals(): Interval[] {
    const intervals: Interval[] = [];
    let startMs = this.startMs;
    for (const [lengthMs, count] of this.record.lengths)
      for (let done = 0; done < count; done++, startMs += lengthMs)
        intervals.push({ startMs, endMs: startMs + lengthMs });
    return intervals;
  }

  entries(): Entry[] {
    return unpack<Entry>(this.record.packed);
  }

  /** Whether each interval has one file, and `stampOf` gives the stamp that it was loaded with. */
  hasStamps(stampOf: (name: string) => string | undefined): boolean {
    const { soleFiles } = this.record;
    return (
      soleFiles !== undefined && shortHash(unpack<string>(soleFiles.names).map(stampOf).join()) === soleFiles.stamps
    );
  }

  entry(startMs: number): Entry | undefined {
    let entries = this.unpacked?.deref();
    if (entries === undefined) {
      entries = new Map(this.entries().map((entry) => [entry.startMs, entry]));
      this.unpacked = new WeakRef(entries);
    }
    return entries.get(startMs);
  }
}

function needsNoAttention({ state, causes, owner, built }: Entry, definition: string): boolean {
  const flags = [
    causes,
    owner,
    built?.warnings,
    built?.isProvisional,
    built?.watched,
    built?.isVacant,
    built?.valuesDue,
    built?.drift,
  ];
  return state === "done" && built?.definition === definition && flags.every((flag) => flag === undefined);
}

function compactRun(entries: readonly Entry[], definition: string): CompactedRange {
  const lengthOf = ({ startMs, endMs }: Interval): number => endMs - startMs;
  const files = entries.flatMap(({ built }) => built?.files ?? []);
  const isOneEach = entries.every(({ built }) => built?.files?.length === 1);
  const names = files.map(({ name }) => name).sort();
  const [first, last] = [names[0], names.at(-1)];
  const most = Math.max(...entries.map(({ built }) => built?.files?.length ?? 0));
  return new CompactedRange({
    startMs: (entries[0] as Entry).startMs,
    endMs: (entries.at(-1) as Entry).endMs,
    definition,
    rows: sum(entries, ({ built }) => built?.rows ?? 0),
    lengths: runsOf(entries, (a, b) => lengthOf(a) === lengthOf(b)).map((run) => [lengthOf(run[0]), run.length]),
    files: first === undefined || last === undefined ? undefined : { first, last, most },
    soleFiles: isOneEach
      ? { names: pack(files.map(({ name }) => name)), stamps: shortHash(files.map(({ stamp }) => stamp).join()) }
      : undefined,
    packed: pack(entries),
  });
}

interface LooseEntries {
  readonly loose: ReadonlyMap<number, Entry>;
}

/** The runs of some loose entries that can each become a compacted range. */
export function packableRuns({ loose }: LooseEntries, definition: string): Entry[][] {
  const fits = (entry: Entry): boolean =>
    entry.endMs > entry.startMs && !isOpening(entry) && needsNoAttention(entry, definition);
  const sorted = loose.size < COMPACTED_SIZE.least ? [] : [...loose.values()].sort((a, b) => a.startMs - b.startMs);
  return runsOf(sorted, (a, b) => fits(a) && fits(b) && a.endMs === b.startMs)
    .flatMap((run) => chunks(run, COMPACTED_SIZE.most))
    .filter((run) => run.length >= COMPACTED_SIZE.least);
}

/** Packs the intervals that this definition built, and that need no attention. */
export function compact(entries: LooseEntries, definition: string): CompactedRange[] {
  return packableRuns(entries, definition).map((run) => compactRun(run, definition));
}
