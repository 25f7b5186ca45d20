import { format } from "node:util";
import type { Pipeline, Step } from "../pipeline/model.ts";
import type { Cell } from "../plan/survey.ts";
import type { LedgerStore } from "../warehouse/ledger-store.ts";
import type { Warehouse } from "../warehouse/warehouse.ts";

/** One pipeline on one warehouse. */
export interface Engine {
  readonly pipeline: Pipeline;
  readonly warehouse: Warehouse;
  readonly store: LedgerStore;
  readonly clock: () => number;
}

/** One attempt at some intervals of one step. */
export interface Job extends Engine {
  readonly step: Step;
  /** The step's name in the ledger, which differs while its table is being rebuilt. */
  readonly key: string;
  readonly signal: AbortSignal;
  readonly allowLoss: boolean;
  readonly output: Output;
  /** What the fetch before this load printed. */
  readonly earlierOutput: (cell: Cell) => string | undefined;
  /** By `performance.now()`. */
  readonly startedMs: number;
  /** Tells the user something that is no failure. */
  readonly note: (message: string) => void;
}

/** Does the work and commits it, or throws and leaves tables and ledger as they were. */
export type Perform = (job: Job, cells: readonly Cell[]) => Promise<void>;

const KEPT_CHARACTERS = 32_000;

/** What an attempt printed. Of a long output, the beginning and the end are kept. */
export class Output {
  private head = "";
  private tail = "";
  private dropped = 0;

  write(text: string): void {
    const room = KEPT_CHARACTERS - this.head.length;
    this.head += text.slice(0, room);
    this.tail += text.slice(room);
    this.dropped += Math.max(0, this.tail.length - KEPT_CHARACTERS);
    this.tail = this.tail.slice(-KEPT_CHARACTERS);
  }

  readonly log = (...parts: unknown[]): void => this.write(`${format(...parts)}\n`);

  get text(): string | undefined {
    if (this.dropped === 0) return this.head + this.tail || undefined;
    // Cut at whole words, so that no part of a secret escapes being recognised.
    return `${this.head.replace(/\S{1,4096}$/, "")}\n[${this.dropped} characters left out]\n${this.tail.replace(/^\S{1,4096}/, "")}`;
  }
}
