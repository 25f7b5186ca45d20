// What dbt writes to target/manifest.json, as far as Daybook reads it.

import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod/mini";
import { listOf } from "../collections.ts";
import { messageOf, refusal } from "../errors.ts";

const VERSION = "v12";
/** Node cannot hold much longer text. */
const MAX_MEGABYTES = 400;

const text = z.nullish(z.string());
const names = z.optional(z.array(z.string()));
const list = z.nullish(z.array(z.unknown()));

const CONFIG = z.object({
  enabled: z.nullish(z.boolean()),
  materialized: text,
  incremental_strategy: text,
  unique_key: z.nullish(z.union([z.string(), z.array(z.string())])),
  full_refresh: z.optional(z.unknown()),
  event_time: text,
  batch_size: text,
  lookback: z.optional(z.unknown()),
  "pre-hook": z.optional(z.array(z.object({ sql: text }))),
  "post-hook": list,
  sql_header: text,
  indexes: list,
  grants: z.nullish(z.record(z.string(), z.unknown())),
  contract: z.nullish(z.object({ enforced: z.nullish(z.boolean()) })),
  column_types: z.nullish(z.record(z.string(), z.string())),
  delimiter: text,
  quote_columns: z.nullish(z.boolean()),
  severity: text,
  where: text,
  limit: z.nullish(z.number()),
  fail_calc: text,
  warn_if: text,
  error_if: text,
});

const NAMED = { name: z.string(), resource_type: z.string() };

/** A model, seed, snapshot, source, test or hook. */
const NODE = z.object({
  ...NAMED,
  unique_id: z.string(),
  package_name: z.string(),
  original_file_path: z.string(),
  database: text,
  schema: text,
  alias: text,
  version: z.nullish(z.union([z.string(), z.number()])),
  source_name: text,
  relation_name: text,
  language: text,
  description: text,
  columns: z.optional(z.record(z.string(), z.object({ description: text }))),
  config: CONFIG,
  raw_code: text,
  compiled_code: text,
  extra_ctes: z.optional(z.array(z.object({ id: z.string(), sql: text }))),
  depends_on: z.optional(z.object({ nodes: names, macros: names })),
  attached_node: text,
  test_metadata: z.nullish(z.object({ name: z.string(), kwargs: z.record(z.string(), z.unknown()) })),
});

const others = z.nullish(z.record(z.string(), z.object(NAMED)));

const MANIFEST = z.object({
  metadata: z.object({ project_name: z.string(), adapter_type: z.string(), invocation_id: text }),
  nodes: z.record(z.string(), NODE),
  sources: z.record(z.string(), NODE),
  macros: z.record(z.string(), z.object({ name: z.string(), package_name: z.string(), macro_sql: z.string() })),
  disabled: z.nullish(
    z.record(z.string(), z.array(z.object({ ...NAMED, config: z.optional(z.object({ materialized: text })) }))),
  ),
  unit_tests: others,
  functions: others,
  exposures: others,
  metrics: others,
  semantic_models: others,
});

export type DbtNode = z.infer<typeof NODE>;

export type DbtProject = z.infer<typeof MANIFEST> & {
  /** The folder that holds dbt_project.yml. */
  readonly dir: string;
};

export const COMPILE = "dbt compile --full-refresh";

