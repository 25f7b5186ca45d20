import { present, refusal } from "../errors.ts";
import type { ReadRecord } from "../ledger/records.ts";
import { overlapRead } from "../reads/overlap.ts";
import type { Mention } from "../reads/read.ts";
import { howOf, READ_CALLS } from "../reads/registry.ts";
import { wholeRead } from "../reads/whole.ts";
import { suggest } from "../text.ts";
import type { Allowance, PipelineSpec, StepSpec } from "./options.ts";
import { hasTable, isWhole, optionOf } from "./step.ts";

export function specNamed(pipeline: PipelineSpec, name: string, where: string): StepSpec {
  const spec = Object.hasOwn(pipeline.steps, name) ? pipeline.steps[name] : undefined;
  if (spec !== undefined) return spec;
  throw refusal(
    "unknown_step",
    `${where} names "${name}", which is not a step.`,
    suggest(name, Object.keys(pipeline.steps)),
  );
}

export function needAllowance(pipeline: PipelineSpec, allowance: Allowance, message: string, fix: string): void {
  if (pipeline.allow?.includes(allowance)) return;
  throw refusal(allowance, message, `${fix} To keep it, outside the promise, add allow: ["${allowance}"].`);
}

/** The dependency that a template's mention of another step makes. */
export function readOf(pipeline: PipelineSpec, reader: StepSpec, mention: Mention): ReadRecord {
  const { call, step = "", by, lookback } = mention;
  const spec = specNamed(pipeline, step, `${call}()`);
  if (!hasTable({ spec })) {
    throw refusal(
      "no_table",
      `${call}() names "${step}", which makes no table.`,
      `To wait for it, use dependsOn: ["${step}"].`,
    );
  }
  const { needsInterval } = present(READ_CALLS.get(call), "the call");
  if (isWhole({ spec }) && needsInterval) {
    throw refusal(
      "no_interval",
      `${call}() names "${step}", which is a whole table with no intervals.`,
      `Use ref('${step}').`,
    );
  }
  const involvesWholeTable = isWhole({ spec }) || isWhole({ spec: reader });
  if (!needsInterval && !involvesWholeTable)
    needAllowance(
      pipeline,
      "whole-table-read",
      `ref('${step}') reads a table that is loaded by interval, so the result would depend on which intervals had run.`,
      `Use interval_rows('${step}') or rows_as_of('${step}'), or make this a table() step.`,
    );
  return { step, how: howOf(mention, involvesWholeTable), by, lookback };
}

/** Whether a step that uses `this` or `is_incremental()` is a high-water mark, which must be allowed. */
export function readsItselfUnbounded(pipeline: PipelineSpec, spec: StepSpec): boolean {
  if (spec.kind !== "model")
    throw refusal("bad_template", "Only a model's SQL, or a check, can use `this` and is_incremental().");
  if (optionOf({ spec }, "dependsOnPast") === true) return false;
  needAllowance(
    pipeline,
    "high-water-mark",
    "It reads its own table (`this` or is_incremental()), which is a high-water mark: it skips late rows, and any interval that runs out of order.",
    "Select from interval_rows('<step>') instead, or set dependsOnPast: true for a running total.",
  );
  return true;
}

export function orderingRead(pipeline: PipelineSpec, reader: StepSpec, step: string): ReadRecord {
  const whole = isWhole({ spec: specNamed(pipeline, step, "dependsOn") }) || isWhole({ spec: reader });
  return { step, how: (whole ? wholeRead : overlapRead).how, isIndirect: true };
}
