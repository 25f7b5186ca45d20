import { formatLength } from "../../time/duration.ts";
import { type Bounds, intervalOf } from "../../time/interval.ts";
import type { Terminal } from "../terminal.ts";

export function showWindows(out: Terminal, windows: readonly (Bounds & { pipeline: string })[]): void {
  const rows = windows.map((window) => {
    const { startMs, endMs } = intervalOf(window);
    return [window.pipeline, window.start ?? "", window.end ?? "", formatLength(endMs - startMs)];
  });
  out.table([["pipeline", "start", "end", "length"], ...rows], (column) => column === 3);
}