/** `mend` is the dbt command that writes a manifest which will do. */
export function readProject(dir: string, mend: string): DbtProject {
  const path = join(dir, "target", "manifest.json");
  const again = `Run \`${mend}\` in ${dir}`;
  if (!existsSync(path))
    throw refusal(
      "no_manifest",
      `There is no ${path}.`,
      existsSync(join(dir, "dbt_project.yml"))
        ? `${again}. If the project has another target-path, add --target-path target.`
        : `Name the folder that holds dbt_project.yml, and run \`${mend}\` there first.`,
    );
  if (statSync(path).size > MAX_MEGABYTES * 1e6)
    throw refusal("bad_manifest", `${path} is larger than the ${MAX_MEGABYTES} MB that can be read.`);
  let json: { metadata?: { dbt_schema_version?: unknown } } | null;
  try {
    json = JSON.parse(new TextDecoder().decode(readFileSync(path)));
  } catch (error) {
    throw refusal(
      "bad_manifest",
      `${path} cannot be read as JSON: ${messageOf(error)}.`,
      `${again} to write it again.`,
    );
  }
  const [, version] = /manifest\/(v\d+)\.json$/.exec(String(json?.metadata?.dbt_schema_version)) ?? [];
  if (version !== VERSION)
    throw refusal(
      "bad_manifest",
      `${path} is ${version === undefined ? "not a manifest" : `a manifest of version ${version}`}, and Daybook reads ${VERSION}.`,
      `${again} with a dbt Core from 1.8 to 1.11.`,
    );
  const { data, error } = MANIFEST.safeParse(json);
  if (data !== undefined) return { ...data, dir };
  throw refusal(
    "bad_manifest",
    `${path} is not as dbt writes it, at ${error.issues[0]?.path.join(".")}.`,
    `${again} to write it again.`,
  );
}

/** The flags of the command that wrote the manifest, if dbt's record of it is there. */
export function flagsOf({ dir, metadata }: DbtProject): Readonly<Record<string, unknown>> | undefined {
  try {
    const results = JSON.parse(readFileSync(join(dir, "target", "run_results.json"), "utf8"));
    return results.metadata.invocation_id === metadata.invocation_id ? results.args : undefined;
  } catch {
    return undefined;
  }
}

export function nodesOf(project: DbtProject, type: string): DbtNode[] {
  return Object.values(type === "source" ? project.sources : project.nodes)
    .filter((node) => node.resource_type === type)
    .sort((a, b) => (a.unique_id < b.unique_id ? -1 : 1));
}

/** The macros of the project and its packages, less dbt's and its adapter's. */
export function ownMacrosOf({ macros, metadata }: DbtProject): DbtProject["macros"][string][] {
  const builtIn = ["dbt", `dbt_${metadata.adapter_type}`];
  return Object.values(macros).filter((macro) => !builtIn.includes(macro.package_name));
}

/** Whether its warehouse is one that Daybook runs on. */
export function hasKnownAdapter({ metadata }: DbtProject): boolean {
  return ["duckdb", "postgres"].includes(metadata.adapter_type);
}

export function uniqueKeyOf({ config }: DbtNode): readonly string[] {
  return listOf(config.unique_key ?? undefined);
}

export function isIncremental(node: DbtNode): boolean {
  return node.config.materialized === "incremental";
}

export function isInPackage(project: DbtProject, node: DbtNode): boolean {
  return node.package_name !== project.metadata.project_name;
}

/** A node's file, from the project's folder. No part of it leads out of that folder, whatever the manifest says. */
export function pathOf(project: DbtProject, node: DbtNode, packages: string = "dbt_packages"): string {
  const path = isInPackage(project, node)
    ? `${packages}/${node.package_name}/${node.original_file_path}`
    : node.original_file_path;
  return path
    .split(/[\\/]/)
    .filter((part) => !["", ".", ".."].includes(part))
    .join("/");
}

/** The text of a model's file as it is now, if it is there. */
export function fileTextOf(project: DbtProject, node: DbtNode): string | undefined {
  const path = join(project.dir, pathOf(project, node));
  return statSync(path, { throwIfNoEntry: false })?.isFile() ? new TextDecoder().decode(readFileSync(path)) : undefined;
}

/** The files of models that were edited after dbt wrote the manifest. */
export function editedSince(project: DbtProject): string[] {
  const plain = (code: string): string => code.replace(/\r\n?/g, "\n").trim();
  return nodesOf(project, "model")
    .filter((node) => plain(fileTextOf(project, node) ?? node.raw_code ?? "") !== plain(node.raw_code ?? ""))
    .map((node) => pathOf(project, node));
}
