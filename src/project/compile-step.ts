import { listOf } from "../collections.ts";
import { present, refusal, within, withinAsync } from "../errors.ts";
import { shortHash } from "../hash.ts";
import type { DefinitionSource, ReadRecord } from "../ledger/records.ts";
import { StepId } from "../ledger/step-id.ts";
import { pastRead } from "../reads/past.ts";
import type { Mention, Read } from "../reads/read.ts";
import { readFrom, sameRead } from "../reads/registry.ts";
import type { Grid } from "../time/grid.ts";
import type { Interval } from "../time/interval.ts";
import { type AnalysedSql, analyse, type Parser, TRIAL_RELATION } from "./analysis.ts";
import { definingTemplates, definitionOf, definitionSourceOf, uniqueSorted } from "./definition.ts";
import { environmentOf } from "./environment.ts";
import { formerDefinitionsOf } from "./former-definitions.ts";
import { linkItems } from "./items.ts";
import type { Kinds } from "./kind.ts";
import { lifecycleOf } from "./lifecycle.ts";
import type { SchemaOptions, StepSpec } from "./options.ts";
import { mentionsIn, needAllowance, orderingRead, readOf, readsFor, readsItselfUnbounded } from "./reads.ts";
import { renameOf } from "./renames.ts";
import type { CheckDraft, Lifecycle, StepCheck } from "./step.ts";
import {
  checksOfScope,
  deletesKeys,
  hasTable,
  isSource,
  isView,
  isWhole,
  type PipelineSettings,
  readerFor,
  type Step,
  type StepLookUp,
  type StepTraits,
  templateContext,
} from "./step.ts";
import { asGlob } from "./template/escape.ts";
import type { TemplateContext } from "./template/functions.ts";
import { essenceOf } from "./template/scan.ts";
import { asTemplate } from "./template/tags.ts";
import { Template } from "./template/template.ts";
import { bodyOf } from "./view-body.ts";

/** A step as its own options describe it, before it is linked to the others. */
export type StepDraft = StepTraits &
  Lifecycle &
  Pick<Step, "id" | "name" | "pipeline" | "kind" | "options" | "grid" | "schema">;

export interface Toolkit {
  readonly kinds: Kinds;
  readonly parser: Parser;
  /** Reads a `.sql` file. */
  readonly readText: (path: string) => string;
}

export function draftStep(
  pipeline: PipelineSettings,
  name: string,
  spec: StepSpec,
  grid: Grid,
  toolkit: Toolkit,
): StepDraft {
  const { kind, options } = spec;
  const traits = present(toolkit.kinds.get(kind), "the step's kind").compile(options, {
    template: (option, source, given) => within(option, () => new Template(source, pipeline.library, given)),
    readText: toolkit.readText,
  });
  if (!grid.hasWindows && hasTable(traits) && !isWhole(traits)) {
    needAllowance(
      pipeline,
      "empty-interval",
      "cronTrigger() gives instants, and a window of no length selects no rows: every run would be green and load nothing.",
      `Use cronInterval("${grid.timetable.expression}") or daily().`,
    );
  }
  const { schema = pipeline.schema } = options as SchemaOptions;
  return {
    ...traits,
    ...lifecycleOf(options, traits),
    id: StepId.of(pipeline.name, name),
    name,
    pipeline,
    kind,
    options,
    grid,
    schema,
  };
}

function recordsOf(
  draft: StepDraft,
  lookUp: StepLookUp,
  template: Template,
  mentions: readonly Mention[],
): ReadRecord[] {
  return mentions
    .filter(({ call }) => call !== "this")
    .flatMap((each) => template.about(each.step, () => readsFor(lookUp, draft, each)));
}

async function linkCheck(
  draft: StepDraft,
  check: CheckDraft,
  lookUp: StepLookUp,
  parser: Parser,
): Promise<StepCheck & { vars: string[] }> {
  if (check.scope === "table" && !hasTable(draft))
    throw refusal(
      "bad_option",
      "It checks the whole table, and this step has none.",
      "Put it on the step that this one reads.",
    );
  const reader = readerFor(draft, check);
  const context = templateContext(reader, draft.grid.at(0));
  const { mentions, vars } = mentionsIn(check.template, context, true);
  const reads = recordsOf(reader, lookUp, check.template, mentions).map((read) =>
    readFrom(read, draft.id, draft.grid.zone),
  );
  const values = [
    uniqueSorted(vars).map((name) => draft.pipeline.vars[name]),
    environmentOf(draft.pipeline, [check.template]),
  ];
  const version = shortHash(
    JSON.stringify([check.name, essenceOf(check.template.source, true), check.isWarning, values]),
  );
  return { ...check, ...(await analyse(check.template, context, parser)), reads, vars, version };
}

