import { explain, present, refusal } from "../../errors.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { StepId } from "../../ledger/step-id.ts";
import { type Rename, renameOf } from "../../project/renames.ts";
import type { Pipeline, Step } from "../../project/step.ts";
import type { Orphan } from "./reports.ts";

/** The ids that a pipeline's ledger has, of steps that are neither in its file nor named by a `was`. */
export function orphanIds(pipeline: Pipeline, ledger: Ledger): StepId[] {
  const known = new Set([...pipeline.steps.values()].flatMap((step) => [step.id, renameOf(step)?.from]));
  return [...ledger.records].flatMap(([id, { shape }]) =>
    id.pipeline === pipeline.name && !id.isRebuild && !known.has(id) && !shape.isBorrowed ? id : [],
  );
}

/** Those that have a table or a view. */
export function orphansOf(pipeline: Pipeline, ledger: Ledger): Orphan[] {
  return orphanIds(pipeline, ledger).flatMap((id) => {
    const { columns, shape } = present(ledger.records.get(id), "the step's record");
    if (columns === undefined || shape.table !== undefined) return [];
    const table = shape.schema === "" ? id.name : `${shape.schema}.${id.name}`;
    return { pipeline: pipeline.name, step: id.name, table, rows: ledger.rowsOf(id) };
  });
}

/** The refusal of a rename whose step has already run under its new name. */
export function clashOf({ from, to }: Rename): Error {
  return refusal(
    "rename_clash",
    `Step "${to.name}" has was: "${from.name}", and has already run under its new name.`,
    `Run with --allow-loss to put the rows of "${from.name}" in place of its own, or remove \`was\`. No extract is removed.`,
  );
}

/** A warning for each such rename, and for each step that has the very definition of an orphan, and so is probably that step under a new name. */
export function suspectedRenames(pipeline: Pipeline, ledger: Ledger): { step: Step; message: string }[] {
  const orphans = orphanIds(pipeline, ledger).filter((id) => ledger.hasWork(id));
  return [...pipeline.steps.values()].flatMap((step) => {
    const rename = renameOf(step);
    if (rename !== undefined)
      return ledger.records.has(rename.from) && ledger.hasWork(step.id)
        ? { step, message: explain(clashOf(rename)) }
        : [];
    const hashes = orphans.length === 0 ? [] : [step.definition, ...step.formerDefinitions()];
    const twin = orphans.find((id) => hashes.some((hash) => ledger.records.get(id)?.subscriptions[hash] !== undefined));
    if (twin === undefined || step.options.silence?.includes("renamed")) return [];
    const message = `"${step.name}" has the definition of "${twin.name}", which is no longer in the file, and starts again without its history. If it was renamed, give it was: "${twin.name}". If not, \`daybook drop ${twin.name}\`.`;
    return { step, message };
  });
}
