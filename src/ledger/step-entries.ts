import { bisect } from "../collections.ts";
import { overlaps } from "../time/interval.ts";
import type { Entry } from "./records.ts";
import type { Stretch } from "./stretch.ts";

/** One step's entries. Each is either loose, or in one stretch. */
export class StepEntries {
  /** By the interval's start. Any that needs attention is here. */
  readonly loose: Map<number, Entry> = new Map();
  /** Oldest first. */
  stretches: readonly Stretch[] = [];

  copy(): StepEntries {
    return Object.assign(new StepEntries(), { loose: new Map(this.loose), stretches: this.stretches });
  }

  get(startMs: number): Entry | undefined {
    return this.loose.get(startMs) ?? this.stretchAt(startMs)?.entry(startMs);
  }

  /** It unpacks every stretch, so its cost grows with history. */
  values(): Entry[] {
    return [...this.stretches.flatMap((stretch) => stretch.entries()), ...this.loose.values()];
  }

  stretchAt(instantMs: number): Stretch | undefined {
    const { stretches } = this;
    const found = stretches[bisect(stretches.length, (at) => (stretches[at] as Stretch).endMs > instantMs)];
    return found !== undefined && found.startMs <= instantMs ? found : undefined;
  }

  put(entry: Entry): void {
    this.loosen(this.stretchAt(entry.startMs));
    this.loose.set(entry.startMs, entry);
  }

  remove(startMs: number): void {
    this.loosen(this.stretchAt(startMs));
    this.loose.delete(startMs);
  }

  /** The stretches take the place of whatever was known of their intervals. */
  putStretches(added: readonly Stretch[]): void {
    if (added.length === 0) return;
    for (const old of this.stretches) if (added.some((each) => overlaps(old, each))) this.loosen(old);
    this.stretches = [...this.stretches, ...added].sort((a, b) => a.startMs - b.startMs);
    for (const startMs of this.loose.keys()) if (this.stretchAt(startMs) !== undefined) this.loose.delete(startMs);
  }

  private loosen(stretch: Stretch | undefined): void {
    if (stretch === undefined) return;
    this.stretches = this.stretches.filter((each) => each !== stretch);
    for (const entry of stretch.entries()) this.loose.set(entry.startMs, entry);
  }
}
