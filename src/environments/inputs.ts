// A checkout's files, against those that the base has loaded.

import { LiveSnapshot } from "../engine/snapshot/snapshot.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { StepId } from "../ledger/step-id.ts";
import { compareFiles } from "../plan/inputs.ts";
import type { Input } from "../project/source.ts";
import { awaitsFiles, isWhole, type Pipeline, type Step } from "../project/step.ts";
import { type Source, sourceOf } from "../sources/source.ts";
import type { Deployment } from "../tables/deployment.ts";
import { listSome } from "../text.ts";
import { type Interval, OPENING_MS } from "../time/interval.ts";
import type { Warehouse } from "../warehouses/warehouse.ts";
import { readBase } from "./borrow.ts";

const isSeed = (step: Step): boolean => isWhole(step) && step.reading !== undefined;

/** The whole tables whose file is another here than the base loaded. Such a file is often kept, and edited, with the code. Each has the names of those that are gone. */
export async function withEditedFiles(base: Deployment): Promise<Map<StepId, readonly string[]>> {
  const seeds = [...base.pipeline.graph.values()].filter(isSeed);
  const snapshot = new LiveSnapshot(base);
  await snapshot.finder.listAll(undefined, seeds);
  const edited = new Map<StepId, readonly string[]>();
  for (const { id } of seeds) {
    const files = snapshot.inputs.get(id)?.get(OPENING_MS)?.files ?? [];
    const found = compareFiles(base.store.ledger.entry(id, OPENING_MS)?.built?.files ?? [], files);
    if (files.length > 0 && Object.values(found).flat().length > 0) edited.set(id, found.gone);
  }
  return edited;
}

/** Those of an environment's own tables whose file has been edited again since it loaded that. */
export async function refiledAmong(
  pipeline: Pipeline,
  own: ReadonlySet<StepId>,
  environment: Warehouse,
  signal: AbortSignal | undefined,
): Promise<Set<StepId>> {
  if (![...pipeline.graph.values()].some((step) => own.has(step.id) && isSeed(step))) return new Set();
  const edited = await withEditedFiles(await readBase(pipeline, environment, Date.now, signal));
  return new Set([...edited.keys()].filter((id) => own.has(id)));
}

function vetted(input: Input, step: Step, { startMs, endMs }: Interval, base: Ledger): Input {
  const entry = base.entry(step.id, startMs);
  if (entry?.endMs !== endMs || !entry.built?.rows) return input;
  const { added, gone } = compareFiles(entry.built.files ?? [], input.files);
  // With other files in their place, its path may have been edited.
  if (gone.length === 0 || added.length > 0) return input;
  const lacked = sourceOf(step).keepsRecord ? "that, or the record of its arrival" : "that";
  const fault = `the warehouse has loaded ${listSome(gone, 3)}, and this checkout lacks ${lacked}, or its \`path\` no longer leads there`;
  return { ...input, fault: input.fault ?? fault };
}

/** A checkout seldom has production's files, and an interval that is optional would pass for one with none. */
export function demandingFilesOf(base: Ledger, step: Step): Step {
  if (!awaitsFiles(step)) return step;
  const given = sourceOf(step);
  const source: Source = {
    ...given,
    async list(each, intervals, look): Promise<Map<number, Input>> {
      const inputs = await given.list(each, intervals, look);
      for (const interval of intervals) {
        const input = inputs.get(interval.startMs);
        if (input !== undefined) inputs.set(interval.startMs, vetted(input, step, interval, base));
      }
      return inputs;
    },
  };
  return { ...step, source };
}