function readsOf(
  draft: StepDraft,
  lookUp: StepLookUp,
  mentions: readonly Mention[],
  checks: readonly StepCheck[],
): Read[] {
  const ofChecks = checksOfScope({ checks }, "rows").flatMap(({ reads }) => reads.map(({ record }) => record));
  const { sql, items = sql } = draft.templates;
  return [
    ...(items ? recordsOf(draft, lookUp, items, mentions) : []),
    ...(draft.readsOwnPast ? [{ step: draft.name, how: pastRead.how }] : []),
    ...ofChecks.map((read) => ({ ...read, isIndirect: true })),
    ...(draft.options.dependsOn ?? []).map((other) => orderingRead(lookUp, draft, other)),
  ]
    .filter((read, at, all) => all.findIndex((other) => sameRead(read, other)) === at)
    .map((read) => readFrom(read, draft.id, draft.grid.zone));
}

function checkAccounts({ accountsFor, pipeline }: StepDraft, lookUp: StepLookUp, reads: readonly Read[]): void {
  if (accountsFor === undefined) return;
  if (reads.some(({ step, via, by }) => step === accountsFor.step && via !== undefined && by !== undefined))
    throw refusal(
      "bad_option",
      `accountsFor cannot tell which rows of "${accountsFor.step}" are due, as they are read by a view's column.`,
      "Read that step itself, or leave out `by`.",
    );
  const source = lookUp(accountsFor.step, "accountsFor");
  if (isSource(source) && source.keying === undefined && source.id === StepId.of(pipeline.name, accountsFor.step))
    return;
  throw refusal(
    "bad_option",
    `accountsFor names "${accountsFor.step}", which is not a source.`,
    "Name the step that the rows arrive in.",
  );
}

/** Each change to a whole table reopens every interval that depends on it. */
function demandGrain({ mayBeWhole, options: { dependsOn = [] } }: StepDraft, lookUp: StepLookUp): void {
  if (!mayBeWhole || dependsOn.length === 0 || !dependsOn.every((name) => isWhole(lookUp(name, "dependsOn")))) return;
  throw refusal(
    "whole",
    `It depends only on steps with no intervals, so each change to "${dependsOn[0]}" would run it again for every past interval.`,
    "Set `whole: true` to run it once for each change, or `whole: false` if that is meant. To send a table's changes, use sync().",
  );
}

/** Trino sees only the lake's tables, and only what a step asks for there can be followed. */
function checkRemote(
  lookUp: StepLookUp,
  mentions: readonly Mention[],
  { facts, variants, template }: AnalysedSql,
): void {
  const view = mentions.find(({ step }) => step !== undefined && isView(lookUp(step, "Its SQL")));
  if (view !== undefined)
    throw refusal("bad_option", `It runs on Trino, which cannot see the view "${view.step}".`, "Make that a table().");
  const named = facts.tables.find(({ name }) => name !== TRIAL_RELATION);
  // Otherwise its tables are only guessed at, and Trino is asked when it binds.
  const isParsed = template.scan.isUniform && variants.every(({ parsed }) => parsed !== undefined && "tree" in parsed);
  if (named !== undefined && isParsed)
    throw refusal(
      "outside-read",
      `It runs on Trino and names the table ${named.name} itself, so nothing would be redone when that changes.`,
      "Read only steps, with ref() or interval_rows(). An external() step can name another table of the lake.",
    );
}

