import type { Tried } from "../../engine/report/journal.ts";
import type { Run } from "../../engine/run.ts";
import { hasTag } from "../../ledger/run-tags.ts";
import { intervalAt } from "../../project/step.ts";

/** Learns from the ledger what workers have done for a run. While they work, a failure may yet be retried. */
export function recall(
  { snapshot, selection, journal, steps }: Run,
  runId: string,
  takesFailures: boolean = true,
): void {
  for (const step of steps) {
    const id = snapshot.planner().idOf(step);
    const entries = snapshot.ledger.entriesOf(id);
    const done: Tried[] = [];
    for (const entry of entries.values()) {
      if (hasTag(entry, "reopenedBy", runId)) selection.reopen(id, entry.startMs);
      const index = hasTag(entry, "settledBy", runId) ? step.grid.indexOf(entry.startMs) : undefined;
      if (index === undefined) continue;
      // An interval that was done may have been reopened since, or have failed late.
      const outcome = entry.state === "failed" || entry.refusal !== undefined ? "failed" : "done";
      if (["failed", outcome].includes(journal.outcomeOf(step, index) ?? "")) continue;
      const cell = { step, index, interval: intervalAt(step, index), reason: "a worker ran it", entry: undefined };
      if (outcome === "done") done.push(cell);
      else if (takesFailures) journal.failed(cell, entry.refusal ?? entry.note ?? "");
    }
    journal.done(step, done, entries, null);
  }
}
