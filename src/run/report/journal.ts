import { cached } from "../../collections.ts";
import { hasTag } from "../../ledger/run-tags.ts";
import type { State } from "../../plan/own-state.ts";
import type { Cell } from "../../plan/planner.ts";
import { intervalAt, makesRows, type Step } from "../../project/step.ts";
import type { Interval } from "../../time/interval.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";
import { placeOf, type RunEvent, type WorkItem } from "./reports.ts";

type Subject = Pick<Cell, "step" | "interval" | "reason">;
type Tried = Subject & Pick<Cell, "index" | "entry">;

/** What one run has done so far, told to its listener as it happens. */
export class Journal {
  readonly work: WorkItem[] = [];
  readonly notes: string[] = [];
  /** The intervals that it committed. */
  readonly written: Map<Step, Interval[]> = new Map();
  /** How many intervals it is expected to get through. */
  expected = 0;
  private readonly snapshot: LiveSnapshot;
  private readonly onEvent: ((event: RunEvent) => void) | undefined;
  private readonly outcomes = new Map<Step, Map<number, "done" | "failed">>();

  constructor(snapshot: LiveSnapshot, onEvent: ((event: RunEvent) => void) | undefined) {
    this.snapshot = snapshot;
    this.onEvent = onEvent;
  }

  outcomeOf(step: Step, index: number): "done" | "failed" | undefined {
    return this.outcomes.get(step)?.get(index);
  }

  note(message: string): void {
    this.notes.push(message);
    this.onEvent?.({ type: "note", message });
  }

  report(items: readonly WorkItem[]): void {
    const [first] = items;
    if (first === undefined) return;
    for (const item of items) this.work.push(item);
    const done = this.work.length;
    this.onEvent?.({ type: "work", items });
    this.onEvent?.({
      type: "progress",
      pipeline: first.pipeline,
      step: first.step,
      done,
      total: Math.max(done, this.expected),
    });
  }

  /** The item for an interval that did not finish. */
  item(subject: Subject, state: State, error: string): WorkItem {
    return {
      ...placeOf(this.snapshot.pipeline.name, subject),
      state,
      rows: null,
      rejected: 0,
      seconds: null,
      error,
      reason: subject.reason,
    };
  }

  failed(cell: Tried, state: "failed" | "missing", error: string): void {
    cached(this.outcomes, cell.step, () => new Map()).set(cell.index, "failed");
    this.report([this.item(cell, state, error)]);
  }

  done(step: Step, cells: readonly Tried[], seconds: number | null): void {
    const id = this.snapshot.planner().idOf(step);
    const items = cells.flatMap((cell): WorkItem[] => {
      cached(this.outcomes, step, () => new Map()).set(cell.index, "done");
      const { state = "done", built } = this.snapshot.ledger.entry(id, cell.interval.startMs) ?? {};
      if (built?.isVacant && (cell.entry?.built?.rows ?? 0) === 0) return [];
      cached(this.written, step, () => []).push(intervalAt(step, cell.index));
      const rows = makesRows(step) ? (built?.rows ?? 0) : null;
      return [{ ...this.item(cell, state, ""), rows, rejected: built?.rejected ?? 0, seconds, error: null }];
    });
    this.report(items);
  }

  /** Learns from the ledger what workers have settled of a step for the run `tag`. While they work, a failure may yet be retried. */
  recall(step: Step, tag: string, takesFailures: boolean): void {
    const done: Tried[] = [];
    for (const entry of this.snapshot.ledger.entriesOf(this.snapshot.planner().idOf(step)).values()) {
      const index = hasTag(entry, "settledBy", tag) ? step.grid.indexOf(entry.startMs) : undefined;
      if (index === undefined || this.outcomeOf(step, index) !== undefined) continue;
      const cell = { step, index, interval: intervalAt(step, index), reason: "a worker ran it", entry: undefined };
      if (entry.state !== "failed" && entry.refusal === undefined) done.push(cell);
      else if (takesFailures) this.failed(cell, "failed", entry.refusal ?? entry.note ?? "");
    }
    this.done(step, done, null);
  }
}