/** Finds what a step reads among the others, and analyses its SQL. */
export async function linkStep(draft: StepDraft, lookUp: StepLookUp, { parser, kinds }: Toolkit): Promise<Step> {
  const context = templateContext(draft, draft.grid.at(0));
  const { sql, path, history, marker, record, sheet, request, items, access = [] } = draft.templates;
  const varsOf = (template: Template | undefined, given: TemplateContext = context): string[] =>
    template === undefined ? [] : mentionsIn(template, given, false).vars;
  const otherVars = [
    ...(draft.templates.address?.scan.vars ?? []),
    ...[path, marker, record, request, ...access].flatMap((template) => varsOf(template)),
    ...within("`history`", () => varsOf(history, { ...context, interval: undefined })),
  ];
  // An origin's SQL runs there, so it cannot read other steps.
  const selecting = items ?? sql;
  const found =
    selecting === undefined
      ? { mentions: [], vars: [] }
      : mentionsIn(selecting, context, selecting === items || draft.origin === undefined);
  const readsItself = sql !== undefined && (sql.scan.names.has("this") || sql.scan.names.has("is_incremental"));
  const isHighWaterMark = readsItself && readsItselfUnbounded(draft);
  if (isHighWaterMark && (draft.freeze ?? draft.expire ?? draft.personal) !== undefined)
    throw refusal(
      "bad_option",
      "`freeze`, `expire` and `personal` cannot go with a high-water mark, whose intervals overwrite each other's rows.",
    );
  if (isHighWaterMark && deletesKeys(draft))
    throw refusal(
      "bad_option",
      "`deletedWhen` and `snapshot` cannot go with a high-water mark, whose intervals overwrite each other's rows.",
    );
  const checks = [];
  for (const check of draft.templates.checks ?? [])
    checks.push(await withinAsync(`check "${check.name}"`, () => linkCheck(draft, check, lookUp, parser)));
  const reads = readsOf(draft, lookUp, found.mentions, checks);
  checkAccounts(draft, lookUp, reads);
  demandGrain(draft, lookUp);
  if (draft.per !== undefined && !reads.some((read) => read.per !== undefined && !read.isIndirect))
    throw refusal(
      "no_per",
      "It has `per`, but its SQL reads nothing with rows_per(), so it has no values.",
      "Select from {{ rows_per('<step>') }}.",
    );

  const { deletedWhen, isFromSource } = draft.keying ?? {};
  const analysed = sql && (await analyse(sql, context, parser));
  if (analysed && draft.engine !== undefined) checkRemote(lookUp, found.mentions, analysed);
  const step = {
    ...draft,
    ...(items && linkItems(draft, await analyse(items, context, parser), reads, lookUp)),
    reads,
    isHighWaterMark,
    environment: environmentOf(draft.pipeline, [
      ...listOf(draft.origin === undefined ? sql : items),
      ...listOf(draft.output === "file" ? draft.templates.path : undefined),
    ]),
    sql: analysed,
    body:
      analysed && isView(draft) ? bodyOf(analysed, context, reads, (each) => readOf(lookUp, draft, each)) : undefined,
    condition:
      deletedWhen === undefined || isFromSource
        ? undefined
        : await analyse(new Template(asTemplate(`select 1 where ${deletedWhen}`)), context, parser),
    checks,
    sheetAt: sheet && ((interval: Interval): string => asGlob(sheet.render(templateContext(draft, interval)))),
  };
  const vars = { sql: found.vars, others: definingTemplates(draft).flatMap((template) => varsOf(template)) };
  const renames = [...new Set(found.mentions.flatMap((each) => each.step ?? []))].flatMap(
    (name) => renameOf(lookUp(name, "Its SQL")) ?? [],
  );
  const checkVars = checks.flatMap((check) => check.vars);
  return {
    ...step,
    varsUsed: [...vars.sql, ...vars.others, ...checkVars, ...otherVars],
    definition: definitionOf(step, vars),
    formerDefinitions: () => formerDefinitionsOf(step, vars, renames),
    definitionSource: definitionSourceOf(step, kinds.get(draft.kind)?.kept ?? [], [
      ...vars.sql,
      ...(draft.origin ? varsOf(sheet) : vars.others),
    ]),
  };
}

/** Compiles a step with the options and vars that the ledger kept of an earlier definition. */
export async function compileEarlier(
  step: Step,
  definition: string,
  source: DefinitionSource,
  lookUp: StepLookUp,
  toolkit: Toolkit,
): Promise<Step> {
  const { kept } = present(toolkit.kinds.get(step.kind), "the step's kind");
  // An older ledger has no `path`, and `copies` that was not set gave way to whatever it is set to.
  const isCurrent = (name: string): boolean => !kept.includes(name) || name === "path" || name === "copies";
  const options = Object.fromEntries([
    ...Object.entries(step.options).filter(([name]) => isCurrent(name)),
    ...Object.entries(source.options).filter(([name]) => kept.includes(name)),
  ]);
  const spec = { kind: step.kind, options } as StepSpec;
  const pipeline = { ...step.pipeline, vars: { ...step.pipeline.vars, ...(source.vars as PipelineSettings["vars"]) } };
  const earlier = await linkStep(draftStep(pipeline, step.name, spec, step.grid, toolkit), lookUp, toolkit);
  return { ...earlier, definition, isEarlier: true };
}
