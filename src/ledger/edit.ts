import { cached } from "../collections.ts";
import { present } from "../errors.ts";
import { type Mark, marked } from "./causes.ts";
import type { Ledger } from "./ledger.ts";
import type { Note } from "./notes.ts";
import type { Attempt, Entry, StepRecord } from "./records.ts";
import { tagged } from "./run-tags.ts";
import type { StepId } from "./step-id.ts";
import { packableRuns, type Stretch, stretchOf } from "./stretch.ts";

/** Changes to the ledger, which are written in the same transaction as the rows that they describe. */
export class LedgerEdit {
  /** As it was when the transaction began. */
  readonly ledger: Ledger;
  /** In these three, `null` removes. */
  readonly entries: Map<StepId, Map<number, Entry | null>> = new Map();
  readonly records: Map<StepId, StepRecord | null> = new Map();
  readonly noteTexts: Map<string, string | null> = new Map();
  /** They take the place of their entries, whether those are stored or are in this edit. */
  readonly stretches: Map<StepId, readonly Stretch[]> = new Map();
  readonly attempts: Attempt[] = [];
  /** The intervals that this transaction made stale. */
  readonly reopened: Mark[] = [];
  private readonly runId: string | undefined;

  constructor(ledger: Ledger, runId?: string) {
    this.ledger = ledger;
    this.runId = runId;
  }

  entry(id: StepId, startMs: number): Entry | undefined {
    const edited = this.entries.get(id)?.get(startMs);
    return edited === undefined ? this.ledger.entry(id, startMs) : (edited ?? undefined);
  }

  record(id: StepId): StepRecord | undefined {
    return this.records.has(id) ? (this.records.get(id) ?? undefined) : this.ledger.records.get(id);
  }

  /** `undefined` removes it. */
  setNote<T>(note: Note<T>, value: T | undefined): void {
    this.noteTexts.set(note.name, value === undefined ? null : note.print(value));
  }

  put(id: StepId, entry: Entry): void {
    this.change(id, entry.startMs, entry);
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

  remove(id: StepId, startMs: number): void {
    this.change(id, startMs, null);
  }

  /** Removes a step's record and all its entries. */
  forget(id: StepId): void {
    this.records.set(id, null);
    for (const { startMs } of this.ledger.entriesOf(id).values()) this.remove(id, startMs);
  }

  /** Has a step's record and entries stored again, as they are in memory. */
  rewrite(id: StepId): void {
    this.records.set(id, present(this.record(id), "the step's record"));
    for (const entry of this.ledger.entriesOf(id).values()) this.put(id, entry);
  }

  /** Packs the step's intervals that this definition built, and that need no attention.  */
  pack(id: StepId, definition: string): void {
    const runs = packableRuns([...this.ledger.entriesOf(id).loose.values()], definition);
    this.stretches.set(
      id,
      runs.map((run) => stretchOf(run, definition)),
    );
  }

  /** Once it has committed, makes its changes to the ledger in memory. */
  apply(): void {
    const { ledger } = this;
    const assign = <K, V>(target: Map<K, V>, changes: Map<K, V | null>): void => {
      for (const [id, value] of changes) {
        if (value === null) target.delete(id);
        else target.set(id, value);
      }
    };
    for (const [id, entries] of this.entries) {
      for (const [startMs, entry] of entries) {
        if (entry === null) ledger.writable(id).remove(startMs);
        else ledger.put(id, entry);
      }
    }
    for (const [id, stretches] of this.stretches) ledger.writable(id).putStretches(stretches);
    assign(ledger.records, this.records);
    assign(ledger.noteTexts, this.noteTexts);
  }

  private change(id: StepId, startMs: number, entry: Entry | null): void {
    const edited = cached(this.entries, id, () => new Map<number, Entry | null>());
    const stretch = this.ledger.entriesOf(id).stretchAt(startMs);
    // A stretch is one row, so all of its entries must be stored anew.
    if (stretch !== undefined && !edited.has(stretch.startMs))
      for (const each of stretch.entries()) edited.set(each.startMs, each);
    edited.set(startMs, entry);
  }
}
