import { codeOf, explain } from "../../errors.ts";
import { asFatal } from "../../faults.ts";
import { redact } from "../../secrets.ts";
import { formatLength } from "../../time/duration.ts";
import { MINUTE_MS } from "../../time/interval.ts";

const OUTAGES = [
  "warehouse_unreachable",
  "warehouse_fault",
  "warehouse_busy",
  "bad_warehouse",
  "no_rights",
  "disk_full",
];
/** A pass that has committed nothing for this long has stalled. */
const STALL_MS = 15 * MINUTE_MS;
/** After this long the page says so. */
const WAIT_MS = 10_000;
/** Alerts wait this long for a pass to end. */
const SHORT_PASS_MS = 5000;

/** Whether a pipeline's passes get through. */
export class Health {
  /** Why its last pass could not go on, such as an edit that needs --apply-changes. */
  problem: string | undefined;
  /** The same, if the fault is the warehouse's or a disk's. */
  outage: string | undefined;
  private cleanPasses = 0;
  private currentAtMs = performance.now();
  private pass: { readonly begunMs: number; progressMs: number } | undefined;

  get isInShortPass(): boolean {
    return this.pass !== undefined && performance.now() - this.pass.begunMs < SHORT_PASS_MS;
  }

  /** How long ago a pass last got through or committed, or else the server started. What it knows may be that old. */
  get ageMs(): number {
    return performance.now() - this.currentAtMs;
  }

  get isWaiting(): boolean {
    return this.quietMs > WAIT_MS;
  }

  private get quietMs(): number {
    return performance.now() - (this.pass?.progressMs ?? Number.POSITIVE_INFINITY);
  }

  /** Why it has stalled, if it has. */
  get stall(): string | undefined {
    const { quietMs } = this;
    return quietMs > STALL_MS ? `A pass has committed nothing for ${formatLength(quietMs)}.` : undefined;
  }

  async during<T>(pass: () => Promise<T>): Promise<T> {
    this.pass = { begunMs: performance.now(), progressMs: performance.now() };
    return pass().finally(() => {
      this.pass = undefined;
      if (this.problem === undefined) this.currentAtMs = performance.now();
    });
  }

  noteProgress(): void {
    if (this.pass !== undefined) this.pass.progressMs = performance.now();
    if (this.problem === undefined) this.currentAtMs = performance.now();
  }

  failed(error: unknown): void {
    const fault = asFatal(error);
    this.cleanPasses = 0;
    this.problem = redact(explain(fault));
    this.outage = OUTAGES.includes(codeOf(fault) ?? "") ? this.problem : undefined;
  }

  /** Tasks that the pass has just sent may yet meet the same fault, so then it takes a second pass to be sure. */
  passed(hasBackgroundWork: boolean): void {
    if (++this.cleanPasses < 2 && hasBackgroundWork) return;
    this.problem = undefined;
    this.outage = undefined;
  }
}
