import { present, refusal } from "../errors.ts";
import type { ReadRecord } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import { overlapRead } from "../reads/overlap.ts";
import type { Mention } from "../reads/read.ts";
import { howOf, READ_CALLS } from "../reads/registry.ts";
import { wholeRead } from "../reads/whole.ts";
import { ALL_TIME } from "../time/interval.ts";
import { lookUpFor } from "./graph.ts";
import type { Allowance } from "./options.ts";
import {
  hasTable,
  isDerived,
  isView,
  isWhole,
  type PipelineSettings,
  type StepLookUp,
  type StepTraits,
  templateContext,
} from "./step.ts";
import type { TemplateContext } from "./template/functions.ts";
import type { Template } from "./template/template.ts";

type Reader = StepTraits & { readonly pipeline: PipelineSettings };

function addressOf(reader: Reader, { pipeline, name }: StepId): Pick<ReadRecord, "step" | "pipeline"> {
  return { step: name, pipeline: pipeline === reader.pipeline.name ? undefined : pipeline };
}

export function needAllowance(pipeline: PipelineSettings, allowance: Allowance, message: string, fix: string): void {
  if (pipeline.allow.includes(allowance)) return;
  throw refusal(allowance, message, `${fix} To keep it, outside the promise, add allow: ["${allowance}"].`);
}

/** Renders a template as a first run and as a later one, and adds what its text shows of other branches. */
export function mentionsIn(
  template: Template,
  context: TemplateContext,
  readsTables: boolean,
): { mentions: Mention[]; vars: string[] } {
  const mentions = readsTables ? template.literalMentions(context) : [];
  const relation = (mention: Mention): string => `t${mentions.push(mention)}`;
  const vars = [false, true].flatMap((isIncremental) => {
    const rendered = template.render({
      ...context,
      isIncremental,
      isTrial: true,
      relation: readsTables ? relation : undefined,
    });
    return [...rendered.varsUsed];
  });
  return { mentions, vars: [...vars, ...template.scan.vars] };
}

/** A step with intervals that a view reads, itself or through other views. */
function intervalStepUnder(lookUp: StepLookUp, view: ReturnType<StepLookUp>): StepId | undefined {
  const found = new Map([[view.id, view]]);
  for (const each of found.values()) {
    if (!isWhole(each)) return each.id;
    const sql = isView(each) ? each.templates.sql : undefined;
    for (const { step } of sql === undefined ? [] : mentionsIn(sql, templateContext(each, ALL_TIME), true).mentions) {
      const input = step && lookUpFor(lookUp, each.id.pipeline)(step, `ref() in "${each.id.name}"`);
      if (input) found.set(input.id, input);
    }
  }
  return undefined;
}

/** The upstream's columns that stand for the reader's `per`. */
function columnsPer({ per }: Reader, { call, step, columns = per }: Mention): readonly string[] {
  if (per === undefined || columns === undefined)
    throw refusal(
      "no_per",
      `${call}('${step}') gives the rows of one value, and there is none here.`,
      "Use it in table({ per: … }).",
    );
  if (columns.length !== per.length)
    throw refusal(
      "bad_template",
      `${call}('${step}') needs one column in \`by\` for each of \`per\` (${per.join(", ")}).`,
    );
  return columns;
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
  const address = addressOf(reader, upstream.id);
  const { needsInterval, takesColumns, needsKey } = present(READ_CALLS.get(call), "the call");
  if (needsKey && upstream.keying === undefined)
    throw refusal(
      "no_key",
      `${call}() names "${step}", which has no key.`,
      "It takes a model with a `key`, or a mirror.",
    );
  if (call !== wholeRead.call?.name && (upstream.source?.table !== undefined || isView(upstream)))
    throw refusal(
      "no_interval",
      `${call}() names "${step}", which is ${isView(upstream) ? "a view" : upstream.kind}, so Daybook cannot tell which of its rows change.`,
      `Use ref('${step}').`,
    );
  if (takesColumns) return { ...address, how: howOf(mention, true), per: columnsPer(reader, mention) };
  if (isWhole(upstream) && needsInterval && by === undefined) {
    throw refusal(
      "no_interval",
      `${call}() names "${step}", which is a whole table with no intervals.`,
      `Use ref('${step}'), or interval_rows('${step}', by='<column>').`,
    );
  }
  const involvesWholeTable = isWhole(upstream) || isWhole(reader);
  const under = isView(upstream) && !isWhole(reader) ? intervalStepUnder(lookUp, upstream) : undefined;
  if (under !== undefined)
    needAllowance(
      reader.pipeline,
      "whole-table-read",
      `ref('${step}') is a view of "${under.name}", which is loaded by interval, so the result would depend on which intervals had run.`,
      `Make "${step}" a model, or make this a table() step.`,
    );
  if (!needsInterval && !involvesWholeTable)
    needAllowance(
      reader.pipeline,
      "whole-table-read",
      `${call}('${step}') reads a table that is loaded by interval, so the result would depend on which intervals had run.`,
      `Use interval_rows('${step}') or rows_as_of('${step}'), or make this a table() step.`,
    );
  return { ...address, how: howOf(mention, involvesWholeTable), by, lookback };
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
