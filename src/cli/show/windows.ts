import { nextDueMs } from "../../plan/due.ts";
import type { Pipeline } from "../../project/step.ts";
import { formatLength } from "../../time/duration.ts";
import { formatLocal } from "../../time/format.ts";
import { type Bounds, intervalOf } from "../../time/interval.ts";
import type { Terminal } from "../terminal.ts";

export function showWindows(out: Terminal, windows: readonly (Bounds & { pipeline: string })[]): void {
  const rows = windows.map((window) => {
    const { startMs, endMs } = intervalOf(window);
    return [window.pipeline, window.start ?? "", window.end ?? "", formatLength(endMs - startMs)];
  });
  out.table([["pipeline", "start", "end", "length"], ...rows], (column) => column === 3);
}

/** Why there is nothing to do yet, or ever again. */
export function showNextDue(out: Terminal, pipelines: readonly Pipeline[], nowMs: number): void {
  for (const pipeline of pipelines) {
    const dueMs = nextDueMs(pipeline, nowMs);
    if (dueMs !== undefined)
      out.line(`"${pipeline.name}" next falls due at ${formatLocal(dueMs, pipeline.grid.zone)}.`);
    else if (pipeline.spec.end !== undefined)
      out.line(`"${pipeline.name}" is past its \`end\`, so nothing later is loaded.`);
  }
}
