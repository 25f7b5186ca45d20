import { present, refusal } from "../errors.ts";
import type { ReadRecord } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import { overlapRead } from "../reads/overlap.ts";
import type { Mention } from "../reads/read.ts";
import { howOf, READ_CALLS } from "../reads/registry.ts";
import { wholeRead } from "../reads/whole.ts";
import type { Allowance } from "./options.ts";
import { hasTable, isDerived, isWhole, type PipelineSettings, type StepLookUp, type StepTraits } from "./step.ts";

type Reader = StepTraits & { readonly pipeline: PipelineSettings };

function addressOf(reader: Reader, { pipeline, name }: StepId): Pick<ReadRecord, "step" | "pipeline"> {
  return { step: name, pipeline: pipeline === reader.pipeline.name ? undefined : pipeline };
}

export function needAllowance(pipeline: PipelineSettings, allowance: Allowance, message: string, fix: string): void {
  if (pipeline.allow.includes(allowance)) return;
  throw refusal(allowance, message, `${fix} To keep it, outside the promise, add allow: ["${allowance}"].`);
}

/** The dependency that a template's mention of another step makes. */
export function readOf(lookUp: StepLookUp, reader: Reader, mention: Mention): ReadRecord {
  const { call, step = "", by, lookback } = mention;
  const upstream = lookUp(step, `${call}()`);
  if (!hasTable(upstream)) {
    throw refusal(
      "no_table",
      `${call}() names "${step}", which makes no table.`,
      `To wait for it, use dependsOn: ["${step}"].`,
    );
  }
  const { needsInterval } = present(READ_CALLS.get(call), "the call");
  if (isWhole(upstream) && needsInterval) {
    throw refusal(
      "no_interval",
      `${call}() names "${step}", which is a whole table with no intervals.`,
      `Use ref('${step}').`,
    );
  }
  const involvesWholeTable = isWhole(upstream) || isWhole(reader);
  if (!needsInterval && !involvesWholeTable)
    needAllowance(
      reader.pipeline,
      "whole-table-read",
      `ref('${step}') reads a table that is loaded by interval, so the result would depend on which intervals had run.`,
      `Use interval_rows('${step}') or rows_as_of('${step}'), or make this a table() step.`,
    );
  return { ...addressOf(reader, upstream.id), how: howOf(mention, involvesWholeTable), by, lookback };
}

/** Whether a step that uses `this` or `is_incremental()` is a high-water mark, which must be allowed. */
export function readsItselfUnbounded(step: Reader): boolean {
  if (!isDerived(step))
    throw refusal("bad_template", "Only a model's SQL, or a check, can use `this` and is_incremental().");
  if (step.readsOwnPast) return false;
  needAllowance(
    step.pipeline,
    "high-water-mark",
    "It reads its own table (`this` or is_incremental()), which is a high-water mark: it skips late rows, and any interval that runs out of order.",
    "Select from interval_rows('<step>') instead, or set dependsOnPast: true for a running total.",
  );
  return true;
}

export function orderingRead(lookUp: StepLookUp, reader: Reader, step: string): ReadRecord {
  const upstream = lookUp(step, "dependsOn");
  const whole = isWhole(upstream) || isWhole(reader);
  return { ...addressOf(reader, upstream.id), how: (whole ? wholeRead : overlapRead).how, isIndirect: true };
}
