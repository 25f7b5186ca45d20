import { cached } from "../../collections.ts";
import { explain } from "../../errors.ts";
import type { StepEntries } from "../../ledger/step-entries.ts";
import type { State } from "../../plan/own-state.ts";
import type { Cell } from "../../plan/planner.ts";
import { withDue } from "../../plan/reasons.ts";
import { intervalAt, makesRows, type Step } from "../../project/step.ts";
import { redact } from "../../secrets.ts";
import { ALL_TIME, type Interval } from "../../time/interval.ts";
import { placeOf, type RunEvent, type WorkItem } from "./reports.ts";

type Subject = Pick<Cell, "step" | "interval" | "reason">;
export type Tried = Subject & Pick<Cell, "index" | "entry">;

/** A failure beside a step's loads: of its grants, its count of keys, its expiry or an erasure. */
export interface UpkeepFault {
  readonly step: Step;
  readonly reason: string;
  readonly error: string;
}

/** What one run has done so far, told to its listener as it happens. */
export class Journal {
  readonly upkeepFaults: UpkeepFault[] = [];
  readonly work: WorkItem[] = [];
  readonly notes: string[] = [];
  /** The intervals that it committed. */
  readonly written: Map<Step, Interval[]> = new Map();
  /** How many intervals it is expected to get through. */
  expected = 0;
  background: Promise<unknown> = Promise.resolve();

  private readonly onEvent: ((event: RunEvent) => void) | undefined;
  private readonly outcomes = new Map<Step, Map<number, "done" | "failed">>();

  constructor(onEvent: ((event: RunEvent) => void) | undefined) {
    this.onEvent = onEvent;
  }

  /** Takes work that goes on beside the run, and that must end before it reports. */
  awaits(work: Promise<void>): void {
    const noted = work.catch((error: unknown) => this.note(explain(error)));
    this.background = Promise.all([this.background, noted]);
  }

  outcomeOf(step: Step, index: number): "done" | "failed" | undefined {
    return this.outcomes.get(step)?.get(index);
  }

  note(given: string): void {
    const message = redact(given);
    if (this.notes.includes(message)) return;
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

  /** Puts its items in the order of their steps, whichever fetch ended first. */
  sortBy(steps: readonly Step[]): void {
    const places = new Map(steps.map(({ name }, at) => [name, at]));
    this.work.sort((a, b) => (places.get(a.step) ?? 0) - (places.get(b.step) ?? 0));
  }

  /** The item for an interval that did not finish. */
  item(subject: Subject, state: State, error: string): WorkItem {
    return {
      ...placeOf(subject),
      state,
      rows: null,
      redone: null,
      rejected: 0,
      seconds: null,
      error,
      reason: subject.reason,
    };
  }

  /** Reports a failure of a step as a whole. */
  stepFailed(step: Step, reason: string, error: string): void {
    this.report([this.item({ step, interval: ALL_TIME, reason }, "failed", error)]);
  }

  /** The same, for a fault that the ledger will not know of. */
  upkeepFailed(step: Step, reason: string, error: string): void {
    this.upkeepFaults.push({ step, reason, error });
    this.stepFailed(step, reason, error);
  }

  failed(cell: Tried & { readonly state?: State }, error: string): void {
    cached(this.outcomes, cell.step, () => new Map()).set(cell.index, "failed");
    this.report([this.item(cell, cell.state === "missing" ? "missing" : "failed", error)]);
  }

  /** `entries` has what they committed. */
  done(step: Step, cells: readonly Tried[], entries: StepEntries, seconds: number | null): void {
    const items = cells.flatMap((cell): WorkItem[] => {
      cached(this.outcomes, step, () => new Map()).set(cell.index, "done");
      const { state = "done", built } = entries.get(cell.interval.startMs) ?? {};
      if (built?.isVacant && (cell.entry?.built?.rows ?? 0) === 0) return [];
      cached(this.written, step, () => []).push(intervalAt(step, cell.index));
      const rows = makesRows(step) ? (built?.rows ?? 0) : null;
      const reason = withDue(built?.redone?.due, cell.reason);
      return [
        {
          ...this.item(cell, state, ""),
          reason,
          rows,
          redone: built?.redone?.rows ?? rows,
          rejected: built?.rejected ?? 0,
          seconds,
          error: null,
        },
      ];
    });
    this.report(items);
  }
}
