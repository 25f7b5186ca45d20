// Work is done twice: with no lock, when its statements run, and under the lock, when they are answered from that first time.
// So the ledger is always changed as it really stands, and work that would now ask anything else is found out.

import { Conflict } from "./conflict.ts";

interface Call {
  readonly text: string;
  /** It left something behind that a later call may go by. */
  readonly isWrite: boolean;
  readonly result: unknown;
}

export class Replay {
  private readonly calls: Call[] = [];
  /** How many have been answered. Absent while they are being made. */
  private at: number | undefined;
  /** Work may catch an error, so it is kept. */
  conflict: Conflict | undefined;

  rewind(): void {
    this.at = 0;
  }

  async answer<T>(call: readonly unknown[], isWrite: boolean, make: () => Promise<T>): Promise<T> {
    const text = JSON.stringify(call);
    if (this.at === undefined) {
      const result = await make();
      this.calls.push({ text, isWrite, result: structuredClone(result) });
      return result;
    }
    // A question may be left out the second time, as when its answer was kept.
    for (let next = this.calls[this.at++]; next !== undefined && !this.conflict; next = this.calls[this.at++]) {
      if (next.text === text) return next.result as T;
      if (next.isWrite) break;
    }
    throw this.diverged();
  }

  finish(): void {
    if (this.conflict !== undefined || this.calls.slice(this.at).some(({ isWrite }) => isWrite)) throw this.diverged();
  }

  private diverged(): Conflict {
    this.conflict ??= new Conflict("the ledger now calls for other work");
    return this.conflict;
  }
}
