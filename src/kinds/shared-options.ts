// Options that several kinds take: their forms, and the traits that they give.

import * as z from "zod/mini";
import { refusal } from "../errors.ts";
import { askForAll, type ItemOrigin } from "../origins/items.ts";
import type { Origin } from "../origins/origin.ts";
import { readingOf } from "../project/columns.ts";
import { DOUBT_RULES } from "../project/doubts.ts";
import type { CompileContext } from "../project/kind.ts";
import {
  type Check,
  type CheckOptions,
  type ExtractOptions,
  FILE_FORMATS,
  type ForEachOptions,
  INPUT_FORMATS,
  type ReadOptions,
  type SourceStepOptions,
  type SqlOptions,
  WARNING_RULES,
  type WholeOptions,
} from "../project/options.ts";
import { is } from "../project/schema.ts";
import type { CheckDraft, StepTemplates } from "../project/step.ts";
import type { Template } from "../project/template/template.ts";
import { type ExtractSettings, extractTraits } from "../sources/extracts/source.ts";
import { suggest } from "../text.ts";
import { FILE_WRITER } from "../writers/files.ts";
import type { KindTraits } from "./kind.ts";

const TYPES = ["text", "boolean", "integer", "bigint", "double", "decimal(p,s)", "date", "timestamp", "json"];

const COLUMN_TYPE = is.parsed((type) => {
  const [, precision, scale] = /^decimal\(\s*(\d+)\s*,\s*(\d+)\s*\)$/.exec(type)?.map(Number) ?? [];
  if (precision === undefined || scale === undefined) {
    if (TYPES.includes(type) && !type.startsWith("decimal")) return;
    throw refusal("bad_type", `"${type}" is not a column type.`, `The types are ${TYPES.join(", ")}.`);
  }
  if (precision < 1 || precision > 38 || scale > precision) {
    throw refusal("bad_type", `"${type}" needs a precision from 1 to 38, and a scale no larger.`);
  }
}, "text");

const CHARACTER = z.string("must be a string.").check(z.regex(/^\S$/, "must be one character."));

export const FORMAT = is.oneOf(...FILE_FORMATS);

