import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { compareFiles } from "../../plan/inputs.ts";
import type { Step } from "../../project/step.ts";
import { listSome } from "../../text.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";

/** Names files that went while others of their interval stayed. Archiving would have taken them all, so these were probably removed on purpose. */
export function describeGoneFiles({ inputs, ledger }: LiveSnapshot, step: Step): string[] {
  const gone: string[] = [];
  // Another command may have loaded a file that came after this one looked.
  const isAbsent = (name: string): boolean => !existsSync(resolve(step.pipeline.dir, name));
  for (const [startMs, { files }] of inputs.get(step.id) ?? []) {
    const entry = ledger.entry(step.id, startMs);
    const loaded = entry?.state === "done" ? (entry.built?.files ?? []) : [];
    if (files.length > 0 && files.length < loaded.length)
      gone.push(...compareFiles(loaded, files).gone.filter(isAbsent));
  }
  if (gone.length === 0) return [];
  return [
    `"${step.name}" still has the rows of ${listSome(gone, 3)}, which ${gone.length === 1 ? "is" : "are"} gone. To give them up, backfill that interval with --step ${step.name} --force --allow-loss.`,
  ];
}

export function warningsOfInputs({ inputs }: LiveSnapshot, step: Step): string[] {
  return [...(inputs.get(step.id)?.values() ?? [])].flatMap(({ warning }) => warning ?? []);
}
