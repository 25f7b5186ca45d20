import { bisect } from "../collections.ts";
import { overlaps } from "../time/interval.ts";
import type { CompactedRange } from "./compacted.ts";
import type { Entry } from "./records.ts";

/** One step's entries. Each is either loose, or in one compacted range. */
export class StepEntries {
  /** By the interval's start. Any that needs attention is here. */
  readonly loose: Map<number, Entry> = new Map();
  /** Oldest first. */
  compactedRanges: readonly CompactedRange[] = [];

  copy(): StepEntries {
    return Object.assign(new StepEntries(), { loose: new Map(this.loose), compactedRanges: this.compactedRanges });
  }

  get(startMs: number): Entry | undefined {
    return this.loose.get(startMs) ?? this.compactedAt(startMs)?.entry(startMs);
  }

  /** It unpacks every compacted range, so its cost grows with history. */
  values(): Entry[] {
    return [...this.compactedRanges.flatMap((compacted) => compacted.entries()), ...this.loose.values()];
  }

  compactedAt(instantMs: number): CompactedRange | undefined {
    const { compactedRanges } = this;
    const found =
      compactedRanges[
        bisect(compactedRanges.length, (at) => (compactedRanges[at] as CompactedRange).endMs > instantMs)
      ];
    return found !== undefined && found.startMs <= instantMs ? found : undefined;
  }

  put(entry: Entry): void {
    this.loosen(this.compactedAt(entry.startMs));
    this.loose.set(entry.startMs, entry);
  }

  remove(startMs: number): void {
    this.loosen(this.compactedAt(startMs));
    this.loose.delete(startMs);
  }

  /** The compacted ranges take the place of whatever was known of their intervals. */
  putCompacted(added: readonly CompactedRange[]): void {
    if (added.length === 0) return;
    for (const old of this.compactedRanges) if (added.some((each) => overlaps(old, each))) this.loosen(old);
    this.compactedRanges = [...this.compactedRanges, ...added].sort((a, b) => a.startMs - b.startMs);
    for (const startMs of this.loose.keys()) if (this.compactedAt(startMs) !== undefined) this.loose.delete(startMs);
  }

  private loosen(compacted: CompactedRange | undefined): void {
    if (compacted === undefined) return;
    this.compactedRanges = this.compactedRanges.filter((each) => each !== compacted);
    for (const entry of compacted.entries()) this.loose.set(entry.startMs, entry);
  }
}
