import type { Cell, Snapshot } from "../../plan/planner.ts";
import { weightOf } from "../../plan/request.ts";
import { hasTable, type Pipeline, type Step } from "../../project/step.ts";
import { runsAsOne } from "../../tables/select/grouping.ts";
import { OPENING } from "../../time/grid.ts";

const MOST_BYTES = 64 * 1024 * 1024;
export const FIRST_SIZE = 32;
/** Batches grow while they are quicker than this, and shrink when much slower: a crash costs little, and others get a turn. */
const AIM_MS = 1000;

function mostIntervals(pipeline: Pipeline, step: Step): number {
  if (step.output === "file") return 16;
  // An effect outside is recorded at once, so that a crash repeats as little as can be.
  if (!hasTable(step)) return 1;
  // Work that needs a cluster gains nothing by being grouped.
  if (step.engine !== undefined) return 1;
  if (step.origin !== undefined) return 64;
  // A branch or a PIVOT could give two intervals different columns.
  if (step.sql !== undefined && (step.sql.facts.hasDynamicColumns || step.sql.variants.length > 1)) return 1;
  // Planning a UNION of SELECTs gets slower, for each of them, as it grows.
  return step.reading !== undefined || runsAsOne(pipeline, step) ? 1000 : 100;
}

/** Cuts a step's cells into the batches that one attempt takes, by count, by weight and by how long the last one took. */
export function* batchesOf(snapshot: Snapshot, step: Step, cells: readonly Cell[], cap?: number): Generator<Cell[]> {
  const { pipeline } = snapshot;
  const most = Math.min(cap ?? Number.POSITIVE_INFINITY, mostIntervals(pipeline, step));
  let size = cap === undefined ? Math.min(most, FIRST_SIZE) : most;
  for (let at = 0; at < cells.length; ) {
    const batch = [cells[at++] as Cell];
    let bytes = most === 1 ? 0 : weightOf(pipeline, snapshot.ledger, batch[0] as Cell);
    for (; at < cells.length && batch.length < size && batch[0]?.index !== OPENING; at++) {
      bytes += weightOf(pipeline, snapshot.ledger, cells[at] as Cell);
      if (bytes > MOST_BYTES) break;
      batch.push(cells[at] as Cell);
    }
    const startedMs = performance.now();
    yield batch;
    const tookMs = performance.now() - startedMs;
    if (tookMs < AIM_MS && batch.length === size) size = Math.min(most, size * 3);
    else if (tookMs > 3 * AIM_MS && batch.length > 1)
      size = Math.max(1, Math.floor((batch.length * 2 * AIM_MS) / tookMs));
  }
}
