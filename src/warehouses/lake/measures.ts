// What the lake costs, for a benchmark or a monitor that subscribes to the diagnostics channel "daybook:lake".

import { channel } from "node:diagnostics_channel";

export interface Measure {
  /** A file was fetched from S3. */
  readonly readBytes?: number;
  /** A transaction that changed tables has ended. */
  readonly lockedMs?: number;
  /** Work was thrown away, for this reason. */
  readonly conflict?: string;
}

const CHANNEL = channel("daybook:lake");

export function report(measure: Measure): void {
  CHANNEL.publish(measure);
}
