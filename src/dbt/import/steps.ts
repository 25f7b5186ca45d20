// Each of dbt's nodes as a step's code, with the files that it needs.

import { dirname, resolve } from "node:path";
import { asTemplate } from "../../project/template/tags.ts";
import { plainName, quoteName, quoteText, tokenize } from "../../sql/text.ts";
import { readsClock, wordsOfSql } from "../conditions.ts";
import { type DbtNode, type DbtProject, isIncremental, pathOf } from "../manifest.ts";
import { sketchOf } from "../sketch.ts";
import { Call, type Code, Commented } from "./code.ts";
import type { Names } from "./names.ts";
import { partsOf, templateOf } from "./refs.ts";
import { seedOf } from "./seeds.ts";
import { type DbtSelection, isEphemeral, type Member } from "./selection.ts";

export type Files = Record<string, string | Buffer>;

export interface Written {
  /** The folder of dbt's in which it was declared. */
  readonly folder: string;
  readonly steps: Record<string, Code>;
  readonly files: Files;
  /** Ways in which it could differ from dbt's with no word, and which need a person's eye. */
  readonly doubts?: readonly string[];
}

export interface Surroundings {
  readonly project: DbtProject;
  readonly selection: DbtSelection;
  /** The steps' names, for one more. */
  readonly names: Names;
}

type Common = Record<"description" | "checks", Code>;

const FIXED =
  "dbt put in a var, its target, an environment value, the time or a query's result when it compiled the SQL. That value is now fixed.";
const CLOCKED =
  "The SQL reads the clock, itself or through a view. Daybook builds a table again only when its inputs change, so make it a view, or a model that uses {{ ds }}.";
const BEGUN = "dbt left out the rows from before its microbatch's `begin`, and this has them.";
const UNWATCHED =
  "Daybook does not watch the files that this SQL reads. Load them with table({ path }) or files(), so that a change is seen.";

function descriptionOf({ description, columns = {} }: DbtNode): string | undefined {
  const described = Object.entries(columns).flatMap(([name, column]) =>
    column.description?.trim() ? `${name}: ${column.description.trim()}` : [],
  );
  return [description?.trim(), described.join("\n")].filter(Boolean).join("\n\n") || undefined;
}

const NEEDS_NO_FILTER =
  "Incremental in dbt. Here it needs no filter, and is incremental once Daybook loads its sources.";

const isView = (node: DbtNode): boolean => isEphemeral(node) || node.config.materialized === "view";

/** A view's SQL runs as part of its reader's. */
function seesClock(project: DbtProject, node: DbtNode): boolean {
  const reached = new Set([node]);
  for (const { depends_on } of reached)
    for (const input of (depends_on?.nodes ?? []).flatMap((id) => project.nodes[id] ?? []))
      if (isView(input)) reached.add(input);
  return [...reached].some(({ compiled_code }) => readsClock(wordsOfSql(compiled_code ?? "", true)));
}

function modelStep(
  { project, selection }: Surroundings,
  { node, step }: Member,
  common: Common,
): Omit<Written, "folder"> {
  const file = pathOf(project, node, "packages");
  const inputs = (node.depends_on?.nodes ?? []).flatMap((id) => selection.members.get(id) ?? []);
  const sql = templateOf(
    node,
    inputs.map((input) => ({ node: input.node, tag: `{{ ref('${input.step}') }}` })),
  );
  const kind = isView(node) ? "view" : "table";
  const doubts = [
    ...(sketchOf(project, node, false).inputs.size > 0 || /\{[{%][^}]*\btarget\./.test(node.raw_code ?? "")
      ? [FIXED]
      : []),
    ...(kind === "table" && seesClock(project, node) ? [CLOCKED] : []),
    ...(/\b(read_\w+|\w+_scan)\s*\(|\b(from|join)\s+'[^']+\.\w+'/i.test(sql) ? [UNWATCHED] : []),
    ...(node.config.incremental_strategy === "microbatch" ? [BEGUN] : []),
  ];
  const comments = [
    ...(isIncremental(node) ? [NEEDS_NO_FILTER] : []),
    ...(isEphemeral(node) ? ["Ephemeral in dbt."] : []),
    ...doubts,
  ];
  const code = new Commented(comments, new Call(kind, { file, ...common }));
  return { steps: { [step]: code }, files: { [file]: sql }, doubts };
}

function seedSteps({ project, names }: Surroundings, { node, step }: Member, common: Common): Omit<Written, "folder"> {
  const file = pathOf(project, node, "packages");
  const { bytes, options, casts } = seedOf(project, node);
  // A path is a glob and a template.
  const path = file.replace(/[*?[\]{}]/g, "?");
  if (casts === undefined)
    return { steps: { [step]: new Call("table", { path, ...options, ...common }) }, files: { [file]: bytes } };
  const loaded = names.take(`${step}_file`);
  const typed = file.replace(/(\.csv)?$/i, ".sql");
  const comment = "A file's columns cannot have every type that dbt gives this seed, so the next step casts them.";
  return {
    steps: {
      [loaded]: new Commented([comment], new Call("table", { path, ...options })),
      [step]: new Call("view", { file: typed, ...common }),
    },
    files: { [file]: bytes, [typed]: `select\n  ${asTemplate(casts.join(",\n  "))}\nfrom {{ ref('${loaded}') }} s\n` },
  };
}

/** DuckDB's adapter lets a source be a file, by a path from dbt's folder. */
function fileSource({ dir }: DbtProject, node: DbtNode, common: Common): Code {
  const tokens = tokenize(node.relation_name ?? "");
  const first = tokens.find(({ kind }) => kind === "string");
  const path = first?.text.slice(1, -1).replaceAll("''", "'") ?? "";
  const from = tokens.map((token) =>
    token === first && !path.includes("://") ? quoteText(resolve(dir, path)) : token.text,
  );
  return new Commented(
    [UNWATCHED],
    new Call("table", { sql: `select * from ${asTemplate(from.join(""))}`, ...common }),
  );
}

/** A table's schema and name, with quotes only where they are needed. */
export function tableOf(node: DbtNode): string {
  const parts = partsOf(node).slice(-2).map(plainName);
  return parts.map((part) => (/^[a-z_][a-z0-9_]*$/.test(part) ? part : quoteName(part))).join(".");
}

export function stepsOf(around: Surroundings, member: Member, checks: Code): Written {
  const { node, step, isBuilt } = member;
  const folder = dirname(pathOf(around.project, node, "packages"));
  const common = { description: descriptionOf(node), checks };
  if (isBuilt && node.resource_type === "seed") return { folder, ...seedSteps(around, member, common) };
  if (isBuilt) return { folder, ...modelStep(around, member, common) };
  if (tableOf(node) === "")
    return { folder, steps: { [step]: fileSource(around.project, node, common) }, files: {}, doubts: [UNWATCHED] };
  const comments = node.resource_type === "source" ? [] : ["dbt still builds this table."];
  const code = new Commented(comments, new Call("external", { table: tableOf(node), ...common }));
  return { folder, steps: { [step]: code }, files: {} };
}
