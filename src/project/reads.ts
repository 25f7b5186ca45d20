import { present, refusal, within } from "../errors.ts";
import type { ReadRecord } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import { asOfRead } from "../reads/as-of.ts";
import { overlapRead } from "../reads/overlap.ts";
import type { Mention } from "../reads/read.ts";
import { addressOf, howOf, READ_CALLS } from "../reads/registry.ts";
import { throughRead } from "../reads/through.ts";
import { wholeRead } from "../reads/whole.ts";
import { ALL_TIME } from "../time/interval.ts";
import { lookUpFor, nameIn } from "./graph.ts";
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

export function needAllowance(pipeline: PipelineSettings, allowance: Allowance, message: string, fix: string): void {
  if (pipeline.allow.includes(allowance)) return;
  throw refusal(allowance, message, `${fix} To keep it, outside the guarantee, add allow: ["${allowance}"].`);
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

type Upstream = ReturnType<StepLookUp>;

/** What a whole table's or a view's SQL asks for, once each. */
function inputsOf(lookUp: StepLookUp, step: Upstream): { readonly input: Upstream; readonly call: string }[] {
  const { sql } = step.templates;
  const mentions = sql === undefined ? [] : mentionsIn(sql, templateContext(step, ALL_TIME), true).mentions;
  const distinct = new Map(mentions.map((mention) => [`${mention.call} ${mention.step}`, mention]));
  return [...distinct.values()].flatMap(({ call, step: name }) =>
    name === undefined
      ? []
      : { call, input: lookUpFor(lookUp, step.id.pipeline)(name, `${call}() in "${step.id.name}"`) },
  );
}

/** A step, and all that it reads through those steps that `opens` picks. */
function stepsUnder(lookUp: StepLookUp, top: Upstream, opens: (step: Upstream) => boolean): Upstream[] {
  const found = new Map([[top.id, top]]);
  for (const each of found.values())
    for (const { input } of opens(each) ? inputsOf(lookUp, each) : []) found.set(input.id, input);
  return [...found.values()];
}

export const BY_VERSIONS = "Read versions() of its input, and do the rest in this step.";
export const AS_TABLE =
  "Make this a table() step that reads with ref(), or with versions() for history. Daybook redoes only the rows that a change reaches.";

/** How `rows_as_of` of a view reads one of its inputs. A table that nothing with intervals feeds has always been as it is. */
export function mentionAsOf(lookUp: StepLookUp, reader: Reader, { pipeline, name }: StepId): Mention {
  const step = pipeline === reader.pipeline.name ? name : `${pipeline}.${name}`;
  const input = lookUp(step, "rows_as_of()");
  const isFixed = isWhole(input) && !isView(input) && stepsUnder(lookUp, input, isWhole).every(isWhole);
  return { call: isFixed ? "ref" : "rows_as_of", step };
}

/** The input of a view that only projects and filters one, through any other such views. */
function soleInputOf(lookUp: StepLookUp, view: Upstream, { call, step }: Mention): Upstream {
  const under = stepsUnder(lookUp, view, isView);
  const [input, ...others] = under.filter((each) => !isView(each));
  const usesRef = under.filter(isView).every((each) => inputsOf(lookUp, each).every((read) => read.call === "ref"));
  if (input !== undefined && others.length === 0 && usesRef) return input;
  throw refusal(
    "view-shape",
    `${call}() names "${step}", a view that does not simply read one step with ref().`,
    call === "versions" ? BY_VERSIONS : AS_TABLE,
  );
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
  const address = addressOf(upstream.id, { pipeline: reader.pipeline.name });
  const { needsInterval, takesColumns, needsKey } = present(READ_CALLS.get(call), "the call");
  if (isView(upstream) && call === asOfRead.call?.name) return { ...address, how: throughRead.how };
  if (isView(upstream) && call !== wholeRead.call?.name && !takesColumns) {
    const input = nameIn(reader.pipeline.name, soleInputOf(lookUp, upstream, mention).id);
    return { ...within(`The view "${step}"`, () => readOf(lookUp, reader, { ...mention, step: input })), via: address };
  }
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
      isWhole(reader) ? `Use ref('${step}').` : `Make this a table() step, or use ref('${step}').`,
    );
  if (takesColumns) return { ...address, how: howOf(mention, true), per: columnsPer(reader, mention) };
  if (isWhole(upstream) && needsInterval && by === undefined) {
    throw refusal(
      "no_interval",
      `${call}() names "${step}", which is a whole table with no intervals.`,
      `Make this a table() step, or use ref('${step}') or interval_rows('${step}', by='<column>').${call === "rows_as_of" ? ` Or make "${step}" a view, which passes time through.` : ""}`,
    );
  }
  const isRef = call === wholeRead.call?.name;
  // A keyed step's current rows are the same in any order of runs, as a whole table's are.
  const isCurrent = (each: Upstream): boolean => isWhole(each) || (each.keying !== undefined && isDerived(reader));
  const isAllowed = reader.pipeline.allow.includes("whole-table-read");
  const involvesWholeTable = isWhole(upstream) || isWhole(reader) || (isRef && isCurrent(upstream) && !isAllowed);
  const under =
    isView(upstream) && !isWhole(reader)
      ? stepsUnder(lookUp, upstream, isView).find((each) => !isCurrent(each))
      : undefined;
  if (under !== undefined || (!needsInterval && !involvesWholeTable))
    needAllowance(
      reader.pipeline,
      "whole-table-read",
      `${call}('${step}') reads ${under ? `a view of "${under.id.name}", which` : "a table that"} is loaded by interval, so the result would depend on which intervals had run.`,
      isDerived(reader) ? AS_TABLE : `Read a table() step that selects from it, or use interval_rows('${step}').`,
    );
  return { ...address, how: howOf(mention, involvesWholeTable), by, lookback };
}

/** All the dependencies that a mention makes. To read a view by time is to read its inputs so, and to follow its own edits. */
export function readsFor(lookUp: StepLookUp, reader: Reader, mention: Mention): ReadRecord[] {
  const read = readOf(lookUp, reader, mention);
  if (read.via === undefined && read.how !== throughRead.how) return [read];
  const under = stepsUnder(lookUp, lookUp(mention.step ?? "", `${mention.call}()`), isView);
  const views = under.filter(isView);
  const through = views.map(({ id }) => ({
    ...addressOf(id, { pipeline: reader.pipeline.name }),
    how: throughRead.how,
  }));
  if (read.via !== undefined) return [read, ...through];
  if (views.some((view) => inputsOf(lookUp, view).some(({ call }) => call !== wholeRead.call?.name)))
    throw refusal(
      "view-shape",
      `rows_as_of() names "${mention.step}", a view that reads versions(), which has no past.`,
      AS_TABLE,
    );
  const inputs = under.filter((each) => !isView(each)).map(({ id }) => mentionAsOf(lookUp, reader, id));
  return [
    ...through,
    ...inputs.map((each) => within(`The view "${mention.step}"`, () => readOf(lookUp, reader, each))),
  ];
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
    "Make it a table() step that reads with ref(), or select from interval_rows('<step>'), or set dependsOnPast: true for a running total.",
  );
  return true;
}

export function orderingRead(lookUp: StepLookUp, reader: Reader, step: string): ReadRecord {
  const upstream = lookUp(step, "dependsOn");
  const whole = isWhole(upstream) || isWhole(reader);
  return {
    ...addressOf(upstream.id, { pipeline: reader.pipeline.name }),
    how: (whole ? wholeRead : overlapRead).how,
    isIndirect: true,
  };
}
