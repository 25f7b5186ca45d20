import { listOf } from "../collections.ts";
import { refusal, within } from "../errors.ts";
import type { ReadRecord } from "../ledger/records.ts";
import { StepId } from "../ledger/step-id.ts";
import type { Mention } from "../reads/read.ts";
import { readFrom, sameRead } from "../reads/registry.ts";
import { quoteName } from "../sql/text.ts";
import { shortHash, suggest } from "../text.ts";
import type { Grid } from "../time/grid.ts";
import { readingOf } from "./columns.ts";
import type { HttpOptions, ModelOptions, PipelineSpec, ReadOptions, StepSpec } from "./options.ts";
import { needAllowance, orderingRead, readOf, readsItselfUnbounded, specNamed } from "./reads.ts";
import {
  hasTable,
  isExtract,
  type Keying,
  optionOf,
  type Pipeline,
  type PipelineSettings,
  type Step,
  type StepTemplates,
  templateContext,
} from "./step.ts";
import { asSql } from "./template/escape.ts";
import type { TemplateContext } from "./template/functions.ts";
import { essenceOf } from "./template/scan.ts";
import { Template } from "./template/template.ts";

export interface Setting extends Pick<Pipeline, "spec" | "vars"> {
  readonly settings: PipelineSettings;
  /** Reads a `.sql` file. */
  readonly readText: (path: string) => string;
}

function exactlyOne(options: object, names: string[], where: string = "It"): void {
  const given = names.filter((name) => (options as Record<string, unknown>)[name] !== undefined);
  if (given.length !== 1) throw refusal("bad_option", `${where} needs exactly one of \`${names.join("`, `")}\`.`);
}

function checkHttp({ paging, method, body }: HttpOptions): void {
  if (method === "GET" && body !== undefined)
    throw refusal("bad_option", "A GET request has no `body`.", 'Use method: "POST".');
  if (paging === undefined) return;
  const onlyCounts = Object.keys(paging).every((name) => name.startsWith("total"));
  if (!onlyCounts) exactlyOne(paging, ["link", "next", "cursor", "page", "offset"], "`paging`");
  if (paging.in === "body" && typeof body !== "object")
    throw refusal("bad_option", '`paging.in: "body"` needs a `body` that is an object.');
}

function checkCombinations(spec: StepSpec): void {
  if (["model", "exportFile", "database"].includes(spec.kind)) exactlyOne(spec.options, ["sql", "file"]);
  if (spec.kind === "http") checkHttp(spec.options);
  if (spec.kind === "table") {
    exactlyOne(spec.options, ["sql", "file", "path"]);
    const forFiles = Object.values(readingOf(spec.options)).some((value) => value !== undefined);
    if (forFiles && spec.options.path === undefined)
      throw refusal("bad_option", "Options for reading files need a `path`, not SQL.");
  }
  if (spec.kind !== "model") return;
  const { key, keep, ties, accountsFor, dependsOnPast } = spec.options;
  if (keep !== undefined) exactlyOne(keep, ["lowest", "highest"], "`keep`");
  if (key === undefined && (keep ?? ties ?? accountsFor) !== undefined) {
    throw refusal(
      "bad_option",
      "`keep`, `ties` and `accountsFor` need a `key`.",
      "Name the column that identifies a row.",
    );
  }
  if (key !== undefined && dependsOnPast === true) {
    throw refusal(
      "bad_option",
      "`dependsOnPast` cannot go with `key`: a later row could displace one of the past.",
      "Put the key on a model that reads this one.",
    );
  }
}

function keyingOf({ key, keep, ties }: ModelOptions): Keying | undefined {
  if (key === undefined) return undefined;
  const { lowest, highest } = (keep ?? {}) as { lowest?: string; highest?: string };
  const column = lowest ?? highest;
  return {
    columns: listOf(key),
    keep: column === undefined ? undefined : { column, highest: lowest === undefined },
    anyTie: ties === "any",
  };
}

function accountsOf(pipeline: PipelineSpec, { accountsFor, key }: ModelOptions): Step["accountsFor"] {
  if (accountsFor === undefined) return undefined;
  const given = typeof accountsFor === "string" ? { step: accountsFor } : accountsFor;
  const spec = specNamed(pipeline, given.step, "accountsFor");
  if (spec.kind !== "files" && !isExtract({ spec })) {
    throw refusal(
      "bad_option",
      `accountsFor names "${given.step}", which is not a source.`,
      "Name the step that the rows arrive in.",
    );
  }
  const keySql = given.key === undefined ? listOf(key).map(quoteName) : listOf(given.key);
  if (keySql.length !== listOf(key).length)
    throw refusal("bad_option", "`accountsFor.key` needs one expression for each column of `key`.");
  return { step: given.step, keySql };
}

function templatesOf(setting: Setting, step: { spec: StepSpec }): StepTemplates {
  const make = (option: string, source: unknown): Template | undefined =>
    typeof source === "string" ? within(`\`${option}\``, () => new Template(source)) : undefined;
  const file = optionOf(step, "file");
  const checks = Object.entries(optionOf(step, "checks") ?? {});
  return {
    sql: file === undefined ? make("sql", optionOf(step, "sql")) : make(file, setting.readText(file)),
    path: make("path", optionOf(step, "path")) ?? make("saveAs", optionOf(step, "saveAs")),
    history: make("history", optionOf(step, "history")),
    marker: make("marker", optionOf(step, "marker")),
    url: make("url", optionOf(step, "url")),
    command: make("command", optionOf(step, "command")),
    inner: (["headers", "body", "env"] as const).flatMap((option) =>
      stringsIn(optionOf(step, option)).flatMap((source) => make(option, source) ?? []),
    ),
    checks: new Map(checks.map(([name, sql]) => [name, within(`check "${name}"`, () => new Template(sql))])),
  };
}

function stringsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(stringsIn) : [];
}

/** Renders a template as a first run and as a later one, and adds what its text shows of other branches. */
function mentionsIn(
  template: Template,
  context: TemplateContext,
  isSql: boolean,
): { mentions: Mention[]; vars: string[] } {
  const mentions = isSql ? template.literalMentions(context) : [];
  const relation = (mention: Mention): string => `t${mentions.push(mention)}`;
  const vars = [false, true].flatMap((isIncremental) => {
    const rendered = template.render({
      ...context,
      isIncremental,
      isTrial: true,
      relation: isSql ? relation : undefined,
    });
    if (isSql) asSql(rendered);
    return [...rendered.varsUsed];
  });
  return { mentions, vars: [...vars, ...template.scan.vars] };
}

export function compileStep(setting: Setting, name: string, spec: StepSpec, grid: Grid): Step {
  const pipeline = setting.spec;
  const id = StepId.of(pipeline.name, name);
  const step = { spec, grid, pipeline: setting.settings };
  checkCombinations(spec);
  if (!grid.hasWindows && hasTable(step) && spec.kind !== "table") {
    needAllowance(
      pipeline,
      "empty-interval",
      "cronTrigger() gives instants, and a window of no length selects no rows: every run would be green and load nothing.",
      `Use cronInterval("${grid.timetable.expression}") or daily().`,
    );
  }
  const templates = templatesOf(setting, step);
  const context = templateContext(step, grid.at(0));
  const { sql, path, url, command, history, marker } = templates;
  const headers = stringsIn(optionOf(step, "headers")).length;
  // Where a copy is saved, and how an origin is signed in to, do not change its rows.
  const defining = [
    isExtract(step) ? undefined : path,
    spec.kind === "http" ? url : undefined,
    command,
    ...templates.inner.slice(headers),
  ].filter((each) => each !== undefined);
  for (const other of [path, marker, ...templates.inner.slice(0, headers)])
    if (other !== undefined) mentionsIn(other, context, false);
  if (history !== undefined) within("`history`", () => mentionsIn(history, { ...context, interval: undefined }, false));

  const found = sql === undefined ? { mentions: [], vars: [] } : mentionsIn(sql, context, spec.kind !== "database");
  const readsOf = (mentions: Mention[]): ReadRecord[] =>
    mentions.filter(({ call }) => call !== "this").map((each) => readOf(pipeline, spec, each));
  const readsItself = sql !== undefined && (sql.scan.names.has("this") || sql.scan.names.has("is_incremental"));
  const isHighWaterMark = readsItself && readsItselfUnbounded(pipeline, spec);
  const past: ReadRecord[] = optionOf(step, "dependsOnPast") === true ? [{ step: name, how: "past" }] : [];
  const reads = [
    ...readsOf(found.mentions),
    ...past,
    ...[...templates.checks].flatMap(([check, template]) =>
      within(`check "${check}"`, () =>
        readsOf(mentionsIn(template, context, true).mentions).map((read) => ({ ...read, isIndirect: true })),
      ),
    ),
    ...(spec.options.dependsOn ?? []).map((other) => orderingRead(pipeline, spec, other)),
  ].filter((read, at, all) => all.findIndex((other) => sameRead(read, other)) === at);

  const readsFiles = isExtract(step) || (hasTable(step) && path !== undefined);
  const reading = readsFiles ? readingOf(spec.options as ReadOptions) : undefined;
  const keying = spec.kind === "model" ? keyingOf(spec.options) : undefined;
  const time = optionOf(step, "time");
  if (time !== undefined && reading?.columns !== undefined) {
    const times = reading.columns
      .filter(({ type }) => type === "date" || type === "timestamp")
      .map((column) => column.name);
    if (!times.includes(time))
      throw refusal(
        "bad_option",
        `\`time\` names "${time}", which is not a declared date or timestamp.`,
        suggest(time, times),
      );
  }

  const varsUsed = [
    ...new Set([...found.vars, ...defining.flatMap((template) => mentionsIn(template, context, false).vars)]),
  ].sort();
  const body = optionOf(step, "body");
  const definition = {
    kind: spec.kind,
    sql: sql === undefined ? undefined : essenceOf(sql.source, true),
    templates: defining.map((template) => essenceOf(template.source, false)),
    vars: varsUsed.map((used) => [
      used,
      Array.isArray(setting.vars[used]) ? setting.vars[used] : String(setting.vars[used]),
    ]),
    zone: grid.zone.name,
    reading: reading && {
      ...reading,
      columns: reading.lacksHeader ? reading.columns : reading.columns?.toSorted((a, b) => (a.name < b.name ? -1 : 1)),
    },
    keying,
    time,
    past: past.length > 0 || undefined,
    body: typeof body === "object" ? body : undefined,
    format: optionOf(step, "format"),
    escapeFormulas: optionOf(step, "escapeFormulas") === false ? false : undefined,
    version: spec.options.version?.toString(),
  };
  const accountsFor = spec.kind === "model" ? accountsOf(pipeline, spec.options) : undefined;
  const others = [path, url, history, marker, ...templates.inner, ...templates.checks.values()].flatMap(
    (template) => template?.scan.vars ?? [],
  );
  return {
    ...step,
    id,
    name,
    templates,
    reads: reads.map((read) => readFrom(read, id, grid.zone)),
    varsUsed: [...varsUsed, ...others],
    reading,
    keying,
    time,
    accountsFor,
    isHighWaterMark,
    definition: shortHash(JSON.stringify(definition)),
  };
}