export const EVERY_STEP = {
  was: is.identifier,
  description: is.text,
  tags: is.listOf(
    z.string("must be a string.").check(z.regex(/^[\w-]{1,64}$/, "must be up to 64 letters, digits, _ or -.")),
  ),
  dependsOn: is.listOf(is.text),
  retries: is.whole(0, 100),
  retryDelay: is.duration,
  timeout: is.timeout,
  timetable: is.timetable,
  start: is.moment,
  version: z.union([z.string(), z.number()], "must be a string or a number."),
  onChange: is.oneOf("rebuild", "forward-only"),
  silence: is.listOf(is.oneOf(...WARNING_RULES, ...DOUBT_RULES)),
};
const CHECK = z.union(
  [is.text, is.options({ sql: is.text }, { severity: is.oneOf("error", "warn"), scope: is.oneOf("rows", "table") })],
  "must be SQL, or { sql, severity, scope }.",
);
export const CHECKED = { ...EVERY_STEP, checks: is.named(CHECK) };
export const PLACED = { schema: is.identifier, descriptions: is.named(is.text), grants: is.grants };
export const STORED = {
  ...PLACED,
  indexes: is.listOf(
    z.array(is.text, 'must be a list of columns, such as ["customer_id"].').check(z.minLength(1, "must not be empty.")),
  ),
};
export const READING = {
  columns: is.named(
    z.union(
      [
        COLUMN_TYPE,
        is.options(
          { type: COLUMN_TYPE },
          { from: is.texts, formats: is.texts, optional: is.flag, nulls: is.listOf(is.text) },
        ),
      ],
      "must be a type, or { type, … }.",
    ),
  ),
  format: is.oneOf(...INPUT_FORMATS),
  timezone: is.zone,
  rowsPath: is.text,
  separator: z.string("must be a string.").check(z.regex(/^[^"\r\n]$/, "must be one character, and not a quote.")),
  quote: z.union([CHARACTER, is.off], "must be one character, or false."),
  escape: CHARACTER,
  comment: z
    .string("must be a string.")
    .check(z.regex(/^\S[^\r\n]*$/, "must be on one line, and not begin with a space.")),
  sheet: is.text,
  member: is.text,
  header: is.flag,
  footer: is.text,
  encoding: is.parsed((label) => new TextDecoder(label), "windows-1250"),
  decimal: is.oneOf(".", ","),
  nulls: is.listOf(is.text),
  trim: is.flag,
  badRows: is.oneOf("fail", "reject"),
  copies: is.oneOf("once", "all"),
};

export const PERSONAL = { personal: is.named(is.texts), blank: is.listOf(is.text) };

export const EXPIRING = { expire: is.duration };

export const RETAINED = { overRetained: is.flag };

export const ANY_SOURCE = {
  ...CHECKED,
  ...PERSONAL,
  ...EXPIRING,
  ...STORED,
  ...READING,
  time: is.text,
  recheck: is.duration,
};
export const FROM_ORIGIN = {
  ...ANY_SOURCE,
  saveAs: is.text,
  refresh: is.duration,
  retention: is.duration,
  concurrency: is.whole(1, 256),
  independent: is.flag,
};
export const FOR_EACH = { ...RETAINED, forEach: is.text, history: is.flag };
export const SELECTING = { ...CHECKED, sql: is.text, file: is.text };

export function exactlyOne(options: object, names: string[], where: string = "It"): void {
  const given = names.filter((name) => (options as Record<string, unknown>)[name] !== undefined);
  if (given.length !== 1) throw refusal("bad_option", `${where} needs exactly one of \`${names.join("`, `")}\`.`);
}

function stringsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(stringsIn) : [];
}

export function templateOf(context: CompileContext, option: string, source: string | undefined): Template | undefined {
  return source === undefined ? undefined : context.template(`\`${option}\``, source);
}

/** A context whose templates may also use a name. */
export function giving(context: CompileContext, name: string): CompileContext {
  return { ...context, template: (option, source) => context.template(option, source, [name]) };
}

/** The templates that are an option's strings, however deep. */
export function templatesIn(context: CompileContext, option: string, value: unknown): Template[] {
  return stringsIn(value).flatMap((source) => templateOf(context, option, source) ?? []);
}

export function checksOf({ checks = {} }: CheckOptions, context: CompileContext): CheckDraft[] {
  return Object.entries(checks).map(([name, given]) => {
    const { sql, severity, scope = "rows" }: Check = typeof given === "string" ? { sql: given } : given;
    return { name, template: context.template(`check "${name}"`, sql), isWarning: severity === "warn", scope };
  });
}

export function sqlTemplateOf({ sql, file }: SqlOptions, context: CompileContext): Template | undefined {
  return file === undefined ? templateOf(context, "sql", sql) : templateOf(context, file, context.readText(file));
}

/** A plain name is no template, and so no part of the step's definition a second time. */
export function sheetTemplateOf({ sheet }: ReadOptions, context: CompileContext): Template | undefined {
  return /\{[{%]/.test(sheet ?? "") ? templateOf(context, "sheet", sheet) : undefined;
}

/** The traits of a step that loads each interval's files. */
export function sourceTraits(
  options: SourceStepOptions<string>,
  templates: StepTemplates,
  context: CompileContext,
): KindTraits {
  const reading = readingOf(options);
  const { time } = options;
  const times = reading.columns?.filter(({ type }) => type === "date" || type === "timestamp").map(({ name }) => name);
  if (time !== undefined && times !== undefined && !times.includes(time))
    throw refusal(
      "bad_option",
      `\`time\` names "${time}", which is not a declared date or timestamp.`,
      suggest(time, times),
    );
  return {
    grain: "interval",
    output: "table",
    writer: FILE_WRITER,
    templates: { ...templates, sheet: sheetTemplateOf(options, context), checks: checksOf(options, context) },
    identity: { format: options.format },
    reading,
    time,
    copies: options.copies,
  };
}

/** The traits of a step that saves its origin's answer for each interval, and loads that. */
export function originTraits(
  options: ExtractOptions<string> & ForEachOptions,
  given: Origin &
    Pick<ExtractSettings, "format" | "question" | "savesOnlyWhatLoads"> &
    Partial<Pick<ItemOrigin, "ask">>,
  templates: StepTemplates,
  context: CompileContext,
): KindTraits {
  const { saveAs, refresh, retention, recheck, concurrency, forEach, dependsOn = [] } = options;
  const { format, savesOnlyWhatLoads, ask } = given;
  // Of an item's answer, only the rows are saved.
  const question =
    forEach === undefined ? given.question : { ...given.question, options: [given.question.options, options.rowsPath] };
  const itemOrigin = forEach !== undefined && ask !== undefined ? { ask, concurrency } : undefined;
  const origin: Origin = itemOrigin ? { fetch: (task, at, path) => askForAll(task, at, itemOrigin, path) } : given;
  if (itemOrigin !== undefined && !format.startsWith("json"))
    throw refusal(
      "bad_option",
      "With `forEach`, answers must be JSON.",
      "For other formats, write a source({ read }).",
    );
  const own = { path: templateOf(context, "saveAs", saveAs), items: templateOf(context, "forEach", forEach) };
  const hasDependencies = dependsOn.length > 0;
  const settings = { format, question, refresh, retention, recheck, savesOnlyWhatLoads, hasDependencies, itemOrigin };
  return {
    ...sourceTraits(options, { ...templates, ...own }, context),
    ...extractTraits(origin, settings),
    hasHistory: options.history,
    // An interval takes answers from the one before it.
    concurrency: itemOrigin ? 1 : concurrency,
    isIndependent: options.independent,
  };
}

/** The traits of a task or a command. */
export function effectTraits({
  whole,
}: WholeOptions): Pick<KindTraits, "grain" | "output" | "needsAll" | "mayBeWhole"> {
  return { grain: whole ? "whole" : "interval", output: "none", needsAll: whole, mayBeWhole: whole === undefined };
}

export const KEPT_FOR_FILES: readonly string[] = [...Object.keys(READING), "time"];
export const KEPT_FOR_SQL: readonly string[] = ["sql", "file", "dependsOn"];
