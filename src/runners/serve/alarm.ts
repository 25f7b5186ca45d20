import { setTimeout as sleep } from "node:timers/promises";

/** Lets a loop sleep until it is wanted. A ring that comes while it is awake is kept for its next sleep. */
export class Alarm {
  private ringsAtMs = Number.POSITIVE_INFINITY;
  private sleeping = new AbortController();

  get hasRung(): boolean {
    return performance.now() >= this.ringsAtMs;
  }

  ringIn(ms: number): void {
    this.ringsAtMs = Math.min(this.ringsAtMs, performance.now() + ms);
    this.sleeping.abort();
  }

  reset(): void {
    this.ringsAtMs = Number.POSITIVE_INFINITY;
  }

  /** It may end sooner. */
  async sleep(mostMs: number): Promise<void> {
    this.sleeping = new AbortController();
    const ms = Math.max(1, Math.min(mostMs, this.ringsAtMs - performance.now()));
    await sleep(ms, undefined, { signal: this.sleeping.signal }).catch(() => undefined);
  }
}
