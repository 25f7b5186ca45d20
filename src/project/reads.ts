import { refusal } from "../errors.ts";
import { suggest } from "../text.ts";
import type { Allowance, PipelineSpec, StepSpec } from "./options.ts";
import { hasTable, isWhole, optionOf, type Read } from "./step.ts";
import type { Mention } from "./template/functions.ts";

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
export function readOf(pipeline: PipelineSpec, reader: StepSpec, { call, step = "", by, lookback }: Mention): Read {
  const spec = specNamed(pipeline, step, `${call}()`);
  if (!hasTable({ spec })) {
    throw refusal(
      "no_table",
      `${call}() names "${step}", which makes no table.`,
      `To wait for it, use dependsOn: ["${step}"].`,
    );
  }
  if (isWhole({ spec })) {
    if (call === "ref") return { step, how: "whole" };
    throw refusal(
      "no_interval",
      `${call}() names "${step}", which is a whole table with no intervals.`,
      `Use ref('${step}').`,
    );
  }
  if (call === "rows_as_of") return { step, how: "asOf" };
  if (call === "interval_rows") return { step, how: by === undefined ? "interval" : "by", by, lookback };
  if (isWhole({ spec: reader })) return { step, how: "whole" };
  needAllowance(
    pipeline,
    "whole-table-read",
    `ref('${step}') reads a table that is loaded by interval, so the result would depend on which intervals had run.`,
    `Use interval_rows('${step}') or rows_as_of('${step}'), or make this a table() step.`,
  );
  return { step, how: "overlap" };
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

export function orderingRead(pipeline: PipelineSpec, reader: StepSpec, step: string): Read {
  const whole = isWhole({ spec: specNamed(pipeline, step, "dependsOn") }) || isWhole({ spec: reader });
  return { step, how: whole ? "whole" : "overlap", isIndirect: true };
}

export function sameRead(a: Read, b: Read): boolean {
  return a.step === b.step && a.how === b.how && a.by === b.by && a.lookback === b.lookback;
}
