import { cached, sum } from "../collections.ts";
import type { Note } from "./notes.ts";
import { type Entry, holdsWork, type StepRecord } from "./records.ts";
import { StepEntries } from "./step-entries.ts";
import type { StepId } from "./step-id.ts";

const NO_ENTRIES: StepEntries = new StepEntries();

/** The ledger in memory, as one pipeline sees it: the steps of every pipeline that has been read, and its own notes. */
export class Ledger {
  readonly records: Map<StepId, StepRecord>;
  readonly entries: Map<StepId, StepEntries>;
  /** As they are stored. Read them with `note`. */
  readonly noteTexts: Map<string, string>;

  constructor(
    records: Ledger["records"] = new Map(),
    entries: Ledger["entries"] = new Map(),
    noteTexts: Ledger["noteTexts"] = new Map(),
  ) {
    this.records = records;
    this.entries = entries;
    this.noteTexts = noteTexts;
  }

  record(id: StepId): StepRecord | undefined {
    return this.records.get(id);
  }

  entriesOf(id: StepId): StepEntries {
    return this.entries.get(id) ?? NO_ENTRIES;
  }

  entry(id: StepId, startMs: number): Entry | undefined {
    return this.entries.get(id)?.get(startMs);
  }

  hasWork(id: StepId): boolean {
    const { compactedRanges, loose } = this.entriesOf(id);
    return compactedRanges.length > 0 || [...loose.values()].some(holdsWork);
  }

  /** How many rows a step's intervals wrote. */
  rowsOf(id: StepId): number {
    const { compactedRanges, loose } = this.entriesOf(id);
    return sum(compactedRanges, ({ record }) => record.rows) + sum(loose.values(), ({ built }) => built?.rows ?? 0);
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
