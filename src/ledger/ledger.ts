import { cached } from "../collections.ts";
import type { Note } from "./notes.ts";
import { type Entry, holdsWork, type StepRecord } from "./records.ts";
import type { StepId } from "./step-id.ts";

const NO_ENTRIES: ReadonlyMap<number, Entry> = new Map();

/** A pipeline's ledger in memory, with the steps of the pipelines that it is linked to. The notes are its own. */
export class Ledger {
  readonly records: Map<StepId, StepRecord> = new Map();
  /** By step, then by the interval's start. */
  readonly entries: Map<StepId, Map<number, Entry>> = new Map();
  /** As they are stored. Read them with `note`. */
  readonly noteTexts: Map<string, string> = new Map();

  entriesOf(id: StepId): ReadonlyMap<number, Entry> {
    return this.entries.get(id) ?? NO_ENTRIES;
  }

  entry(id: StepId, startMs: number): Entry | undefined {
    return this.entries.get(id)?.get(startMs);
  }

  hasWork(id: StepId): boolean {
    for (const entry of this.entriesOf(id).values()) if (holdsWork(entry)) return true;
    return false;
  }

  note<T>(note: Note<T>): T | undefined {
    const text = this.noteTexts.get(note.name);
    return text === undefined ? undefined : note.parse(text);
  }

  put(id: StepId, entry: Entry): void {
    cached(this.entries, id, () => new Map<number, Entry>()).set(entry.startMs, entry);
  }
}
