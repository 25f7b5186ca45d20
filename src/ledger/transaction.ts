import { cached } from "../collections.ts";
import { present } from "../errors.ts";
import { type Mark, marked } from "./causes.ts";
import type { CompactedRange } from "./compacted.ts";
import { Ledger } from "./ledger.ts";
import type { Note } from "./notes.ts";
import type { Attempt, Cause, Entry, StepRecord } from "./records.ts";
import { tagged } from "./run-tags.ts";
import type { StepEntries } from "./step-entries.ts";
import type { StepId } from "./step-id.ts";

/**
 * The ledger with one transaction's writes, which are stored together with the rows that they describe. Everyone else
 * sees the ledger that it began from, until it has committed.
 */
export class Transaction extends Ledger {
  /** What is stored. */
  readonly committed: Ledger;
  /** What it has written: entries by their starts, records, and notes by their names. */
  readonly changed: {
    entries: Map<StepId, Set<number>>;
    records: Set<StepId>;
    notes: Map<string, Pick<Note<unknown>, "holdsSamples">>;
  } = {
    entries: new Map(),
    records: new Set(),
    notes: new Map(),
  };
  /** They take the place of their entries. */
  readonly packed: Map<StepId, readonly CompactedRange[]> = new Map();
  readonly attempts: Attempt[] = [];
  /** The intervals that it made stale. */
  readonly reopened: Mark[] = [];
  /** How many rows its writes really added and removed, in each interval whose rows changed, where they counted that. */
  readonly counted: Cause[] = [];
  private readonly runId: string | undefined;
  private readonly waiting: (() => void)[] = [];

  constructor(committed: Ledger, runId?: string) {
    super(new Map(committed.records), new Map(committed.entries), new Map(committed.noteTexts));
    this.committed = committed;
    this.runId = runId;
  }

  /** `undefined` removes it. */
  setRecord(id: StepId, record: StepRecord | undefined): void {
    this.changed.records.add(id);
    assign(this.records, id, record);
  }

  /** `undefined` removes it. */
  setNote<T>(note: Note<T>, value: T | undefined): void {
    this.changed.notes.set(note.name, note);
    assign(this.noteTexts, note.name, value === undefined ? undefined : note.print(value));
  }

  override put(id: StepId, entry: Entry): void {
    this.changing(id, entry.startMs).put(entry);
  }

  remove(id: StepId, startMs: number): void {
    this.changing(id, startMs).remove(startMs);
  }

  /** Records the outcome of an attempt. */
  settle(id: StepId, entry: Entry): void {
    this.put(id, tagged(entry, "settledBy", this.runId));
  }

  mark(marks: readonly Mark[]): void {
    for (const mark of marks) {
      const entry = this.entry(mark.id, mark.startMs);
      if (entry === undefined) continue;
      this.reopened.push(mark);
      const next = tagged(marked(entry, mark), "reopenedBy", this.runId);
      if (next !== entry) this.put(mark.id, next);
    }
  }

  /** Removes a step's record and all its entries. */
  forget(id: StepId): void {
    this.setRecord(id, undefined);
    for (const { startMs } of this.entriesOf(id).values()) this.remove(id, startMs);
  }

  /** Has a step's record and entries stored again, as they are in memory. */
  rewrite(id: StepId): void {
    this.setRecord(id, present(this.record(id), "the step's record"));
    for (const entry of this.entriesOf(id).values()) this.put(id, entry);
  }

  putCompacted(id: StepId, compactedRanges: readonly CompactedRange[]): void {
    this.packed.set(id, compactedRanges);
    this.writable(id).putCompacted(compactedRanges);
  }

  /** For what must not be told, or done, if it rolls back. */
  afterCommit(action: () => void): void {
    this.waiting.push(action);
  }

  /** Once it has committed, makes its changes to the ledger that everyone sees. */
  apply(): void {
    const { committed, changed } = this;
    for (const id of [...changed.entries.keys(), ...this.packed.keys()]) committed.entries.set(id, this.entriesOf(id));
    for (const id of changed.records) assign(committed.records, id, this.record(id));
    for (const name of changed.notes.keys()) assign(committed.noteTexts, name, this.noteTexts.get(name));
    for (const action of this.waiting) action();
  }

  override writable(id: StepId): StepEntries {
    if (this.entries.get(id) === this.committed.entries.get(id)) this.entries.set(id, this.entriesOf(id).copy());
    return this.entriesOf(id);
  }

  private changing(id: StepId, startMs: number): StepEntries {
    const starts = cached(this.changed.entries, id, () => new Set<number>());
    // A compacted range is one row, so all of its entries must be stored anew.
    for (const each of this.entriesOf(id).compactedAt(startMs)?.intervals() ?? []) starts.add(each.startMs);
    starts.add(startMs);
    return this.writable(id);
  }
}

function assign<K, V>(map: Map<K, V>, key: K, value: V | undefined): void {
  if (value === undefined) map.delete(key);
  else map.set(key, value);
}
