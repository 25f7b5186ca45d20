// Whether a manifest holds SQL that builds each model whole.

import { refusal } from "../../errors.ts";
import { listSome } from "../../text.ts";
import { wordsOfSql } from "../conditions.ts";
import {
  COMPILE,
  type DbtNode,
  type DbtProject,
  flagsOf,
  hasKnownAdapter,
  isIncremental,
  nodesOf,
} from "../manifest.ts";
import { STAND_INS, sketchOf } from "../sketch.ts";
import { namesRelation } from "./refs.ts";

export const SCHEMA = "daybook";

/** The flags that wrap each input in a filter, and what that leaves in the SQL, for when dbt's record of them is gone. */
const NARROWINGS = {
  sample: /\(select \* from \S+ where \S+ >= '\d{4}-[^']+\+00:00' and \S+ < '\d{4}-[^']+\+00:00'\)/,
  empty: /\(select \* from \S+ where false limit 0\)/,
};

/** A microbatch has a filter like that of --sample. */
const isUnbatched = (node: DbtNode): boolean => node.config.incremental_strategy !== "microbatch";

/** Each run of three words. One with a stand-in could not be found in compiled SQL. */
function phrasesOf(sql: string): Set<string> {
  const words = wordsOfSql(sql, true).map(({ text }) => text);
  const phrases = words.slice(2).map((_, at) => words.slice(at, at + 3).join(" "));
  return new Set(phrases.filter((phrase) => !phrase.includes("_dbt_")));
}

/** The manifest does not record dbt's flags, so the compiled SQL is searched for what only a later run would have. */
function hasIncrementalBranch(project: DbtProject, node: DbtNode): boolean {
  const [first, later] = [sketchOf(project, node, false).sql, sketchOf(project, node, true).sql];
  if (namesRelation(node, node) && !first.includes(STAND_INS.own)) return true;
  const [always, compiled] = [phrasesOf(first), phrasesOf(node.compiled_code ?? "")];
  const own = [...phrasesOf(later)].filter((phrase) => !always.has(phrase));
  return own.filter((phrase) => compiled.has(phrase)).length > own.length / 2;
}

/** Why a model's compiled SQL does not build its whole table, even after a full refresh. */
export function whyPartial(project: DbtProject, node: DbtNode): string | undefined {
  if (node.config.full_refresh === false && isIncremental(node) && hasIncrementalBranch(project, node))
    return "It has full_refresh=false, so dbt compiles only its incremental SQL.";
  return namesRelation(node, node) ? "It reads its own table even in a full refresh." : undefined;
}

export function demandReadiness(project: DbtProject): void {
  const { dir, metadata } = project;
  const mend = `Run \`${COMPILE}\` in ${dir}`;
  if (!hasKnownAdapter(project))
    throw refusal(
      "bad_adapter",
      `The project was compiled for ${metadata.adapter_type}, and Daybook runs on DuckDB and PostgreSQL.`,
      `${mend}, with a --target of one of those. \`daybook check --dbt\` takes any warehouse.`,
    );
  const models = nodesOf(project, "model").filter(({ language }) => language !== "python");
  const seeds = nodesOf(project, "seed");
  const namesOf = (nodes: readonly DbtNode[]): string => listSome(nodes.map(({ name }) => `"${name}"`));
  if (models.length + seeds.length === 0)
    throw refusal("bad_manifest", `The project in ${dir} has no SQL model and no seed.`);
  const parsed = models.filter((node) => typeof node.compiled_code !== "string");
  if (parsed.length > 0)
    throw refusal(
      "not_compiled",
      `The manifest has no compiled SQL for ${namesOf(parsed)}.`,
      `${mend}, with no --select.`,
    );
  const flags = flagsOf(project);
  const narrowed = Object.entries(NARROWINGS).find(
    ([flag, trace]) =>
      flags?.[flag] ||
      models.some(
        (node) => trace.test(node.compiled_code ?? "") && !trace.test(node.raw_code ?? "") && isUnbatched(node),
      ),
  )?.[0];
  if (narrowed !== undefined)
    throw refusal(
      "not_compiled",
      `dbt was run with --${narrowed}, so the compiled SQL reads only part of each input.`,
      `${mend}, without --${narrowed}. It changes no table.`,
    );
  const isPlainCompile = flags !== undefined && !flags.full_refresh;
  const partial = models
    .filter((node) => isIncremental(node) && node.config.full_refresh !== false)
    .filter((node) => isPlainCompile || hasIncrementalBranch(project, node));
  if (partial.length > 0)
    throw refusal(
      "not_compiled",
      `The compiled SQL of ${namesOf(partial)} may pick only new rows, as dbt was run without --full-refresh.`,
      `${mend}. It changes no table.`,
    );
  const inTheWay = [...models, ...seeds].filter(({ schema }) => schema?.toLowerCase() === SCHEMA);
  if (inTheWay.length > 0)
    throw refusal(
      "name_clash",
      `dbt builds ${namesOf(inTheWay)} in the schema "${SCHEMA}", where Daybook's tables would go.`,
      `${mend}, with a --target that has another schema.`,
    );
}
