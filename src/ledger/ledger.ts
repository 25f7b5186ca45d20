import { cached } from "../collections.ts";
import type { Note } from "./notes.ts";
import { type Entry, holdsWork, type StepRecord } from "./records.ts";
import { StepEntries } from "./step-entries.ts";
import type { StepId } from "./step-id.ts";

const NO_ENTRIES: StepEntries = new StepEntries();

/** A pipeline's ledger in memory, with the steps of the pipelines that it is linked to. The notes are its own. */
export class Ledger {
  readonly records: Map<StepId, StepRecord> = new Map();
  readonly entries: Map<StepId, StepEntries> = new Map();
  /** As they are stored. Read them with `note`. */
  readonly noteTexts: Map<string, string> = new Map();

  entriesOf(id: StepId): StepEntries {
    return this.entries.get(id) ?? NO_ENTRIES;
  }

  entry(id: StepId, startMs: number): Entry | undefined {
    return this.entries.get(id)?.get(startMs);
  }

  hasWork(id: StepId): boolean {
    const { stretches, loose } = this.entriesOf(id);
    return stretches.length > 0 || [...loose.values()].some(holdsWork);
  }

  note<T>(note: Note<T>): T | undefined {
    const text = this.noteTexts.get(note.name);
    return text === undefined ? undefined : note.parse(text);
  }

  put(id: StepId, entry: Entry): void {
    this.writable(id).put(entry);
  }

  writable(id: StepId): StepEntries {
    return cached(this.entries, id, () => new StepEntries());
  }
}
